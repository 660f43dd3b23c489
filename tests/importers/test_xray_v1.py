"""An imported v1 PoC does what fscan's source code says, and what its v2 twin does on the xray runner."""

from textwrap import dedent

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.evaluator import Scan, evaluate
from tests.engines.xray import Job, XrayRunner
from tests.importers.support import findings, imported_rule, on_the_wire, page, poc, site

OK = "expression: response.status == 200"
# For each name: the v1 PoC, its v2 equivalent, a server on which both fire, and near misses.
PAIRS = {
    "rules": (
        f"""
        set: {{n: "6", word: md5(string(n * 7))}}
        rules:
          - {{method: POST, path: /a, body: "w={{{{word}}}}", search: 'id=(?P<id>\\d+)', {OK}}}
          - {{method: GET, path: "/b/{{{{id}}}}", expression: 'response.body.bcontains(bytes(word))'}}
        """,
        f"""
        set: {{n: "6", word: md5(string(n * 7))}}
        rules:
          r0:
            request:
              method: POST
              path: /a
              headers: {{Content-Type: application/x-www-form-urlencoded}}
              body: "w={{{{word}}}}"
            {OK} && r"id=\\d+".bmatches(response.raw)
            output: {{id: 'r"id=(?P<id>\\d+)".bsubmatch(response.raw)["id"]'}}
          r1:
            request: {{method: GET, path: "/b/{{{{id}}}}", follow_redirects: false}}
            expression: response.body.bcontains(bytes(word))
        expression: r0() && r1()
        """,
        {"/a": page("id=2", X_Ref="id=1"), "/b/1": "a1d0c6e83f027327d8461063f4ac58a6"},
        [{"/a": "id=x", "*": "a1d0c6e83f027327d8461063f4ac58a6"}, {"/a": "id=1", "/b/1": "42"}],
    ),
    "groups": (
        f"""
        groups:
          z: [{{method: GET, path: /1, {OK}}}, {{method: GET, path: /2, {OK}}}]
          a: [{{method: GET, path: /3, {OK}}}]
        """,
        f"""
        rules:
          r1: {{request: {{method: GET, path: /1, follow_redirects: false}}, {OK}}}
          r2: {{request: {{method: GET, path: /2, follow_redirects: false}}, {OK}}}
          r3: {{request: {{method: GET, path: /3, follow_redirects: false}}, {OK}}}
        expression: r1() && r2() || r3()
        """,
        {"/1": "", "/3": ""},
        [{"/1": ""}, {"/2": ""}, {"/3": page(status=302, Location="/2"), "/2": ""}],
    ),
    "sets": (
        f"""
        sets: {{user: [a, b], key: [1, upper(user)]}}
        rules: [{{method: GET, path: "/{{{{user}}}}.{{{{key}}}}", {OK}}}]
        """,
        f"""
        payloads:
          payloads: {{a: {{p: '"a.1"'}}, b: {{p: '"b.1"'}}, c: {{p: '"a.A"'}}, d: {{p: '"b.B"'}}}}
        rules: {{r0: {{request: {{method: GET, path: "/{{{{p}}}}"}}, {OK}}}}}
        expression: r0()
        """,
        {"/a.A": ""},
        [{"/a.B": ""}],
    ),
}


def run(text, routes):
    return evaluate(imported_rule(poc(text)), site(routes), Scan())


@pytest.mark.parametrize("name", PAIRS)
def test_the_v2_equivalent_agrees(name):
    v1, v2, firing, near_misses = PAIRS[name]
    rule = imported_rule(poc(v1))
    with XrayRunner() as runner, Loopback() as loopback:
        for routes in (firing, *near_misses):
            endpoint = loopback.open()
            outcome = evaluate(rule, site(routes), Scan(endpoint.url("")))
            endpoint.play(site(routes), protocol="http", expected=outcome.requests)
            [result] = runner.run([Job(poc(v2) + "transport: http\n", endpoint.url(""))])
            assert (result.error, result.findings, outcome.fired) == ("", routes is firing, routes is firing)
            assert list(map(on_the_wire, endpoint.received)) == list(map(on_the_wire, outcome.requests))


def test_cookies_are_passed_on_only_by_hand():
    text = """
        rules:
          - {method: GET, path: /a, search: 'Set-Cookie: (?P<cookie>.*)'}
          - {method: GET, path: "/b#c"}
          - {method: GET, path: /c, headers: {Cookie: "{{cookie}}"}}
        """
    _, plain, by_hand = map(on_the_wire, run(text, {"*": page(Set_Cookie="s=1; Path=/")}).requests)
    assert (plain[1:3], by_hand[2]) == ((b"/b", []), [("cookie", b"s=1")])


def test_search_sees_no_status_line():
    text = r"""
        rules:
          - {method: GET, path: /a, search: '(?P<v>\d\.\d)'}
          - {method: GET, path: "/{{v}}"}
        """
    assert run(text, {"*": "v2.5"}).requests[1].target == b"/2.5"
    assert not run(text, {"*": "none"}).fired


def test_continue_gives_a_finding_for_each_match_and_ends_the_poc():
    text = f"""
        sets: {{file: [a, b, a, c], unused: [x, y]}}
        rules:
          - {{method: GET, path: "/{{{{file}}}}", continue: true, {OK}}}
          - {{method: GET, path: /never}}
        """
    outcome = run(text, {"/a": "", "/c": ""})
    assert [request.target for request in outcome.requests] == [b"/a", b"/b", b"/c"]
    assert [dict(finding.reported) for finding in outcome.findings] == [{"file": b"a"}, {"file": b"c"}]


def test_a_payload_is_shown_as_its_parts():
    text = f"""
        sets: {{user: [a, b], payload: ['base64(user + ":")']}}
        rules: [{{method: GET, path: "/{{{{payload}}}}", {OK}}}]
        """
    assert run(text, {"/Yjo=": ""}).reported == {"user": b"b"}


@pytest.mark.parametrize(
    ("expression", "fires", "silent"),
    [
        ('response.body.startsWith("1f8b".hexdecode())', b"\x1f\x8b", b"1f8b"),
        ('string(response.body).istartsWith("ab")', "ABc", "cab"),
        ('string(response.body).matches("^a.$")', "ab", "abc"),
    ],
)
def test_functions(expression, fires, silent):
    text = f"rules: [{{method: GET, path: /, expression: '{expression}'}}]"
    assert [run(text, {"*": reply}).fired for reply in (fires, silent)] == [True, False]


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("""expression: '"x-a" in response.headers'""", "only under the name `X-A`"),
        ('search: "a(?P<b>.)\\n"', "the line break"),
        ("search: 'a(?P<b>.)', expression: b == 'c'", "cannot test"),
        ("expression: response.latency > 5", "no field `latency`"),
        ("Content-Type: a", "fscan ignores it"),
    ],
)
def test_what_fscan_would_not_do_draws_a_note(rule, said):
    [(_, _, message)] = findings(poc(f"rules: [{{method: GET, path: /, {rule}}}]"), "note")
    assert said in message


@pytest.mark.parametrize(
    "text",
    [
        "rules: [{method: GET, path: /, search: '(a)'}]",
        "sets: {a: [b]}\nrules: [{method: GET, path: '/{{a}}'}, {method: GET, path: /}]",
    ],
)
def test_what_never_reports_is_refused(text):
    assert [code for code, _, _ in findings(poc(dedent(text)), "error")] == ["template-never-fires"]
