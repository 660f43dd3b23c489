"""Tests beside YAML that stays YAML, on the evaluator, and what the other commands make of them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import policyql
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

TEMPLATE = """\
id: acme
info: {name: Acme status is public, author: us, severity: low}
http:
  - path: ["{{BaseURL}}/status"]
    matchers-condition: and
    matchers:
      - {type: word, words: [acme_worker_pool]}
      - {type: status, status: [200]}
    extractors:
      - {type: regex, name: release, group: 1, regex: ["v=([0-9.]+)"]}
"""
SCRIPTED = TEMPLATE + "flow: for (let i = 0; i < 2; i++) { http(1) }\n"
SLOPPY = TEMPLATE.replace("      - {type: word, words: [acme_worker_pool]}\n", "")
POC = """\
name: poc-yaml-acme
transport: http
rules:
  r0:
    request: {method: GET, path: /status}
    expression: response.body.bcontains(b"acme_worker_pool")
expression: r0()
"""
TESTS = """\
# Seen on release 2.
define status_page(code: int) {
  on GET "/status" {
    status: code
    body: "acme_worker_pool v=2.1"
  }
}

tests "acme.yaml" {
  # The stock page.
  test "public" fires {
    run status_page(200)
    expect release == "2.1"
    expect any(extracted) == "2.1"
  }
  test "locked" silent {
    run status_page(403)
  }
  test "another product" silent { otherwise { body: "Welcome" } }
}
"""


def write(template=TEMPLATE, tests=TESTS, **others):
    for name, text in {"acme.yaml": template, "acme.tests.pql": tests, **others}.items():
        Path("t", name).parent.mkdir(parents=True, exist_ok=True)
        Path("t", name).write_text(text)


def as_json(*arguments):
    return json.loads(run_cli(*arguments, "--format", "json").stdout)


def errors(*arguments):
    return [(d["code"], d["file"]) for d in as_json(*arguments)["diagnostics"] if d["severity"] == "error"]


@pytest.mark.parametrize("paths", ["t", "t/acme.yaml", "t/acme.tests.pql", "t/acme.yaml t/acme.tests.pql t"])
def test_the_template_counts_once_however_it_is_named(paths):
    write()
    result = run_cli("test", *paths.split())
    assert (result.exit_code, result.stdout.split("; decoys")[0]) == (0, "1 rule; tests: 3 passed")
    results = as_json("test", *paths.split())["results"]
    assert len({(each["kind"], each["name"]) for each in results}) == len(results)
    places = {(each["kind"], each["file"], each["template"]) for each in results}
    assert places == {("test", "t/acme.tests.pql", "t/acme.yaml"), ("decoy", "t/acme.yaml", "t/acme.yaml")}
    [suite] = ElementTree.fromstring(run_cli("test", *paths.split(), "--format", "junit").stdout)
    assert (suite.get("name"), suite.get("tests")) == ("t/acme.yaml", str(len(results)))


def test_a_failure_points_at_the_test_and_its_trace_into_the_template():
    write(TEMPLATE.replace("acme_worker_pool", "acme_workers"))
    result = run_cli("test", "t")
    assert result.exit_code == 1
    assert 'FAIL t/acme.tests.pql:11 acme: test "public"' in result.stdout
    assert "line 7 of t/acme.yaml" in result.stdout


def test_an_untested_clause_is_noted_in_the_template_unless_another_file_tests_it():
    write(tests=TESTS.replace("status_page(403)", "status_page(200)").replace('"locked" silent', '"b" fires'))

    def untested():
        return [
            (d["file"], d["line"]) for d in as_json("test", "t")["diagnostics"] if "untested" in d["code"]
        ]

    assert untested() == [("t/acme.yaml", 8)]
    more = 'tests "../acme.yaml" { test "c" silent { otherwise { status: 403 body: "acme_worker_pool" } } }'
    Path("t/more").mkdir()
    Path("t/more/acme.tests.pql").write_text(more)
    assert untested() == []
    assert run_cli("test", "t").stdout.startswith("1 rule; tests: 4 passed")


def test_an_xray_poc_can_have_tests():
    write(POC, 'tests "acme.yaml" { test "a" fires { on GET "/status" { body: "acme_worker_pool" } } }')
    assert run_cli("test", "t").stdout.startswith("1 rule; tests: 1 passed")


def test_allow_silences_the_decoys_and_lints_of_the_template():
    write(SLOPPY, 'tests "acme.yaml" {}')
    decoys = [each["name"] for each in as_json("test", "t")["results"] if not each["passed"]]
    lints = [each["code"] for each in as_json("check", "t")["diagnostics"]]
    assert decoys
    assert lints
    assert 'to `tests "acme.yaml" { … }` in acme.tests.pql' in run_cli("test", "t").stdout
    write(SLOPPY, f'tests "acme.yaml" {{ allow: {json.dumps(decoys + lints)} }}')
    assert run_cli("test", "t/acme.yaml").exit_code == 0
    assert as_json("check", "t/acme.yaml")["diagnostics"] == as_json("check", "t")["diagnostics"] == []


def test_the_tests_of_a_template_that_cannot_be_imported_are_not_run():
    write(SCRIPTED)
    results = as_json("test", "t")["results"]
    assert [(each["passed"], each["skipped"]) for each in results] == [(False, True)] * 3
    assert "cannot be imported: the flow is a script" in results[0]["reason"]


@pytest.mark.parametrize(
    ("template", "tests", "words"),
    [
        (TEMPLATE, 'tests "absent.yaml" {}', "there is no such file"),
        (TEMPLATE, 'tests "/etc/a.yaml" {}', "not a relative path"),
        (TEMPLATE, 'tests "../../a.yaml" {}', "outside the project"),
        (TEMPLATE, 'tests "acme.tests.pql" {}', "names a `.yaml`"),
        (TEMPLATE, "tests acme {}", "path in quotes"),
        (TEMPLATE, 'test "a" fires {}', "cannot stand by itself"),
        (TEMPLATE, 'tests "acme.yaml" { severity: low }', "severity"),
        (TEMPLATE, 'tests "acme.yaml" {}\nrule a {}', "cannot hold a rule"),
        (TEMPLATE, 'tests "acme.yaml" { test "a" fires { expect releas == "" } }', "releas"),
        (TEMPLATE, 'tests "acme.yaml" { test "a" fires { findings: ["x"] } }', "no finding"),
        (SCRIPTED, 'tests "acme.yaml" { test "a" fires { expect other == "" } }', "cannot be imported"),
        ("a: [", TESTS, "not valid YAML"),
        ("services: {}", TESTS, "is not a template"),
        (TEMPLATE + "---\n" + TEMPLATE, TESTS, "several templates"),
    ],
)
def test_a_wrong_file_of_tests_is_an_error_in_that_file(template, tests, words):
    write(template, tests)
    for command in ("test", "check"):
        found = as_json(command, "t/acme.tests.pql")["diagnostics"][0]
        assert (found["severity"], found["file"]) == ("error", "t/acme.tests.pql")
        assert words in found["message"]
    assert run_cli("test", "t/acme.yaml").exit_code == 1


def test_a_definition_of_the_tests_does_not_reach_the_template():
    write(tests="define extract(a: string) = a\n" + TESTS)
    assert run_cli("test", "t").exit_code == 0


def test_tests_is_not_a_reserved_word():
    rule = """rule tests { name: "A" severity: low let tests = ["acme_worker_pool"]
      http tests_page { GET "/" match body contains any tests } report tests }"""
    assert "acme_worker_pool" in policyql.compile(rule, target="nuclei")


def test_compile_check_and_fmt_take_the_folder():
    write()
    assert run_cli("compile", "t", "--target", "nuclei").stdout.count("id: acme") == 1
    assert run_cli("check", "t").stderr == "1 rule checked, nothing to report\n"
    Path("t/acme.tests.pql").write_text(TESTS.replace("\n  ", "\n"))
    assert run_cli("fmt", "t").exit_code == 0
    assert Path("t/acme.tests.pql").read_text() == TESTS


def test_import_carries_the_tests_along():
    tests = TESTS.replace('"Welcome"', 'file("page.html") + lib.word').replace(
        "  # The", '  allow: ["echo"]\n  # The'
    )
    write(tests='use "lib.pql" as lib\n' + tests, **{"lib.pql": 'let word = "a"', "page.html": "<p>\n"})
    for _ in range(2):
        assert run_cli("import", "t", "-o", "rules").exit_code == 0
    rule = Path("rules/acme.pql").read_text()
    for kept in ("# Seen on release 2.", "# The stock page.", 'allow: ["echo"]', 'use "../t/lib.pql"', "<p>"):
        assert kept in rule
    assert run_cli("test", "rules").stdout.startswith("1 rule; tests: 3 passed")
    assert run_cli("fmt", "--check", "rules").exit_code == 0


@pytest.mark.parametrize("tests", [TESTS.replace("release ==", "other =="), TESTS[:-3]])
def test_import_does_not_drop_tests_that_are_wrong(tests):
    write(tests=tests)
    assert run_cli("import", "t", "-o", "rules").exit_code == 1
    assert not Path("rules/acme.pql").exists()


def test_require_tests_names_what_has_none():
    write(**{"other.yaml": TEMPLATE.replace("id: acme", "id: other")})
    assert run_cli("test", "t").exit_code == 0
    assert errors("test", "t", "--require-tests") == [("missing-tests", "t/other.yaml")]
    write(tests='tests "acme.yaml" {}')
    assert errors("test", "t/acme.yaml", "--require-tests") == [("missing-tests", "t/acme.yaml")]


def test_an_id_used_twice_is_an_error():
    write(**{"copy.yaml": TEMPLATE})
    assert errors("test", "t") == [("duplicate-id", "t/copy.yaml")]


@pytest.mark.parametrize(
    ("expectation", "holds"),
    [
        ('release == "3"', True),
        ('release == "4"', False),
        ('release != "3"', False),
        ('extracted startswith "2" and not extracted == "4"', True),
        ('extracted not contains "2"', False),
        ('extracted == ["2.1", "3"]', True),
    ],
)
def test_expect_asks_of_a_list_whether_it_has_such_an_item(expectation, holds):
    reply = 'otherwise { body: "acme_worker_pool v=2.1 v=3" }'
    write(tests=f'tests "acme.yaml" {{ test "a" fires {{ {reply} expect {expectation} }} }}')
    assert as_json("test", "t")["results"][0]["passed"] == holds
