import json
from pathlib import Path

import pytest
import yaml

from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def new_rule_by(author):
    Path("policyql.toml").write_text(f"author = {json.dumps(author)}")
    return run_cli("new", "a")


@pytest.mark.parametrize("author", ["安全\u3000团队", "red\u00a0team", 'the "red" \\(team)', "تیم\u200cها"])
def test_any_script_and_its_spaces_are_accepted(author):
    assert new_rule_by(author).exit_code == 0
    assert run_cli("fmt", "--check", "a.pql").exit_code == 0
    assert yaml.safe_load(run_cli("compile", "a.pql", "-t", "nuclei").stdout)["info"]["author"] == author


@pytest.mark.parametrize("author", ["", "\u3000, ", "a\nb", "a\u2028b", "a\x1b", "a\x85b"])
def test_a_blank_or_a_control_character_is_refused(author):
    result = new_rule_by(author)
    assert (result.exit_code, "one line of text" in result.stderr) == (2, True)
