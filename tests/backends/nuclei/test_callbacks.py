"""Callbacks, on the real scanner and a real interactsh server."""

import pytest

from tests.backends.nuclei.support import moved, reply
from tests.harness.cases import Case, assert_verdict, run_cases

BOTH = ("dns", "http")
CALLS = reply('{"v": "1"}', callbacks=BOTH)
SEND = 'GET "/?u=\\(callback_url)"'


def step(lines, server, fires=True, after=""):
    return Case(f"http page {{ {SEND} {lines} }} {after}", server, fires)


def redirecting(last):
    return lambda message: last if message.target == b"/end" else moved("/end")._replace(callbacks=BOTH)


def dropping(message):
    return None if message.target == b"/drop" else CALLS


CASES = {
    "any": step("match called_back()", CALLS),
    "none": step("match called_back()", reply(), False),
    "other-protocol": step('match called_back("http")', reply(callbacks=("dns",)), False),
    "forged-by-header": step('match called_back("dns")', reply("", "Interactsh-Protocol: dns"), False),
    "in-band-and-callback": step("match status == 200 or called_back()", CALLS),
    "in-band-alone": step("match status == 200 or called_back()", reply()),
    "callback-alone": step("match status == 500 or called_back()", CALLS),
    "captures": step(
        'capture v = json(".v") capture w = extract(body, `v`) match called_back("http")',
        CALLS,
        after="report v, w",
    ),
    "redirect": step(
        'redirects: true match called_back("http") and body == "end"', redirecting(reply("end"))
    ),
    "redirect-hop": step(
        "redirects: true match called_back() and status == 302", redirecting(reply()), False
    ),
    "same-host-twice": step(
        'header "X": callback_host match called_back() and body == callback_host',
        lambda message: reply(dict(message.headers)["X"], callbacks=BOTH),
    ),
    "earlier-step": Case(f'http a {{ {SEND} }} http b {{ {SEND} match called_back("http") }}', CALLS),
    # nuclei polls every five seconds, so this callback is known before the last response is judged.
    "early-callback": Case(
        f"http a {{ {SEND} }} http b {{ {SEND} wait: 6s "
        'capture v = json(".v") match called_back() } report v',
        CALLS,
    ),
    "after-a-failed-request": Case(
        f'http a {{ GET "/drop" }} http b {{ {SEND} capture v = json(".v") match called_back("http") }} '
        "condition: a or b report v",
        dropping,
    ),
    "before-a-failed-clean-up": Case(
        f'http a {{ {SEND} match called_back() }} http undo {{ GET "/drop" cleanup: true }}', dropping
    ),
    "own-request-fails": Case(
        f'http a {{ GET "/" match status == 500 }} http b {{ {SEND} match called_back() }} condition: a or b',
        lambda message: CALLS._replace(reset="in the headers") if b"?" in message.target else reply(),
        False,
    ),
    "unmet-after-a-failed-request": Case(
        f'http a {{ GET "/drop" }} http b {{ {SEND} match called_back() and status == 500 }} '
        "condition: a or b",
        dropping,
        False,
    ),
    "earlier-step-silent": Case(
        f"http a {{ {SEND} }} http b {{ {SEND} match called_back() }}", reply(), False
    ),
    "only-the-first-step-sends": Case(
        f'http a {{ {SEND} }} http b {{ GET "/later" match called_back("http") }}', CALLS
    ),
    "verbatim-reads-the-host": Case(
        'http a { POST "/" body: callback_host capture sent = body }'
        ' http b { GET "/" verbatim: true match sent == callback_host and called_back() }',
        lambda message: reply(message.body, callbacks=BOTH),
    ),
    "rows-and-redirect": Case(
        'http a for u in [callback_host, callback_url] { GET "/?u=\\(u)" match u != callback_host }'
        ' http b { GET "/b" redirects: true match called_back("http") and body == "end" }',
        redirecting(reply("end")),
    ),
    "large-let": Case(
        "let link = callback_url + " + " + ".join(['"/" + md5(target_host)'] * 20) + " http a {"
        ' POST "/" body: link match body == link } http b { GET "/" match called_back() }',
        lambda message: reply(message.body, callbacks=BOTH),
    ),
    "encoded": Case('http page { POST "/" body: base64("x \\(callback_host)") match called_back() }', CALLS),
    "tcp": Case(
        'tcp t { send: "\\xff\\(callback_host)" match called_back("http") and body contains "v" }', CALLS
    ),
    "tcp-silent": Case("tcp t { send: callback_host match called_back() }", reply("v"), False),
}


@pytest.fixture(scope="module")
def runs():
    return run_cases(CASES, "nuclei")


@pytest.mark.parametrize("name", CASES)
def test_there_is_one_finding_or_none(runs, name):
    assert_verdict(runs[name], CASES[name].fires)


def test_captures_are_reported_with_a_callback(runs):
    assert list(runs["captures"].actual.reported.items()) == [("v", "1"), ("w", "v")]


def test_every_step_sends_the_same_host(runs):
    first, second = runs["earlier-step"].actual.requests
    assert first.target == second.target
