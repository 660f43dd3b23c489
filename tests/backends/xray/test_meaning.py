"""Compiled rules do on the runner what the evaluator says, under each reading of xray's manual."""

import time

import pytest

from policyql.evaluator import Answer, Scan, evaluate
from policyql.evaluator.messages import first_header
from policyql.functions.codecs import favicon_hash
from policyql.functions.patterns import valid_text
from tests.backends.xray.compiling import compiled
from tests.backends.xray.traps import CONDITIONS, EVERY_BYTE, FUNCTIONS, PATHS
from tests.engines.xray import READINGS, Job, input_pins

# With `errors_propagate`, CEL goes on after an unanswered step, so only the verdict stays the same.
OTHER_READINGS = tuple(reading for reading in READINGS if reading != "errors_propagate")


@pytest.fixture
def verdicts(xray, loopback):
    """Gives the verdict on each server, once the evaluator and every reading of the runner have agreed."""

    def observed(findings, reported, requests):
        texts = {name: as_text(value) for name, value in reported.items()}
        return (
            findings,
            texts,
            [(m.method, m.target, m.body, first_header(m.headers, "X-Sent")) for m in requests],
        )

    def as_text(value):
        return valid_text(value) if isinstance(value, bytes) else str(value).lower()

    def run(items, *servers, base="/", **inputs):
        rule, poc, _ = compiled(items)
        pins, fired = input_pins(rule, poc, inputs), []
        for server in map(as_server, servers):
            endpoint = loopback.open()
            outcome = evaluate(rule, server, Scan(endpoint.url(base), inputs))
            for readings in ((), OTHER_READINGS, ("errors_propagate",)):
                endpoint.play(server, call_back=xray.call_back)
                [result] = xray.run([Job(poc, endpoint.url(base), pins=pins, readings=readings)])
                assert (result.error, result.findings) == ("", outcome.fired), poc
                if "errors_propagate" not in readings:
                    assert result.faults == [], poc
                    got = observed(result.findings, result.reported, endpoint.received)
                    assert got == observed(outcome.fired, outcome.reported, outcome.requests), poc
            fired.append(outcome.fired)
        return fired

    return run


def as_server(server):
    """A body or an `Answer` for every path, or one for each; None drops the connection."""

    def answer(message):
        found = server.get(message.target.decode(), Answer(404)) if isinstance(server, dict) else server
        found = found.encode() if isinstance(found, str) else found
        return Answer(body=found) if isinstance(found, bytes) else found

    return answer


@pytest.mark.parametrize(("condition", "fires", "silent"), CONDITIONS)
def test_conditions(verdicts, condition, fires, silent):
    assert verdicts(f'http page {{ GET "/" match {condition} }}', fires, silent) == [True, False]


@pytest.mark.parametrize("value", FUNCTIONS)
def test_functions_take_every_byte(verdicts, value):
    items = f'http a {{ GET "/" capture x = body }} http b {{ POST "/b" body: {value} }}'
    assert verdicts(items, EVERY_BYTE + b"\r\n", "a" * 58, base="/a%20b/") == [True, True]


@pytest.mark.parametrize(("path", "value"), PATHS)
def test_values_in_paths_are_encoded(verdicts, path, value):
    assert verdicts(f'input x = "" http a {{ GET {path} }}', "", base="/app/", x=value) == [True]


@pytest.mark.parametrize("size", [0, 1, 54, 55, 56, 57, 58, 111, 112, 114, 115])
def test_the_favicon_hash_differs_only_at_the_published_lengths(xray, loopback, size):
    _, poc, warnings = compiled('http a { GET "/" capture hash = favicon_hash(body) } report hash')
    [result] = xray.run([Job(poc, loopback.open().play(as_server(b"i" * size)).url())])
    differs = int(result.reported["hash"]) != favicon_hash(b"i" * size)
    assert (differs, warnings) == (size > 0 and size % 57 in (0, 55, 56), {"xray-favicon-hash"})


def test_same_host_follows_to_another_host_as_the_warning_says(xray, loopback):
    rule, poc, warnings = compiled(
        'http a { GET "/" redirects: same_host max_redirects: 5 match body contains "elsewhere" }'
    )
    other = loopback.open().play(as_server("elsewhere"))
    server = as_server(Answer(302, (("Location", other.url("/").encode()),)))
    first = loopback.open().play(server)
    [result] = xray.run([Job(poc, first.url())])
    assert len(evaluate(rule, server, Scan(first.url())).requests) == 1
    assert (result.findings, len(other.received), warnings) == (1, 1, {"xray-redirect-host"})


def test_a_pause_comes_before_its_request_whichever_branch_matched(xray, loopback):
    _, poc, _ = compiled("""
        http a for p in ["/1", "/2"] { GET p match body == "x" }
        http b { GET "/3" wait: 1s }
    """)
    arrivals = []

    def server(message):
        arrivals.append(time.monotonic())
        return Answer(body=b"x" if message.target == b"/2" else b"")

    [result] = xray.run([Job(poc, loopback.open().play(server).url())])
    assert (result.findings, len(arrivals)) == (1, 3)
    assert arrivals[2] - arrivals[1] >= 1


def test_braces_stay_text(verdicts):
    items = r"""
        input name = "{{braces}}"
        description: "{{body}}"
        http a { POST "/?{{name}}" header "X-Sent": "{{{\(name)}}}"
                 body: "{{name}}\xff{{\(md5(name)){" + "{x}}" }
    """
    assert verdicts(items, "") == [True]


def test_reserved_words_can_be_names(verdicts):
    items = r"""
        input var = "1"
        input a_b = "2"
        http a { GET "/" capture response = body capture r0 = status
                 capture null = md5(body) capture a__b = body }
        http b { GET "/\(var)\(a_b)\(r0)\(null)" match response == a__b }
        report response, r0
    """
    assert verdicts(items, "x") == [True]


def test_an_unanswered_step_is_false_either_way(verdicts):
    items = r'http a for p in ["/1", "/2"] { GET p match body == "x" } condition: not a'
    assert verdicts(items, "y", {"/2": "x"}, {"/1": None}, {"/2": None}) == [True, False, False, False]


def test_only_a_step_that_matched_is_reported(verdicts):
    items = """
        http a { GET "/a" capture seen = body capture code = status
                 capture big = status > 1 match status == 200 }
        http b { GET "/b" match status == 200 }
        condition: a or b
        report seen, code, big
    """
    assert verdicts(items, "x", {"/a": Answer(500, body=b"x"), "/b": ""}) == [True, True]


def test_a_value_from_shared_captures_follows_the_branch_taken(verdicts):
    items = r"""
        http a { GET "/a" capture x = body match status == 200 }
        http b { GET "/b" capture y = extract(body, `\w+`) match status == 200 }
        http c { GET "/c" capture y = body match status == 200 }
        http d { GET "/d" capture x = extract(body, `\w+`) match status == 200 }
        http e { POST "/e" body: md5(x + y) }
        condition: ((a and b) or (c and d)) and e
        report x, y
    """
    servers = (
        {"/a": "1", "/b": "2"},
        {"/a": "1", "/b": Answer(500, body=b"2"), "/c": "3", "/d": "4"},
        {"/a": "1"},
    )
    assert verdicts(items, *servers) == [True, True, False]


def test_a_header_with_a_line_break_is_not_sent(verdicts):
    items = 'http a { GET "/" capture x = body } http b { GET "/b" header "X-Sent": x }'
    assert verdicts(items, b" a\xff\t", "a\r\nX-Other: b") == [True, False]


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        ('header "User-Agent": ""', ("User-Agent", b"")),
        ('header "User-Agent": x', ("User-Agent", b"")),
        ('header "Content-Length": "2" body: "é"', ("Content-Length", b"2")),
    ],
)
def test_headers_that_go_treats_specially(xray, loopback, lines, sent):
    endpoint = loopback.open().play(as_server(""))
    xray.run([Job(compiled(f'input x = "" http a {{ POST "/" {lines} }}')[1], endpoint.url())])
    assert sent in endpoint.received[0].headers


def test_an_input_without_a_default_holds_everything_back(verdicts):
    items = 'input api_key http a { GET "/" header "X-Sent": api_key }'
    assert verdicts(items, "") + verdicts(items, "", api_key=b"k") == [False, True]


def test_a_binary_body_may_outgrow_one_expression(verdicts):
    assert verdicts('http a { POST "/" body: "' + r"\xff" * 30_000 + '" }', "") == [True]


def test_a_guarded_random_value_is_drawn_once(xray, loopback):
    _, poc, _ = compiled(r'let n = int(random_string(1, "7x")) http a { GET "/\(n)" }')
    results = xray.run([Job(poc, loopback.refusing().url(), seed) for seed in range(40)])
    assert {(result.variables.get("n"), *result.faults) for result in results} == {(b"0",), (b"7",)}


def test_a_callback_counts_only_for_its_own_scan(xray, loopback):
    _, poc, _ = compiled(r'http a { GET "/?u=\(base64(callback_url))" match called_back("dns") }')
    answers = Answer(callbacks=("dns",)), Answer()
    endpoints = [loopback.open().play(as_server(answer), call_back=xray.call_back) for answer in answers]
    assert [result.findings for result in xray.run([Job(poc, each.url()) for each in endpoints])] == [1, 0]


def test_a_timeout_need_not_be_whole_seconds(verdicts):
    assert verdicts('http a { GET "/" timeout: 100ms }', Answer(delay=200)) == [False]
