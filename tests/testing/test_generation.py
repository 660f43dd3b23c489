"""Generated tests pass, leave no gap, and fail once the rule is changed."""

import re
from pathlib import Path

import pytest

from policyql.diagnostics import Report
from policyql.formatter import format_item
from policyql.pipeline import analyse
from policyql.testing import run_rule
from policyql.testing.generation import generate_tests
from tests.engines.programs import put_on_path
from tests.support import rule_with, run_cli, typed_rule

# By name: the items of a rule, and changes to it that its tests must notice.
CASES = {
    "request": (
        """http a { POST "/api?v=2" header "X-Mode": "debug" body: "q=1"
        match status == 200 and body icontains "acme" and body not contains "demo" }""",
        ["POST>PUT", "/api>/apx", "v=2>v=3", "debug>trace", "q=1>q=2", "icontains>contains", '"acme">"acm"',
         ' and body not contains "demo">', 'body: >redirects: true body: '],
    ),
    "rebuilt query": (
        """http a { GET "/?a=&b=1&a=2&" match body contains "acme" }
        http b { GET "/b?flag" verbatim: true match body contains "acme" }""",
        ["b=1>b=2", "flag>flap"],
    ),
    "values": (
        """input user  let nonce = random_string(8)
        http a { POST "/" header "Origin": target_url body: "\\(user):\\(nonce)"
        match body contains md5(nonce) + target_host }""",
        ["md5>sha1", "target_url>target_host", "):\\(>);\\("],
    ),
    "preparing": (
        """http a { POST "/login" body: "u=admin" } http b { GET "/admin" match body contains "acme" }""",
        ["/login>/logon", "u=admin>u=root", 'GET "/admin">GET "/admin" cookies: false'],
    ),
    "identifying": (
        """http a { GET "/" match title == "Acme" capture token = extract(body, `t=(\\w+)`) }
        http b { GET "/x?t=" + token redirects: true match json(".role") == "admin" }""",
        ['match title == "Acme">', "t=(>u=(", "redirects: true>", ".role>.rank"],
    ),
    "twice": (
        """http a { GET "/f" match status == 404 } http b { PUT "/f" }
        http c { GET "/f" match status == 200 }""",
        ["match status == 404>", "PUT>POST"],
    ),
    "either": (
        """http a { GET "/a" match body contains "acme" } http b { GET "/b" match body contains "acme" }
        condition: a or b""",
        ["/a>/x", "/b>/x", "a or b>a and b"],
    ),
    "negated": (
        """http a { GET "/a" match body contains "acme" } http b { GET "/b" match status == 401 }
        condition: a and not b""",
        ["/b>/x", "401>403", "not b>b"],
    ),
    "findings": (
        """http a { GET "/" match status == 200
        finding loose { match any(header_all("Set-Cookie")) not contains "HttpOnly" }
        finding shown { capture release = extract(header("Server"), `/([0-9.]+)`)
          match version(release) < version("2.4") report release } }""",
        ["loose>lax", "report release>", "< version><= version", "HttpOnly>Secure"],
    ),
    "rows": (
        """http a for each path in ["/a", "/b", "/c"] { GET path match body contains "acme" } report path""",
        ["for each>for", '"/b">"/x"', ', "/c">'],
    ),
    "queries": (
        """http a for each id in ["1", "2"] { GET "/item?id=" + id match body contains "acme" }""",
        ['"1">"3"', '"2">"3"'],
    ),
    "group": (
        """steps g for user in ["admin", "root"] { http p { GET "/" capture t = extract(body, `t=(\\w+)`) }
        http s { POST "/" form: { "t": t, "u": user } match status == 302 } } report user""",
        ["root>toor", "admin>nimda", "302>301"],
    ),
    "walk": (
        """http a { GET "/" capture ids = json_all(".v[].id") }
        http b for id in ids { GET "/v/" + id match body contains "acme" } report id""",
        [".id>.key", "/v/>/w/"],
    ),
    "callback": (
        """http a { POST "/" header "X-Url": callback_url body: "command=" + base64("curl " + callback_host)
        match callback_request contains "Java/" }""",
        ["Java/>Ruby/", "command=>order=", "X-Url>X-Uri"],
    ),
    "timing": (
        """http a { GET "/?s=1" match elapsed >= 1s and status == 500 }""",
        ["1s>2s", "elapsed >= 1s and>"],
    ),
    "dialogue": (
        """tcp a { port: 21 read hello send: "USER a\\r\\n" read reply
        match hello startswith "220" and reply startswith "331" }""",
        ["USER>user", "331>230", 'hello startswith "220" and>'],
    ),
    "handshake": (
        """tls a { capture days = cert_days_left match days < 30 and cert_issuer contains "Acme" }
        report days""",
        ["30>31", "Acme>Acne"],
    ),
    "old version": ("""tls a { max_version: "1.1" }""", ['"1.1">"1.0"']),
}  # fmt: skip


def generated(items):
    tests, obstacle = generate_tests(typed_rule(rule_with(items)))
    assert obstacle == ""
    return "\n" + "".join(map(format_item, tests))


def run(items):
    """Whether all tests pass, and the notes on them."""
    analysis = analyse(rule_with(items))
    report = Report(analysis.source)
    results = [run_rule(rule, analysis.sources, report=report, decoys=False) for rule in analysis.rules]
    return bool(results) and all(each.passed for each in results[0]), report.diagnostics


@pytest.mark.parametrize("name", CASES)
def test_the_tests_pass_and_notice_each_change(name):
    items, changes = CASES[name]
    tests = generated(items)
    assert run(items + tests) == (True, [])
    assert " fires {" in tests and " silent {" in tests
    for change in changes:
        old, new = re.split(r">(?!= 1s)", change, maxsplit=1)
        changed = items.replace(old, new, 1)
        assert changed != items and typed_rule(rule_with(changed))
        assert not run(changed + tests)[0], change


def test_they_pass_on_nuclei(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "bin", "nuclei", "interactsh-server")
    for number, (items, _) in enumerate(CASES.values()):
        text = rule_with(items + generated(items)).replace("sample", f"sample-{number}", 1)
        Path(tmp_path, f"{number}.pql").write_text(
            text.replace("severity: info", "severity: info policy: true")
        )
    result = run_cli("test", "--engine", "nuclei", *tmp_path.glob("*.pql"))
    assert result.exit_code == 0 and "skipped" not in result.stdout, result.stdout + result.stderr


def test_values_that_vary_are_named():
    tests = generated(CASES["values"][0])
    assert 'body: "\\(md5(nonce))\\(target_host)"' in tests and "127.0.0" not in tests


def test_a_large_rule_gets_a_readable_number_of_tests():
    words = ", ".join(f'"word-{number}-"' for number in range(300))
    assert generated(f'http a {{ GET "/" match body contains any [{words}] }}').count("  test ") == 16


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        (f'match sha1(body) == "{"0a" * 20}"', "a given digest"),
        ('match target_hostname endswith ".example"', "a host name"),
        ("match body matches `a^b`", "no answer was found"),
        ('redirects: true match status == 302 and header("Location") == "//a.example/"', "a redirect"),
    ],
)
def test_an_obstacle_is_named(clauses, words):
    tests, obstacle = generate_tests(typed_rule(rule_with(f'http a {{ GET "/" {clauses} }}')))
    assert tests == [] and words in obstacle


def test_a_reply_that_no_change_would_reach_is_still_noted():
    items = """http a { GET "/a" match status == 200 } http b { GET "/b" match status == 200 }
    test "t" fires { otherwise {} } test "u" silent { on GET "/a" {} }
    test "s" silent { on GET "/b" {} on GET "/c" {} }"""
    assert [(each.code, each.excerpt[each.column - 1 :][:11]) for each in run(items)[1]] == [
        ("unused-reply", 'on GET "/c"')
    ]


def test_a_long_chain_of_captures_ends_with_a_reason():
    steps = (
        f'http s{n} {{ GET "/{n}" capture v{n} = v{n - 1} or status == {200 + n} }}' for n in range(1, 450)
    )
    items = " ".join(['http s0 { GET "/" capture v0 = false }', *steps, 'http last { GET "/x" match v449 }'])
    tests, obstacle = generate_tests(typed_rule(rule_with(items)))
    assert (tests, obstacle) == ([], "it is too large to work back from")
