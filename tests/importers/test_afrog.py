"""An imported afrog PoC does what afrog's source code says. afrog itself is not run."""

from itertools import product
from random import Random
from textwrap import dedent

import pytest

from policyql.evaluator import Scan, evaluate
from policyql.pipeline import analyse
from tests.importers.support import (
    findings,
    imported_rule,
    imported_text,
    on_the_wire,
    page,
    site,
    steps_text,
)

HEAD = "id: sample\ninfo: {name: Sample, author: tester, severity: low}\n"
FORM = ("content-type", b"application/x-www-form-urlencoded")


def poc(text):
    return HEAD + dedent(text).lstrip("\n")


def one(request="{method: GET, path: /a}", expression="response.status == 200", more="", rule=""):
    return poc(
        f"{more}rules:\n  r0:\n    request: {request}\n    expression: |-\n      {expression}\n"
        f"{rule}expression: r0()\n"
    )


def run(text, routes, url="http://target.test"):
    return evaluate(imported_rule(text), site(routes), Scan(url))


def sent(text, routes=None, url="http://target.test"):
    return list(map(on_the_wire, run(text, routes or {"*": ""}, url).requests))


def paths(outcome):
    return [request.target.decode() for request in outcome.requests]


def test_info():
    info = imported_rule(
        one().replace(
            "severity: low",
            "severity: High, verified: true, solutions: Update., tags: 'a,b', reference: ['https://example.com/x'],"
            " classification: {cve-id: cve-2020-1000, cwe-id: CWE-22, cvss-score: 7.5}",
        )
    ).info
    assert (info.severity, info.remediation, info.tags) == ("high", "Update.", ("a", "b"))
    assert (info.cve, info.cwe, str(info.cvss_score)) == (("CVE-2020-1000",), ("CWE-22",), "7.5")
    assert (info.references, dict(info.metadata)) == (("https://example.com/x",), {"verified": True})


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('{method: GET, path: " a b#c "}', ("GET", b"/app/a%20b%23c", [], b"")),
        ('{method: GET, path: "?x=1"}', ("GET", b"/app/?x=1", [], b"")),
        ("{method: GET, path: ^/x}", ("GET", b"/x", [], b"")),
        (r'{method: POST, path: /, body: " a=1\n"}', ("POST", b"/app/", [FORM], b"a=1")),
        (r'{method: PUT, path: /, body: "a\nb"}', ("PUT", b"/app/", [], b"a\nb")),
        (
            r'{method: POST, path: /, headers: {Content-Type: multipart/x}, body: "--b\n\nv\n--b--\n"}',
            ("POST", b"/app/", [("content-type", b"multipart/x")], b"--b\r\n\r\nv\r\n--b--\r\n"),
        ),
        (
            """{method: PUT, path: /, body: '{{6*7}} {{ toUpper("a") }} {{z}} ${{{n}}} {{f(n)}} {{word}}'}""",
            ("PUT", b"/app/", [], b"42 A {{z}} ${5} {{f(n)}} plain 5"),
        ),
        ("{method: PUT, path: /, body: '{{request.url}}'}", ("PUT", b"/app/", [], b"http://target.test/app")),
        (
            r'{raw: "POST /x?n={{n}} HTTP/1.1\nHost: other\nX-A: {{n + 1}}\n\na\nb\n"}',
            ("POST", b"/x?n=5", [("x-a", b"6")], b"a\nb"),
        ),
        (r'{raw: "GET /<%u002e HTTP/1.1\nHost: a"}', ("GET", b"/<%u002e", [], b"")),
    ],
)
def test_requests(written, expected):
    assert sent(one(written, more="set: {n: 5, word: 'plain {{n}}'}\n"), url="http://target.test/app") == [
        expected
    ]


def test_only_the_host_key_changes_the_host():
    assert "Host" not in steps_text(one("{method: GET, path: /, headers: {Host: inner}}"))
    assert 'header "Host": "inner"' in steps_text(one("{method: GET, path: /, host: inner}"))


def test_redirects_are_followed_only_on_request():
    routes = {"/a": page(status=302, Location="/b"), "/b": ""}
    assert not run(one(), routes).fired
    assert run(one("{method: GET, path: /a, follow_redirects: true}"), routes).fired


@pytest.mark.parametrize(
    ("expression", "fires", "silent"),
    [
        ('string(response.body).matches("^v[0-9]")', "v1", "^v[0-9]"),
        ('"^v[0-9]".rmatches(response_text)', "v1", "xv1"),
        ('"a+".bcount(response.body) == 2', "aa b a", "aaa"),
        ('toLower(trim(response_text)) == "ab" && length(response.body) == 3', " AB", "AB"),
        ('response_text == repeat("ab", 2) + decimal("AB", ",") + hexdecode("21")', "abab65,66!", "ab65,66!"),
        ('substr(response_text, 1, 3) != "zzz"', "abcd", "abc"),
        ('versionCompare(response_text, "<", "2.10")', "2.9", "2.10"),
        (r'"X-A: b\nX".bmatches(response.raw_header)', page(X_A="b", X_B="c"), page(X_A="bb", X_B="c")),
    ],
)
def test_functions(expression, fires, silent):
    assert [run(one(expression=expression), {"*": reply}).fired for reply in (fires, silent)] == [True, False]


def test_every_poc_has_random_words_for_uploads():
    text = one("{method: PUT, path: '/{{rfilename}}', body: '{{rbody}}'}", "response_text == rbody")
    outcome = run(text, {"*": lambda request: request.body})
    assert (outcome.fired, len(outcome.requests[0].target), len(outcome.requests[0].body)) == (True, 7, 10)


@pytest.mark.parametrize(
    ("more", "check"),
    [("", "oobCheck(oob.ProtocolHTTP, 3)"), ("set: {oob: oob()}\n", "oobCheck(oob, 'http', 3)")],
)
def test_callbacks(more, check):
    steps = steps_text(one("{method: GET, path: '/?u={{oob.HTTP}}&h={{oob.DNS}}'}", check, more))
    assert r'GET "/?u=\(callback_url)&h=\(callback_host)" match called_back("http")' in steps


LOGIN = poc("""
    rules:
      r0:
        request: {method: GET, path: /login}
        expression: response.status == 200
        output:
          found: '"key=(?P<key>[a-z]+)".bsubmatch(response.body)'
          key: found["key"]
        extractors:
          - type: regex
            extractor:
              build: '"v(?P<n>[0-9]+)".bsubmatch(response.body)["n"]'
      r1:
        before_sleep: 2
        request: {method: GET, path: /data, headers: {X-Key: '{{key}}'}}
        expression: response.body.bcontains(b"secret")
    expression: r0() && r1()
    """)


def test_outputs_and_extractors():
    outcome = run(LOGIN, {"/login": page("key=abc v7", Set_Cookie="s=1"), "/data": "secret"})
    assert outcome.reported == {"build": b"7"}
    assert (on_the_wire(outcome.requests[1])[2], outcome.requests[1].wait) == ([("x-key", b"abc")], 2000)


def test_an_output_that_fails_is_its_own_text():
    outcome = run(LOGIN, {"/login": "", "/data": "secret"})
    assert (outcome.fired, on_the_wire(outcome.requests[1])[2]) == (True, [("x-key", b'found["key"]')])


def test_expressions_name_their_findings():
    text = poc("""
        rules:
          r0:
            request: {method: GET, path: /}
            expressions:
              - '"Acme Portal" != "" && response.body.bcontains(b"portal")'
              - response.body.bcontains(b"other")
        expression: r0()
        """)
    names = [[each.name for each in run(text, {"*": body}).findings] for body in ("portal", "other", "")]
    assert names == [["Acme Portal"], [None], []]


@pytest.mark.parametrize(
    ("mode", "tried"), [("clusterbomb", ["/a/x", "/a/7", "/b/x", "/b/7"]), ("pitchfork", ["/a/x", "/b/7"])]
)
def test_brute(mode, tried):
    brute = f"    brute: {{mode: {mode}, user: [a, b, c], word: [x, 007]}}\n"
    text = one("{method: GET, path: '/{{user}}/{{word}}'}", rule=brute)
    outcome = run(text, {"/b/7": ""})
    assert (outcome.fired, paths(outcome), run(text, {}).fired) == (True, tried, False)


def test_a_later_rule_sees_the_values_that_matched():
    text = poc("""
        rules:
          r0: {brute: {p: [a, b]}, request: {method: GET, path: '/{{p}}'}, expression: response.status == 200}
          r1: {request: {method: GET, path: '/{{p}}/more'}, expression: response.status == 200}
        expression: r0() && r1()
        """)
    assert paths(run(text, {"/b": ""})) == ["/a", "/b", "/b/more"]


HOSTS = "set: {host: request.url.host, name: request.url.domain}\n"


def test_tcp():
    request = "{type: tcp, host: '{{name}}:6379', data: '50494e47', data-type: hex}"
    text = one(request, 'response.raw.bcontains(b"PONG")', HOSTS)
    assert "port: 6379" in steps_text(text)
    assert [run(text, {"*": reply}).fired for reply in ("+PONG", "-ERR")] == [True, False]
    assert sent(text) == [b"PING"]


def test_a_dialogue_judges_its_last_read():
    request = "{type: ssl, host: '{{host}}', steps: [read: {save-as: hello}, write: {data: HI}, read: {}]}"
    text = one(request, 'hello.raw.bcontains(b"220") && response.raw.bstartsWith(b"250")', HOSTS)
    assert 'tls: true read hello send: "HI" read reply match hello contains "220"' in steps_text(text)
    assert 'match reply startswith "250"' in steps_text(text)


def afrog_verdict(expression, stops, hits):
    """afrog's loop over the rules."""
    has_and, has_or = "&&" in expression, "||" in expression
    for stop, hit in zip(stops, hits, strict=True):
        if not hit and (stop == "stop_if_mismatch" or (has_and and not has_or)):
            return False
        if hit and (stop == "stop_if_match" or (has_or and not has_and)):
            return True
    python = expression.replace("&&", "and").replace("||", "or").replace("!", "not ").replace("()", "")
    return eval(python, {f"r{number}": hit for number, hit in enumerate(hits)})


EXPRESSIONS = (
    *("r0()", "r1()", "r2() && r0()", "r1() || r0()", "r0() && (r1() || r2())", "(r1() && r0()) || r2()"),
    *("r0() || r1() && !r2()", "!r0() && r1()", "r0() && r1() || r0() && r2()"),
)


def test_the_verdict_is_that_of_afrogs_loop():
    random, imported = Random(1), 0
    for expression in EXPRESSIONS * 8:
        stops = random.choices(["", "stop_if_match", "stop_if_mismatch"], [3, 1, 1], k=3)
        rules = "".join(
            f"  r{n}: {{request: {{method: GET, path: /{n}}}, expression: response.status == 200"
            f"{stop and f', {stop}: true'}}}\n"
            for n, stop in enumerate(stops)
        )
        text = poc(f"rules:\n{rules}expression: '{expression}'\n")
        if refusals := findings(text, "error"):
            assert refusals[0][0] in ("unimportable-flow", "template-never-fires")
            continue
        imported += 1
        rule = imported_rule(text)
        for hits in product([False, True], repeat=3):
            outcome = evaluate(rule, site({f"/{n}": "" for n, hit in enumerate(hits) if hit}), Scan())
            assert outcome.fired == afrog_verdict(expression, stops, hits), (text, hits)
            assert paths(outcome) == sorted(paths(outcome))
    assert imported > 50


def test_a_rule_that_is_not_called_is_still_sent():
    text = LOGIN.replace("r0() && r1()", "r1()")
    outcome = run(text, {"/data": "secret"})
    assert (outcome.fired, paths(outcome)) == (True, ["/login", "/data"])


@pytest.mark.parametrize(
    ("text", "code", "underlined"),
    [
        (one("{type: go, data: x}"), "unimportable-protocol", "type"),
        (one("{type: tcp, host: 'example.com:25'}"), "other-host", "'example.com:25'"),
        (one("{method: GET, path: '/{{year()}}'}"), "unimportable-expression", "year()"),
        (one(more="set: {a: b'x'}\n"), "unimportable-expression", "b'x'"),
        (one(expression="lower(response_text) == 'a'"), "malformed-template", "lower(response_text)"),
        (one(rule="    brute: {commit: none, p: [a]}\n"), "unimportable-request", "commit"),
        (
            one(rule=f"    brute: {{a: {[*range(101)]}, b: {[*range(100)]}}}\n"),
            "template-too-complex",
            "brute",
        ),
    ],
)
def test_refusals(text, code, underlined):
    assert [found[:2] for found in findings(text, "error")] == [(code, underlined)]


@pytest.mark.parametrize("text", [LOGIN, one("{method: GET, path: /, follow_redirects: true}")])
def test_imports_compile_for_nuclei(text):
    assert analyse(imported_text(text), targets=["nuclei"]).outputs
