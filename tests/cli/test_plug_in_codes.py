"""A plug-in target's codes are known wherever a code can be named."""

import json

import pytest

from policyql import backends
from policyql.cli.commands import check, explain
from policyql.cli.commands import test as test_command
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.ci_formats import sarif
from policyql.settings import SettingsError, _levels_from


@pytest.fixture(autouse=True)
def plug_in(monkeypatch):
    target = backends.load_target("nuclei")._replace(name="acme", codes={"slow-probe": "It is slow.\n\nWhy."})
    for module in (backends, explain):
        monkeypatch.setattr(module, "target_names", lambda: ["nuclei", "xray", "acme"])
        monkeypatch.setattr(module, "load_target", lambda name: target)


def test_explain_lists_and_completes_them():
    assert explain._index().splitlines()[-1].split(maxsplit=1) == ["slow-probe", "It is slow."]
    assert explain._complete_code(None, None, "slow-pr") == ["slow-probe"]


def test_sarif_describes_them():
    found = Diagnostic("slow-probe", "warning", "slow", "", "a.pql", 1, 1, 1, 1)
    [rule] = json.loads(sarif([found], "1", check._plug_in_explanation))["runs"][0]["tool"]["driver"]["rules"]
    assert rule["shortDescription"] == {"text": "It is slow."}
    assert rule["help"] == {"text": "It is slow.\n\nWhy."}


def test_they_can_be_allowed_and_given_a_level():
    assert test_command._known_names(None, None, ("slow-probe",)) == ("slow-probe",)
    assert _levels_from({"slow-probe": "off"}) == {"slow-probe": None}
    with pytest.raises(SettingsError):
        _levels_from({"slow-prob": "off"})
