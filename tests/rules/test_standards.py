"""What docs/library.md promises of every rule."""

import re
from collections import Counter

import pytest

from policyql.evaluator import ScriptedServer, evaluate, scan_for_test
from tests.rules.library import FOLDER, PATHS, WRITTEN_ONLY, rule_named, software_claimed, speaks_tcp
from tests.support import ROOT, run_cli

VERSION_CHECKS = [name for name, path in PATHS.items() if path.parent.name == "cves"]
# A GraphQL query reads, though it travels by POST.
READS_BY_POST = {"graphql-introspection"}


def test_ids_are_unique_and_the_library_is_not_small():
    assert len(list(FOLDER.rglob("*.pql"))) == len(PATHS) >= 64


@pytest.mark.parametrize("name", PATHS)
def test_a_rule_is_described_tested_and_harmless(name):
    rule = rule_named(name)
    assert rule.id == name
    assert all([rule.info.description, rule.info.remediation, rule.info.tags, rule.info.references])
    assert all(reference.startswith("https://") for reference in rule.info.references)
    assert {test.fires for test in rule.tests} == {True, False}
    assert not rule.reported or any(test.expects for test in rule.tests)
    assert not rule.info.allow or re.search(r"(?m)^ *# .*\n *allow:", PATHS[name].read_text(encoding="utf-8"))
    assert not rule.info.intrusive
    for step in [] if speaks_tcp(name) else rule.steps:
        assert step.request.method in ({"POST"} if name in READS_BY_POST else {"GET", "PROPFIND", "TRACE"})
        assert step.request.redirects == "none"


def test_no_rule_reports_the_secret_that_it_finds():
    """The secrets in rules' tests begin with `made-up`."""
    reported = {}
    for name in PATHS:
        rule = rule_named(name)
        for test in rule.tests:
            if test.fires and "made-up" in repr(test.replies):
                scan = scan_for_test(test)
                reported[name, test.name] = evaluate(rule, ScriptedServer(rule, test, scan), scan).reported
    assert reported
    assert {key: values for key, values in reported.items() if "made-up" in repr(values)} == {}


def neighbours(bound):
    """The next version, and one before it."""
    parts = [int(part) for part in bound.split(".")]
    last = max(index for index, part in enumerate(parts) if part)
    for moved in ([*parts[:-1], parts[-1] + 1], [*parts[:last], parts[last] - 1]):
        yield ".".join(map(str, moved))


@pytest.mark.parametrize("name", VERSION_CHECKS)
def test_moving_any_bound_of_a_version_check_fails_a_test(name):
    text = PATHS[name].read_text(encoding="utf-8")
    bounds = list(re.finditer(r'version\("([0-9.]+)"\)', text))
    assert bounds
    for bound in bounds:
        for moved in neighbours(bound[1]):
            done = run_cli("test", "-", input=text[: bound.start(1)] + moved + text[bound.end(1) :])
            assert "FAIL" in done.output, f"{bound[1]} can become {moved}"


@pytest.mark.parametrize("name", VERSION_CHECKS)
def test_a_version_check_names_its_cve_and_warns_of_backports(name):
    info = rule_named(name).info
    assert info.cve == (name,)
    assert f"https://nvd.nist.gov/vuln/detail/{name}" in info.references
    assert "backport" in info.description


def test_the_manual_counts_each_category():
    page = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
    rules = Counter(path.parent.name for path in PATHS.values())
    real = Counter(path.parent.name for name, path in PATHS.items() if software_claimed(name) != WRITTEN_ONLY)
    rows = re.findall(r"(?m)^\| `(\w+)/` \|.*\| (\d+) \| (\d+) \|$", page)
    assert {folder: (int(total), int(tried)) for folder, total, tried in rows} == {
        folder: (rules[folder], real[folder]) for folder in rules
    }
    assert f"{len(PATHS)} rules" in page
    assert f"{real.total()} of them" in page
