"""What makes a rule acceptable when no server judges it."""

import json
from pathlib import Path

import pytest

from policyql.llm import custom_tool, handle_call, near_misses
from policyql.pipeline import analyse
from policyql.project import loader_for
from policyql.testing.playing import play
from tests.llm.scripted import GOOD, UNTESTED, custom_call, scripted
from tests.support import ROOT, run_cli

OURS = """test "ours" fires { on GET "/.git/config" { body: "[core] repositoryformatversion" } }
test "gone" silent { otherwise { status: 404 } }
"""
CVE = 'severity: critical cve: ["CVE-2031-1234"]'


def rule(
    silent, request='GET "/setup"', wanted='body contains "acme_debug=on"', page="acme_debug=on", head=None
):
    return f"""rule acme {{ name: "Acme Console has a flaw" {head or "severity: medium"}
      http a {{ {request} match {wanted} }}
      test "flawed" fires {{ otherwise {{ body: "{page}" }} }}
      test "other" silent {{ {silent} }} }}"""


@pytest.mark.parametrize(
    ("silent", "is_near"),
    [
        ("", False),
        ("otherwise { status: 404 }", False),
        ('on GET "/setup" { status: 404 body: "Not Found" }', False),
        (
            'on GET "/setup" { header "Content-Type": "text/html" body: "<html>Welcome to my blog</html>" }',
            False,
        ),
        ('on GET "/elsewhere" { body: "acme_debug=off" }', False),
        ("otherwise { }", False),
        ("otherwise { status: 500 }", False),
        ("otherwise { status: 301 }", False),
        ('otherwise { status: 302 header "Location": "/" }', True),
        ('otherwise { body: "acme_debug=off" }', True),
        ("otherwise { status: 403 }", True),
        ('otherwise { body: "Please sign in" }', True),
    ],
)
def test_the_silent_test_must_be_a_near_miss(silent, is_near):
    reply = handle_call(rule(silent, wanted='status == 200 and body contains "acme_debug=on"'))
    assert (reply.ok, near_misses.NO_NEAR_MISS in reply.text) == (is_near, not is_near)
    assert reply.evidence == ("own-tests" if is_near else None)


@pytest.mark.parametrize("path", ["/", "/login", "/api/version", "/acme/widgets"])
@pytest.mark.parametrize("wanted", ['"Acme Console"', 'all ["Powered by Acme", "acme-logo.png"]'])
def test_a_cve_rule_that_only_recognises_the_product_is_sent_back(path, wanted):
    page = "Powered by Acme Console acme-logo.png"
    text = rule(
        'otherwise { body: "Powered by Acme" }', f'GET "{path}"', f"body contains {wanted}", page, CVE
    )
    assert near_misses.ONLY_THE_PRODUCT in handle_call(text).text
    assert handle_call(text.replace(CVE, "severity: info")).ok


def test_a_cve_rule_needs_a_test_of_the_patched_product():
    old = {"wanted": 'version(extract(body, `Acme Console ([0-9.]+)`)) < version("2.4")', "head": CVE}
    old["page"] = "Acme Console 2.3"
    assert near_misses.ONE_STATE in handle_call(rule("otherwise { status: 403 }", **old)).text
    assert handle_call(rule('otherwise { body: "Acme Console 2.4" }', **old)).ok
    assert handle_call(rule("otherwise { status: 403 }", head=CVE)).ok


@pytest.mark.parametrize(
    "dummy",
    [
        'and body contains "</html>"',
        'and body contains all ["Username", "Forgot password"]',
        'or body contains "acme_debug_shell"',
        'or version(extract(body, `AC/([0-9.]+)`)) < version("2.0")',
    ],
)
def test_a_dummy_clause_does_not_dress_up_a_product_only_rule(dummy):
    page = "Acme Console Username Forgot password </html>"
    text = rule(
        'otherwise { body: "Acme AC/2.0" }', 'GET "/"', f'body contains "Acme Console" {dummy}', page, CVE
    )
    assert near_misses.ONLY_THE_PRODUCT in handle_call(text).text


@pytest.mark.parametrize("status", [404, 500])
def test_a_plain_error_page_is_the_near_miss_of_a_talkative_one(status):
    text = rule(f'otherwise {{ status: {status} body: "Oops" }}')
    assert not handle_call(text).ok
    assert handle_call(text.replace("fires { otherwise {", f"fires {{ otherwise {{ status: {status}")).ok


def test_a_version_is_tested_against_another_version():
    wanted = 'version(extract(body, `Acme Console ([0-9.]+)`)) < version("999")'
    text = rule('otherwise { body: "Acme Console" }', 'GET "/"', wanted, "Acme Console 2.3", CVE)
    assert near_misses.ONE_STATE in handle_call(text).text


@pytest.mark.parametrize(
    ("path", "wanted", "page", "patched"),
    [
        (
            "/version",
            "`Acme Console build 10[0-4][0-9]`",
            "Acme Console build 1012",
            "Acme Console build 1050",
        ),
        ("/acme-console/get?f=../../etc/passwd", "`root:[x*]:0:0:`", "root:x:0:0:", "Acme has no such file"),
    ],
)
def test_a_cve_rule_with_a_test_of_the_patched_product_is_accepted(path, wanted, page, patched):
    reply = handle_call(
        rule(f'otherwise {{ body: "{patched}" }}', f'GET "{path}"', f"body matches {wanted}", page, CVE)
    )
    assert reply.ok, reply.text


def test_the_librarys_rules_have_near_misses():
    for path in (ROOT / "rules").rglob("*.pql"):
        for each in analyse(path.read_bytes(), str(path), loader=loader_for(path)).rules:
            files = lambda name, folder=path.parent: (folder / name).read_bytes()  # noqa: E731
            plays = [play(each, test, files) for test in each.tests]
            assert list(near_misses.weaknesses(each, plays, needs_near_miss=True)) == [], path


def test_the_operators_tests_judge_and_are_saved():
    reply = handle_call(UNTESTED, tests=OURS)
    assert (reply.evidence, 'test "ours" fires' in reply.rule) == ("operator-tests", True)
    assert "Evidence: operator-tests" in reply.text
    assert OURS in custom_tool(tests=OURS)["description"]
    # A test of the same name does not replace the operator's.
    elsewhere = GOOD.replace("/.git/", "/git/").replace('test "published"', 'test "ours"')
    assert 'test "ours" failed' in handle_call(elsewhere, tests=OURS).text


@pytest.mark.parametrize(
    ("tests", "fault"),
    [
        ("", "one or more `test"),
        (GOOD, "one or more `test"),
        (f'allow: ["echo"]\n{OURS}', "one or more `test"),
        (f'{OURS}test "x" fires {{ on }}', "line 3"),
        ('test "x" fires { otherwise { status: "200" } }', "line 1"),
        ('test "x" fires { otherwise { body: file("a") } }', "cannot be used here"),
    ],
)
def test_faulty_tests_are_the_operators_error(tests, fault):
    with pytest.raises(ValueError, match=fault):
        handle_call(GOOD, tests=tests)


def test_read_only_holds_whatever_is_waived():
    deleting = GOOD.replace("GET", "DELETE")
    marked = deleting.replace("medium", "medium intrusive: true")
    assert handle_call(marked).ok
    for text in (deleting, marked):
        reply = handle_call(text, read_only=True, allow=["undeclared-state-change"])
        assert "allows no rule that changes its target" in reply.text
    assert handle_call(GOOD, read_only=True).ok
    stopping = rule("otherwise { status: 403 }", 'POST "/shutdown"')
    assert "the rule sends `shutdown`" in handle_call(stopping, read_only=True).text


def test_the_projects_lint_levels_apply():
    deleting = GOOD.replace("GET", "DELETE")
    for level, status in (("off", 0), ("error", 1)):
        Path("policyql.toml").write_text(f'[lints]\nundeclared-state-change = "{level}"\n')
        with scripted(custom_call(deleting)) as model:
            result = run_cli("author", "a", "--base-url", model.url, "--turns", 1)
        assert result.exit_code == status
        assert handle_call(deleting, project=".").ok == (level == "off")
    assert "error[undeclared-state-change]" in result.stderr


def test_batch_keys():
    Path("ours.pql").write_text(OURS)
    keys = [{"tests": "ours.pql"}, {"tests": OURS}, {"read_only": True}, {}]
    keys += [{"readonly": True}, {"tests": "none.pql"}, {"exposed": 1}]
    Path("tasks.jsonl").write_text("\n".join(json.dumps({"description": "a", **each}) for each in keys))
    with scripted(lambda _: custom_call(GOOD.replace("medium", "medium intrusive: true"))) as model:
        result = run_cli("author", "--batch", "tasks.jsonl", "--base-url", model.url, "--turns", 1)
    levels = [json.loads(line)["evidence"] for line in result.stdout.splitlines()]
    assert levels == ["operator-tests", "operator-tests", None, "own-tests"]
    assert "tasks.jsonl:5: error: unknown key `readonly`; did you mean `read_only`?" in result.stderr
    assert "tasks.jsonl:6: error: cannot read the tests `none.pql`" in result.stderr
    assert 'tasks.jsonl:7: error: "exposed" is an address' in result.stderr
