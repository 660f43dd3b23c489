"""`policyql add-tests` and `test --fix`, as they treat files."""

import json
import re
from pathlib import Path

import pytest

from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

RULE = """\
# Café.
rule acme {
  name: "Acme"
  severity: low

  http page {
    GET "/status"
    match status == 200  # Not a redirect.
    match body contains "acme_worker_pool"
  }
  # The end.
}
"""
TEMPLATE = """\
id: acme-yaml
info: {name: Acme, author: example, severity: low}
http:
  - path: ["{{BaseURL}}/status"]
    matchers: [{type: word, words: [acme_worker_pool]}]
"""
NEVER = RULE.replace("rule acme", "rule icon").replace(
    'body contains "acme_worker_pool"', f'md5(body) == "{"0a" * 16}"'
)


def add(*paths):
    result = run_cli("add-tests", *paths, "--format", "json")
    return result.exit_code, {each["rule"]: each for each in json.loads(result.stdout)["results"]}


@pytest.mark.parametrize(
    ("encoding", "line_break"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_rule_gets_tests_in_place_and_nothing_else_changes(encoding, line_break):
    path, before = Path("acme.pql"), RULE.replace("\n", line_break)
    path.write_bytes(before.encode(encoding))
    assert add("acme.pql")[1]["acme"]["outcome"] == "added"
    written = path.read_bytes()
    after = written.decode(encoding)
    start, mark, end = before.partition("  # The end.")
    assert after.startswith(start) and after.endswith(mark + end) and written == after.encode(encoding)
    assert set(re.findall(r"\r\n?|\n", after)) == {line_break}
    assert run_cli("fmt", "--check", path).exit_code == 0
    tested = run_cli("test", path)
    assert (tested.exit_code, tested.stderr) == (0, "")
    assert add("acme.pql")[1]["acme"]["outcome"] == "has-tests"
    assert path.read_bytes() == written


def test_mixed_line_breaks_and_rules_on_one_line_stay():
    rules = [
        f'rule {name} {{ name: "A" severity: low http p {{ GET "/" match status == 418 }} }}'
        for name in "abc"
    ]
    Path("all.pql").write_bytes(f"# one\r\n# two\n{rules[0]} {rules[1]}\r\n{rules[2]}".encode())
    assert [each["outcome"] for each in add("all.pql")[1].values()] == ["added"] * 3
    assert Path("all.pql").read_bytes().startswith(b"# one\r\n# two\n" + rules[0][:-2].encode())
    assert "3 rules" in run_cli("test", "all.pql").stdout


def test_a_template_gets_a_file_beside_it():
    Path("acme.yaml").write_text(TEMPLATE)
    assert add(".")[1]["acme-yaml"]["output"] == "acme.tests.pql"
    assert Path("acme.yaml").read_text() == TEMPLATE
    assert "prove nothing about the product" in Path("acme.tests.pql").read_text()
    assert run_cli("fmt", "--check", ".").exit_code == run_cli("test", ".", "--require-tests").exit_code == 0
    assert add(".")[1]["acme-yaml"]["outcome"] == "has-tests"
    Path("acme.yaml").write_text(TEMPLATE.replace("/status", "/state"))
    assert run_cli("test", ".").exit_code == 1


def test_an_existing_file_is_never_replaced():
    Path("acme.yaml").write_text(TEMPLATE)
    Path("acme.tests.pql").write_text("# Mine.\n")
    assert "exists already" in add(".")[1]["acme-yaml"]["reason"]
    assert Path("acme.tests.pql").read_text() == "# Mine.\n"


def test_a_template_with_tests_elsewhere_and_compiled_output_are_left_alone():
    Path("acme.yaml").write_text(TEMPLATE)
    Path("all.tests.pql").write_text('tests "acme.yaml" { test "t" silent {} }')
    assert run_cli("compile", "acme.yaml", "--target", "nuclei", "-o", "out").exit_code == 0
    assert add(".")[1]["acme-yaml"]["outcome"] == "has-tests"
    assert add(*Path("out").glob("*.yaml")) == (0, {})
    assert list(Path().rglob("*.pql")) == [Path("all.tests.pql")]


def test_a_rule_that_cannot_be_covered_is_named_and_the_others_are_not_held_up():
    Path("two.pql").write_text(NEVER + "\n" + RULE)
    result = run_cli("add-tests", "two.pql")
    assert result.exit_code == 0
    assert "no test for `icon`: it needs an answer with a given digest" in result.stderr
    assert result.stdout == "added 4 tests to 1 rule; 1 could not be covered\n"
    assert Path("two.pql").read_text().startswith(NEVER)


def test_a_file_with_an_error_is_not_touched():
    Path("bad.pql").write_text(text := RULE + "rule broken {")
    assert add("bad.pql") == (1, {})
    assert Path("bad.pql").read_text() == text
    assert run_cli("add-tests", "-").exit_code == run_cli("add-tests", "absent.pql").exit_code == 2


def test_the_manual_shows_what_is_written():
    page = (Path(__file__).parents[2] / "docs" / "generated-tests.md").read_text()
    shown = page.split("```pql\n")[1].split("```")[0]
    Path("acme.pql").write_text(shown[: shown.index("\n  # Generated")] + "}\n")
    add("acme.pql")
    assert Path("acme.pql").read_text() == shown


def test_fix_adds_the_tests_that_the_notes_offer():
    own = '\n  test "open" fires { on GET "/status" { body: "acme_worker_pool" } }  # Seen.\n}\n'
    Path("acme.pql").write_text(before := RULE.removesuffix("  # The end.\n}\n") + own)
    assert run_cli("test", "acme.pql").stderr.count('test "generated: without') == 2
    assert Path("acme.pql").read_text() == before
    fixed = run_cli("test", "acme.pql", "--fix")
    assert (fixed.exit_code, fixed.stderr) == (0, "added 2 tests to acme.pql\n")
    assert Path("acme.pql").read_text().startswith(before.removesuffix("}\n"))
    assert run_cli("fmt", "--check", "acme.pql").exit_code == 0


def test_a_note_on_a_template_shows_the_test_and_edits_nothing():
    Path("acme.yaml").write_text(TEMPLATE)
    Path("acme.tests.pql").write_text(
        'tests "acme.yaml" { test "t" fires { otherwise { body: "acme_worker_pool" } } }'
    )
    assert "you could add this one" in run_cli("test", ".", "--fix").stderr
    assert Path("acme.yaml").read_text() == TEMPLATE
