"""What findings, groups, lists, bodies, clean-ups, dialogues and handshakes mean."""

import json
from email.parser import BytesParser
from urllib.parse import parse_qsl

import pytest

from policyql.evaluator import (
    Answer,
    Scan,
    ScriptedServer,
    evaluate,
    has_expected_findings,
    scan_for_test,
    unmet_expectations,
)
from policyql.functions.tls import Handshake
from policyql.limits import WALKED_ITEMS
from policyql.pipeline import analyse
from tests.support import rule_with, typed_rule


def run(items, server, **inputs):
    """`server` may map each path to a body; any other path then gets a 404."""
    if isinstance(server, dict):
        pages = server

        def server(message):
            path = message.target.decode()
            return Answer(body=pages[path].encode()) if path in pages else Answer(404)

    return evaluate(typed_rule(rule_with(items)), server, Scan(inputs=inputs))


def shown(outcome):
    return [
        (each.name, each.severity, [text.decode() for text in each.evidence]) for each in outcome.findings
    ]


def paths(outcome):
    return [request.target.decode() for request in outcome.requests]


def page(name, clauses=""):
    return f'http {name} {{ GET "/{name}" match status == 200 {clauses} }} '


POLICY = page(
    "a",
    """finding one { severity: high match body contains "1" }
       finding "Two words" { capture digit = extract(body, `2+`) report digit }""",
)


def test_each_finding_has_its_own_severity_and_evidence():
    assert shown(run(POLICY, {"/a": "122"})) == [("one", "high", []), ("Two words", "info", ["digit=22"])]
    assert shown(run(POLICY, {"/a": "2"})) == [("Two words", "info", ["digit=2"])]
    assert shown(run(POLICY, {"/a": "3"})) == []
    assert shown(run(POLICY, lambda message: Answer(500, body=b"12"))) == []


def test_findings_count_only_on_the_way_that_fired():
    items = POLICY + page("b", "capture b = body") + page("c") + "condition: (a and b) or c report b"
    assert shown(run(items, {"/a": "1", "/b": "x"})) == [("one", "high", ["b=x"])]
    assert shown(run(items, {"/a": "1", "/c": ""})) == [(None, "info", [])]


def test_report_takes_lets_inputs_constants_loops_and_lists():
    items = """input who let fixed = "k" let greeting = "hi " + who
        http a for path in ["/x", "/a"] { GET path capture all = extract_all(body, `\\d`) }
        report who, fixed, bare(greeting), path, all"""
    evidence = ["who=me", "fixed=k", "hi me", "path=/a", "all=1", "all=2"]
    assert shown(run(items, {"/a": "121"}, who=b"me")) == [(None, "info", evidence)]


def test_for_each_gives_a_finding_for_each_row():
    items = (
        'http a for each p in ["/1", "/2", "/3"] { GET p match status == 200 capture b? = body } report p, b'
    )
    outcome = run(items, {"/1": "x", "/3": ""})
    assert shown(outcome) == [(None, "info", ["p=/1", "b=x"]), (None, "info", ["p=/3"])]
    assert paths(outcome) == ["/1", "/2", "/3"]


def test_a_group_repeats_all_its_steps():
    tokens = iter(range(100))
    current = []

    def server(message):
        if message.method == "GET":
            current[:] = [b"%d" % next(tokens)]
            return Answer(body=current[0])
        return Answer(302 if message.body == b"t=%b&user=c" % current[0] else 403)

    items = """steps attempt for user in ["a", "b", "c", "d"] {
          http page { GET "/" capture token = body }
          http submit { POST "/" form: { "t": token, "user": user } match status == 302 }
        }
        report user"""
    outcome = run(items, server)
    assert (shown(outcome), len(outcome.requests)) == ([(None, "info", ["user=c"])], 6)


def test_rows_of_for_each_share_no_capture():
    items = """steps g for each n in ["1", "2"] {
          http a { GET "/a" + n capture x = body }
          http b { GET "/b" + n capture y = body }
          condition: a or b
        } report x, y"""
    assert [evidence for _, _, evidence in shown(run(items, {"/a1": "A", "/b2": "B"}))] == [["x=A"], ["y=B"]]


def test_a_negated_group_needs_every_row_answered_and_unmatched():
    items = 'steps g for n in ["1", "2"] { http a { GET "/" + n match status == 200 } } condition: not g'
    assert run(items, {}).fired
    assert not run(items, {"/2": ""}).fired
    assert not run(items, lambda message: None).fired


@pytest.mark.parametrize(
    ("test", "holds"),
    [
        ('any(header_all("Set-Cookie")) not icontains "httponly"', True),
        ('all(header_all("Set-Cookie")) icontains "httponly"', False),
        ('all(header_all("X-Absent")) == "a"', True),
        ('any(header_all("X-Absent")) != "a"', False),
        ('any(header_all("Set-Cookie")) contains all ["a=", "b="]', False),
        ('count(json_all(".users[].name")) == 3', True),
        ('"ann" in json_all(".users[].name")', True),
        ('any(json_all(".users[].name")) in ["7", "8"]', True),
        ('count(json_all(".users[].roles[]")) == 2', True),
        ("count(extract_all(body, `x*`)) == 2", True),
        ("count(extract_all(body, `^.`)) == 1", True),
    ],
)
def test_lists(test, holds):
    users = [
        {"name": "ann", "roles": ["x", "xx"]},
        {"name": None},
        {"name": ""},
        5,
        {"name": 7},
        {"name": "ann"},
    ]
    headers = (("Set-Cookie", b"a=1; HttpOnly"), ("set-cookie", b"b=2"))
    answer = Answer(headers=headers, body=json.dumps({"users": users}).encode())
    assert run(f'http a {{ GET "/" match {test} }}', lambda message: answer).fired == holds


def test_extract_all_keeps_bytes_that_are_not_text():
    outcome = run(
        'http a { GET "/" capture x = extract_all(body, `<(.*?)>`) } report x',
        lambda _: Answer(body=b"\xff<\xfe\xc3\xa9><b>"),
    )
    assert outcome.reported == {"x": (b"\xfe\xc3\xa9", b"b")}


def test_a_walk_keeps_the_order_and_stops_at_the_limit():
    items = 'http a { GET "/" capture ids? = extract_all(body, `\\d+`) } '
    items += 'http b for id in ids { GET "/" + id match status == 200 }'
    assert paths(run(items, {"/": "3 1 3 2 9", "/2": ""})) == ["/", "/3", "/1", "/3", "/2"]
    assert len(run(items, {"/": "1 " * 500}).requests) == 1 + WALKED_ITEMS
    assert not run(items + " condition: a and not b", {"/": "none"}).fired


AWKWARD = b'a&b=c "d"\\\r\n--PolicyqlBoundary\r\n\x01\xc3\xa9+%41'


def sent(field):
    [request] = run(f'input v http a {{ POST "/" {field} }}', lambda message: Answer(), v=AWKWARD).requests
    return dict(request.headers)["Content-Type"], request.body


def test_bodies_read_back_with_standard_parsers():
    kind, body = sent('form: { "a b": v, "n": 2, "l": ["x", "y"] }')
    assert kind == b"application/x-www-form-urlencoded"
    assert parse_qsl(body.decode()) == [("a b", AWKWARD.decode()), ("n", "2"), ("l", "x"), ("l", "y")]
    kind, body = sent('json: { "k\\"": "<\\(v)>", "deep": [{ "n": -1, "f": 0.5 }, true, null] }')
    assert kind == b"application/json"
    assert json.loads(body) == {'k"': f"<{AWKWARD.decode()}>", "deep": [{"n": -1, "f": 0.5}, True, None]}
    kind, body = sent('multipart: { "text": v, "upload": { "filename": "a\\".txt", "body": v } }')
    parts = BytesParser().parsebytes(b"Content-Type: %b\r\n\r\n%b" % (kind, body)).get_payload()
    assert [(part.get_filename(), part.get_payload(decode=True)) for part in parts] == [
        (None, AWKWARD),
        ("a%22.txt", AWKWARD),
    ]


def test_a_step_without_cookies_neither_sends_nor_stores_one():
    def server(message):
        return Answer(headers=(("Set-Cookie", message.target[1:] + b"=1"),))

    outcome = run('http a { GET "/a" } http b { GET "/b" cookies: false } http c { GET "/c" }', server)
    assert [dict(request.headers).get("Cookie") for request in outcome.requests] == [None, None, b"a=1"]


def test_a_clean_up_runs_last_and_only_with_its_captures():
    items = (
        'http remove { DELETE "/item/" + id cleanup: true } http leave { GET "/leave" cleanup: true }'
        + page("make", "capture id = body")
        + page("look")
    )
    fired, missed = run(items, {"/make": "7", "/look": ""}), run(items, {"/make": "7"})
    assert (fired.fired, missed.fired) == (True, False)
    assert paths(fired) == paths(missed) == ["/make", "/look", "/item/7", "/leave"]
    assert paths(run(items, {})) == ["/make", "/leave"]


def passes(items):
    rule = typed_rule(rule_with(items))
    [test] = rule.tests
    scan = scan_for_test(test)
    server = ScriptedServer(rule, test, scan)
    findings = evaluate(rule, server, scan).findings
    return has_expected_findings(test, findings) and not unmet_expectations(rule, test, server, findings)


@pytest.mark.parametrize(
    ("expectation", "holds"),
    [
        ('findings: ["Two words", "one"]', True),
        ('findings: ["one"]', False),
        ("findings: 2", True),
        ("findings: 1", False),
        ('expect digit == "2"', True),
        ('expect digit == "3"', False),
    ],
)
def test_a_test_names_its_findings(expectation, holds):
    assert passes(POLICY + f'test "t" fires {{ otherwise {{ body: "12" }} {expectation} }}') == holds


DIALOGUE = """tcp ftp { port: 21 read hello send: "USER " + extract(hello, `\\d+`) read reply
    match reply startswith "331" capture whole = body } report hello, whole """


def test_a_dialogue_is_played_turn_by_turn():
    greeting = 'on tcp when request_turn == 1 { body: "220 " }'
    answer = 'on tcp when request_body == "USER 220" { body: "331" }'
    assert passes(
        DIALOGUE + f'test "t" fires {{ {greeting} {answer} expect hello == "220 " and whole == "220 331" }}'
    )
    assert passes(
        DIALOGUE + f'condition: not ftp test "a missing message is no answer" silent {{ {greeting} }}'
    )


def test_sends_after_the_last_read_get_the_rest():
    outcome = run(
        'tcp a { port: 1 read hello send: "QUIT" capture all = body } report all',
        lambda m: Answer(body=b"%d" % m.turn),
    )
    assert [(each.data, each.until) for each in outcome.requests] == [(b"", "message"), (b"QUIT", "close")]
    assert outcome.reported == {"all": b"12"}


def test_a_handshake_needs_a_version_that_both_sides_speak():
    old = 'tls old { max_version: "1.1" capture v = tls_version } report v '
    assert passes(old + 'test "t" fires { on tls {} on tls { tls_version: "1.0" } expect v == "1.0" }')
    assert passes(old + 'test "t" silent { on tls {} otherwise {} }')
    outcome = run(
        "tls a { match cert_days_left < 30 }", lambda message: Answer(handshake=Handshake(cert_days_left=10))
    )
    assert (outcome.fired, outcome.requests[0].port) == (True, 443)


def test_the_callback_request_is_awaited_and_read():
    step = 'http a { GET "/?u=" + callback_url match callback_request not contains "curl" } '
    assert passes(step + 'test "t" fires { otherwise { callback_body: "Java" } }')
    assert passes(step + 'test "t" silent { otherwise { callback_body: "curl" } }')
    assert passes(step + 'test "t" silent { otherwise { callback: dns } }')


@pytest.mark.parametrize(
    ("items", "code"),
    [
        (POLICY + "condition: not a", "bad-finding"),
        (page("a", "finding x {} finding x {}"), "duplicate-name"),
        (page("a", "finding x {}") + page("b", "finding x {}"), "duplicate-name"),
        (page("a", "finding x { capture v = body } finding y { match v == body }"), "not-available-here"),
        ('http a for each p in ["/"] { GET p } ' + page("b"), "bad-loop"),
        ('http a for each p in ["/"] { GET p } condition: not a', "bad-loop"),
        (POLICY + 'http b for each p in ["/"] { GET p }', "bad-loop"),
        (page("a") + 'http b { GET "/" cleanup: true } condition: a and b', "bad-cleanup"),
        ('http b { GET "/" cleanup: true }', "no-steps"),
        ('http a { POST "/" body: "x" form: { "a": "b" } }', "conflicting-fields"),
        ('tls a { min_version: "1.3" max_version: tls12 }', "conflicting-fields"),
        ('tls a { match body == "" }', "not-available-here"),
        (page("a", 'match header_all("A") == ["a"]'), "type-mismatch"),
        (page("a", 'match body contains any(header_all("A"))'), "type-mismatch"),
        (page("a", 'match lower(any(header_all("A"))) == "a"'), "type-mismatch"),
        (page("a", 'match count(json_all(".a")) == 1'), "bad-argument"),
        (page("a", "read x"), "misplaced-item"),
        (POLICY + 'test "t" fires { findings: ["won"] }', "bad-test"),
        ("cvss_score: 10.1 " + page("a"), "bad-metadata"),
    ],
)
def test_what_has_no_meaning_is_an_error(items, code):
    analysis = analyse(rule_with(items))
    assert ({found.code for found in analysis.diagnostics}, analysis.rules) == ({code}, [])
