"""What the client refuses and rewrites, with the same right values on the evaluator and on each scanner."""

from functools import cache
from typing import NamedTuple

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.engines.loopback.wire import encoding_bodies
from policyql.evaluator import Answer, Scan, evaluate
from policyql.pipeline import analyse
from tests.evaluator.running import redirect, run
from tests.harness.scanners import SCANNERS, Trial

ANSWERED = "status > 0"


class Case(NamedTuple):
    answer: Answer
    condition: str = ANSWERED
    holds: bool = True
    request: str = 'GET "/"'
    # False for a verbatim step, and where xray's manual does not say what a PoC sees.
    on_xray: bool = True


def page(*lines, status=200, body=b"text", **more):
    fields = (line.partition(": ") for line in lines)
    return Answer(status, tuple((name, value.encode()) for name, _, value in fields), body, **more)


def refused(answer, **more):
    return Case(answer, holds=False, **more)


def verbatim(answer, condition=ANSWERED, holds=True):
    return Case(answer, condition, holds, 'GET "/" verbatim: true', on_xray=False)


def on_nuclei(answer, condition, **more):
    return Case(answer, condition, on_xray=False, **more)


UNPARSABLE = [
    b"/\t/far.test", b"/a?b\tc", b"https://far.test\\.near.test", b"https://near.test\\@far.test",
    b"/9%-less", b"/a#%", b"//far test", b"//far%2etest", b"//far.test:x", b"http://far.test:1:2",
    b"//a b@far.test", b"://far.test", b"1a:b", b"//[::1", b"//[10.0.0.1]", b"//x[::1]", b"//far.test|",
    b"//\xc3\xa4@far.test",
]  # fmt: skip
PARSABLE = [
    b"/\\far.test", b"\\\\far.test", b"///far.test", b"////far.test", b"//near.test@far.test",
    b"http:far.test", b"http:/far.test", b"javascript:a%b", b"/a?b=%", b"/a#\tb", b"/a b",
    b"//f\xc3\xa4r.test", b"//f%C3%A4r.test", b"//far.test:", b"//far.test:99999", b"app://far.test:1:2",
    b"//[::1]:8", b'//far"<>.test', b"a/b:c", b"*",
]  # fmt: skip
CHUNKED = "Transfer-Encoding: chunked"
CASES = {
    **{f"location {text}": refused(redirect(text)) for text in UNPARSABLE},
    **{f"location {text}": Case(redirect(text)) for text in PARSABLE},
    **{f"verbatim location {text}": verbatim(redirect(text)) for text in UNPARSABLE},
    **{f"location of a {status}": refused(redirect(b"/%", status)) for status in (301, 303, 307, 308)},
    **{f"location of a {status}": Case(redirect(b"/%", status)) for status in (200, 201, 300, 304)},
    "second location": Case(page("Location: /a", "Location: /%", status=302)),
    "location past the limit": refused(redirect(b"/%"), request='GET "/" redirects: true max_redirects: 1'),
    "odd host is another host": on_nuclei(
        redirect(b"//far.test:99999"), "status == 302", request='GET "/" redirects: same_host'
    ),
    "pragma": Case(page("Pragma: no-cache"), 'header("Cache-Control") == "no-cache"'),
    "pragma in capitals": Case(page("Pragma: No-Cache"), 'not has_header("Cache-Control")'),
    "pragma beside a policy": Case(
        page("Pragma: no-cache", "Cache-Control: private"),
        'header_values("Cache-Control") not contains "no-"',
    ),
    "verbatim pragma": verbatim(page("Pragma: no-cache"), 'not has_header("Cache-Control")'),
    "close hides upgrade": Case(page("Connection: Upgrade, Close"), 'headers not icontains "upgrade"'),
    "close stays": on_nuclei(page("Connection: a", "Connection: close"), 'header("Connection") == "close"'),
    "upgrade": Case(page("Connection: Upgrade", status=101), 'header("Connection") == "Upgrade"'),
    "keep-alive": Case(
        page("Connection: keep-alive", "Content-Length: 4"), 'header("Connection") == "keep-alive"'
    ),
    "verbatim close": verbatim(page("Connection: Upgrade, close"), 'header("Connection") contains "Upgrade"'),
    "control character": refused(page("X-A: a\x01")),
    "carriage return": refused(page("X-A: a\rb")),
    "verbatim control character": verbatim(page("X-A: a\x01\rb"), r'header("X-A") == "a\x01 b"'),
    "injected header": Case(page("X-A: a\r\nX-B: b"), 'header("X-A") == "a" and header("X-B") == "b"'),
    "injected with a line feed": Case(page("X-A: a\nX-B:b"), 'header("X-B") == "b"'),
    "verbatim injected header": verbatim(page("X-A: a\r\n X-B: b"), 'header("X-B") == "b"'),
    "injected body": Case(page("X-A: a\r\n\r\nb", "X-B: c"), r'body == "b\r\nX-B: c\r\n\r\ntext"'),
    "injected length": Case(page("X-A: a\r\nContent-Length: 1\r\n\r\nbc"), 'body == "b"'),
    "folded line": Case(page("X-A: a \r\n\t b"), 'header("X-A") == "a b"'),
    "line without a colon": refused(page("X-A: a\r\nb")),
    "malformed name": refused(page("X-A: a\r\n(b): c")),
    "name with a space": on_nuclei(page("X-A: a\r\nb c: d"), 'headers not contains "b c"'),
    "length that is no number": refused(page("Content-Length: +4")),
    "empty length": refused(page("Content-Length: ")),
    "lengths that differ": refused(page("Content-Length: 4", "Content-Length: 5")),
    "lengths that agree": Case(
        page("Content-Length: 4", "Content-Length: 4"), 'header_values("Content-Length") == "4"'
    ),
    "length with zeros": on_nuclei(page("Content-Length: 004"), 'header("Content-Length") == "4"'),
    "length of chunks": Case(page(CHUNKED, "Content-Length: 99"), 'not has_header("Content-Length")'),
    "length of a 304": on_nuclei(page("Content-Length: 4", status=304), 'not has_header("Content-Length")'),
    "length for HEAD": Case(page("Content-Length: 9"), 'header("Content-Length") == "9"', request='HEAD "/"'),
    "verbatim bad length": verbatim(page("Content-Length: x"), 'not has_header("Content-Length")'),
    "unknown coding": refused(page("Transfer-Encoding: identity")),
    "two codings": refused(page(CHUNKED, CHUNKED)),
    "chunked": on_nuclei(page("Transfer-Encoding: Chunked"), 'header("Transfer-Encoding") == "chunked"'),
    "verbatim chunked": verbatim(page(CHUNKED), 'body == "text" and not has_header("Transfer-Encoding")'),
    "trailer": on_nuclei(page(CHUNKED, "Trailer: x-b, x-a"), 'header("Trailer") == "X-A,X-B"'),
    "trailer without chunks": on_nuclei(page("Trailer: X-A"), 'not has_header("Trailer")'),
    "trailer that frames": refused(page(CHUNKED, "Trailer: content-length")),
    "interim status": refused(page(status=103)),
    "long status": refused(page(status=1000)),
    "verbatim interim status": verbatim(page(status=103), "status == 103"),
    "reset in the headers": refused(page("X-A: a", reset="in the headers")),
    "reset when complete": Case(page("Content-Length: 4", reset="after the body"), 'body == "text"'),
    "reset in the body": on_nuclei(page("Content-Length: 99", reset="after the body"), 'body == "text"'),
    "gzip": Case(page("Content-Encoding: gzip"), 'body == "text"'),
    **{
        f"{coding} of {size} bytes": on_nuclei(
            page(f"Content-Encoding: {coding}", body=b"a" * size), f"length(body) == {size}"
        )
        for coding in ("br", "zstd")
        for size in (0, 5, 140_000)
    },
}


@cache
def findings_on(engine):
    """By the name of the case. One scan runs them all."""
    scanner, trials, predicted = SCANNERS.get(engine), {}, {}
    with Loopback() as loopback:
        for name, case in CASES.items():
            if engine == "xray" and not case.on_xray:
                continue
            source = (
                f'rule a {{ name: "A" severity: info http a {{ {case.request} match {case.condition} }} }}'
            )
            analysis = analyse(source, targets=[engine] if scanner else [])
            [rule], endpoint = analysis.rules, loopback.open()

            def server(message, answer=case.answer):
                return answer

            outcome = evaluate(rule, server, Scan(endpoint.url()))
            predicted[name] = int(outcome.fired)
            for output in analysis.outputs:
                served = encoding_bodies(server)
                trials[name] = Trial(
                    rule, output.text, endpoint.url(), {}, served, outcome.requests, [endpoint]
                )
        if scanner is None:
            return predicted
        observations = scanner.run(list(trials.values()))
    return {name: each.error or each.findings for name, each in zip(trials, observations, strict=True)}


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        pytest.param(engine, name, marks=pytest.mark.xdist_group(f"receiving-{engine}"))
        for engine in ("evaluator", *SCANNERS)
        for name, case in CASES.items()
        if engine != "xray" or case.on_xray
    ],
)
def test_answer(engine, name):
    assert findings_on(engine)[name] == int(CASES[name].holds)


def test_a_refused_answer_is_false_under_not_and_says_why():
    outcome = run(
        'http a { GET "/" match status == 200 } condition: not a', {b"/": redirect(b"/\t/far.test")}
    )
    [attempt] = outcome.steps[0].attempts
    assert not outcome.fired
    assert attempt.exchanges[0].answer.status == 302
    assert attempt.unanswered.endswith("has a control character; only a verbatim step on nuclei can read it")


def test_the_cookies_of_a_refused_redirect_are_kept():
    answer = page("Location: /%", "Set-Cookie: id=1", status=302)
    outcome = run('http a { GET "/a" } http b { GET "/b" } condition: a or b', {b"/a": answer})
    assert dict(outcome.requests[1].headers)["Cookie"] == b"id=1"


def test_the_user_in_a_location_becomes_basic_authorization():
    answers = {
        b"/": redirect(b"//a%40:b@far.test/in"),
        b"/in": redirect(b"/on"),
        b"/on": redirect(b"//far.test/x"),
    }
    outcome = run('http a { GET "/" redirects: true }', answers)
    sent = [dict(request.headers).get("Authorization") for request in outcome.requests]
    assert sent == [None, b"Basic YUA6Yg==", b"Basic YUA6Yg==", None]
