"""`scheme: https` in a test, and the tools that write or replay tests."""

from pathlib import Path

import pytest

from policyql.evaluator import Answer, Scan, evaluate
from policyql.pipeline import analyse
from policyql.testing import run_rule
from policyql.testing.records.recording import record
from tests.engines.programs import put_on_path
from tests.support import rule_with, run_cli, typed_rule

PAGE = 'on GET "/" { body: "acme_console" }'
ONLY_ON = 'http a { GET "/" match target_scheme == "%s" match body contains "acme_console" }\n'
ONLY_SECURE_FIRES = f'test "secure" fires {{ scheme: https {PAGE} }} test "plain" silent {{ {PAGE} }}'

RULES = {
    "scheme": ONLY_ON % "https" + ONLY_SECURE_FIRES,
    "redirect": """
        http a { GET "/" redirects: same_host match body contains "acme_console" }
        test "absolute" fires {
          scheme: https base: "/app"
          on GET "/app/" { status: 302 header "Location": "https://\\(target_host)/home" }
          on GET "/home" when request_header("Referer") == target_url + "/" { body: "acme_console" }
        }""",
    "handshake": f"""
        {ONLY_ON % "https"} tls b {{ match tls_version == "1.2" }}
        test "old" fires {{ scheme: https {PAGE} on tls {{ tls_version: "1.2" }} }}
        test "new" silent {{ scheme: https {PAGE} on tls {{}} }}""",
    "greeting": """
        tcp a { match body startswith "ACME ready" }
        test "plain tcp" fires { scheme: https on tcp { body: "ACME ready" } }""",
}
TEMPLATE = """\
id: acme
info: {name: Acme, author: us, severity: info}
http:
  - path: ["{{BaseURL}}/"]
    method: GET
    matchers:
      - {type: dsl, dsl: ['Scheme == "https" && contains(body, "acme_console")']}
"""


@pytest.fixture(params=["builtin", "nuclei"])
def engine(request, monkeypatch, tmp_path):
    if request.param == "nuclei":
        put_on_path(monkeypatch, tmp_path / "bin", "nuclei")
    return request.param


def written(folder, name, items):
    path = Path(folder, f"{name}.pql")
    path.write_text(rule_with(items).replace("sample", name, 1))
    return path


def test_tests_on_https_pass(engine, tmp_path):
    for name, items in RULES.items():
        written(tmp_path, name, items)
    Path(tmp_path, "acme.yaml").write_text(TEMPLATE)
    Path(tmp_path, "acme.tests.pql").write_text(f'tests "acme.yaml" {{ {ONLY_SECURE_FIRES} }}')
    result = run_cli("test", "--engine", engine, *tmp_path.glob("*.pql"))
    assert result.exit_code == 0 and "tests: 8 passed;" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("value", ["ftp", '"https"', "443"])
def test_another_value_is_refused(value):
    analysis = analyse(rule_with(ONLY_ON % "https" + f'test "t" fires {{ scheme: {value} }}'))
    assert [(each.code, each.message) for each in analysis.diagnostics] == [
        ("bad-value", "`scheme:` is `http` or `https`")
    ]


def test_a_rule_for_https_meets_the_decoys():
    analysis = analyse(
        rule_with(
            'let spoken = target_scheme http a { GET "/x" match spoken == "https" and status == 200 }'
        ).replace("info", "high")
    )
    assert not all(each.passed for each in run_rule(analysis.rules[0], analysis.sources))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_generated_tests_pin_the_scheme(scheme, tmp_path):
    path = written(tmp_path, "acme", ONLY_ON % scheme)
    assert run_cli("add-tests", path).exit_code == 0
    result = run_cli("test", path)
    assert result.exit_code == 0 and "untested-clause" not in result.stderr
    path.write_text(path.read_text().replace(f'match target_scheme == "{scheme}"', ""))
    assert run_cli("test", path).exit_code == 1


def test_the_missing_test_is_offered_on_https(tmp_path):
    path = written(
        tmp_path, "acme", ONLY_ON % "http" + f'\n  test "a" fires {{ {PAGE} }}\n  test "b" silent {{}}\n'
    )
    assert "untested-clause" in run_cli("test", path).stderr
    run_cli("test", "--fix", path)
    assert "scheme: https" in path.read_text()
    assert "untested-clause" not in run_cli("test", path).stderr


@pytest.mark.parametrize(
    ("items", "names_scheme"),
    [(ONLY_ON % "https", True), ('http a { GET "/" match body contains "acme_console" }', False)],
)
def test_a_recording_names_the_scheme_where_the_rule_reads_it(items, names_scheme):
    analysis, scan = analyse(rule_with(items)), Scan("https://site.test")
    outcome = evaluate(analysis.rules[0], lambda _: Answer(body=b"acme_console"), scan)
    block, replayed = record(analysis.rules[0], analysis.tree.rules[0], outcome, scan)
    assert replayed.fired
    assert typed_rule(rule_with(items + block)).tests[0].scheme == ("https" if names_scheme else "http")


def test_diff_sees_a_change_that_shows_only_on_https(engine, tmp_path):
    old, new = Path(tmp_path, "old.pql"), Path(tmp_path, "new.pql")
    old.write_text(rule_with(ONLY_ON % "http"))
    new.write_text(rule_with('http a { GET "/" match body contains "acme_console" }'))
    result = run_cli("diff", "--engine", engine, old, new)
    assert result.exit_code == 1 and "scheme: https" in result.stdout, result.stdout
