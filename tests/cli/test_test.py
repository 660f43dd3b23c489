import json
from xml.etree import ElementTree

import pytest

from tests.engines.programs import put_on_path
from tests.support import rule_with, run_cli

STEP = 'http a { GET "/a" match body contains "acme-marker" }\n'
TESTS = 'test "open" fires { on GET "/a" { body: "acme-marker" } }\ntest "shut" silent { }'
GOOD = rule_with(STEP + TESTS)
SLOPPY = rule_with('http a { GET "/a" match status == 403 }')


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def results_of(*arguments, status, input=None):
    ran = run_cli("test", "--format", "json", *arguments, input=input)
    assert ran.exit_code == status, ran.output
    return json.loads(ran.stdout)["results"]


def failed(results):
    return [result["name"] for result in results if not result["passed"]]


def test_a_sound_rule_passes_quietly():
    ran = run_cli("test", "-", input=GOOD)
    assert (ran.exit_code, ran.stdout, ran.stderr) == (0, "1 rule; tests: 2 passed; decoys: 18 passed\n", "")
    assert 'PASS <stdin>:5 sample: test "open"' in run_cli("test", "-v", "-", input=GOOD).stdout


def test_json_has_one_result_for_each_test_and_decoy():
    results = results_of("-", input=GOOD, status=0)
    assert results[0] == {"file": "<stdin>", "rule": "sample", "name": "open", "kind": "test", "passed": True}
    assert [result["kind"] for result in results] == ["test"] * 2 + ["decoy"] * 18


def test_a_failure_prints_its_trace_and_the_line_that_would_allow_it():
    ran = run_cli("test", "-", input=SLOPPY)
    assert ran.exit_code == 1
    assert "> GET /a" in ran.stdout and 'allow: ["error-page", "waf-403"]' in ran.stdout


def test_the_operator_can_allow_a_decoy():
    assert failed(results_of("-", "--allow", "waf-403", input=SLOPPY, status=1)) == ["error-page"]
    ran = run_cli("test", "-", "--allow", "waf403", input=SLOPPY)
    assert ran.exit_code == 2 and "`waf-403`" in ran.stderr


def test_notes_fail_nothing_unless_the_project_says_so(folder):
    text = rule_with(STEP + 'test "t" silent { on GET "/b" { } }')
    ran = run_cli("test", "-", input=text)
    assert ran.exit_code == 0 and "note[unused-reply]" in ran.stderr
    (folder / "policyql.toml").write_text('[lints]\nunused-reply = "error"\n')
    assert run_cli("test", "-", input=text).exit_code == 1


def test_one_bad_file_does_not_stop_the_others(folder):
    (folder / "bad.pql").write_text("rule {")
    (folder / "good.pql").write_text(GOOD)
    assert {result["file"] for result in results_of(".", status=1)} == {"good.pql"}
    assert results_of("missing.pql", "good.pql", status=2)


def test_workers_keep_the_order(folder):
    for number in range(90):
        (folder / f"{number:02}.pql").write_text(SLOPPY if number == 50 else GOOD)
    assert results_of(".", "-j", "2", status=1) == results_of(".", "-j", "1", status=1)


def test_files_are_read_only_beside_or_below_the_rule(folder):
    (folder / "rules").mkdir()
    for path in ("rules/page.txt", "outside.txt"):
        (folder / path).write_text("acme-marker")
    (folder / "rules/link.txt").symlink_to(folder / "outside.txt")
    names = ["page.txt", "link.txt", "absent.txt"]
    tests = " ".join(f'test "{name}" fires {{ otherwise {{ body: file("{name}") }} }}' for name in names)
    (folder / "rules/a.pql").write_text(rule_with(STEP + tests))
    assert failed(results_of("rules", status=1)) == names[1:]


def test_yaml_meets_the_decoys(folder):
    (folder / "a.yaml").write_text(
        "id: a\ninfo: {name: A, author: b, severity: low}\nhttp:\n  - method: GET\n"
        '    path: ["{{BaseURL}}/a"]\n    matchers: [{type: status, status: [403]}]\n'
    )
    assert failed(results_of("a.yaml", status=1)) == ["error-page", "waf-403"]


def test_junit_goes_to_standard_output_or_a_file(folder):
    ran = run_cli("test", "-", "--format", "junit", "--junit", "out/report.xml", input=SLOPPY)
    assert (ran.exit_code, ElementTree.fromstring(ran.stdout).get("failures")) == (1, "2")
    assert (folder / "out/report.xml").read_text() == ran.stdout


def test_the_nuclei_engine_runs_the_same_tests(folder, monkeypatch):
    put_on_path(monkeypatch, folder / "bin", "nuclei")
    text = rule_with(STEP + TESTS + ' test "wrong" fires { }')
    results = results_of("-", "--engine", "nuclei", input=text, status=1)
    assert failed(results) == ["wrong"]
    assert (results[2]["reason"], results[2]["trace"][0]) == ("nuclei reported nothing", "nuclei sent GET /a")


def test_the_nuclei_engine_needs_nuclei(folder):
    ran = run_cli("test", "-", "--engine", "nuclei", input=GOOD, env={"PATH": str(folder)})
    assert ran.exit_code == 2 and "no `nuclei` on PATH" in ran.stderr


def test_a_policy_with_no_tests_is_counted():
    rule = 'rule any-page { name: "A page" severity: low policy: true http page { GET "/" } }'
    result = run_cli("test", "-", input=rule)
    assert result.stdout == "1 rule; tests: none; decoys: none; 1 rule with `policy: true` met no decoys\n"
