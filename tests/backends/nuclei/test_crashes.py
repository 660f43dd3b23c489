"""Text that crashes nuclei's parser of placeholders is spelt in another way, or else refused."""

import pytest

from policyql.engines.nuclei.process import NucleiCrashError
from tests.backends.nuclei.support import codes, compiled, reply, scan_server


def scan(text, body="ok", protocol="http"):
    return scan_server([text], lambda _: reply(body), protocol=protocol)


@pytest.mark.parametrize(
    "items",
    [
        r'http a { POST "/" body: `{{a\}}` }',
        r'http a { POST "/" body: `x %7B%7Ba \\\%7D%7D` verbatim: true }',
        r"http a { GET `/?q={{a\}}` }",
        r"http a { GET `/{{a\}}` verbatim: true }",
        r'http a { GET "/" header "X-A": "{{" + target_hostname + `\}}` }',
        r'http a for end in ["}}", `\}}`] { POST "/" body: "{{a" + end }',
        r'let tail = target_host + `{{a\}}` http a { GET "/" } http b { POST "/" body: tail cleanup: true }',
    ],
)
def test_a_request_that_would_crash_nuclei_is_refused(items):
    assert "nuclei-unsupported" in codes(items)


def test_nuclei_does_crash_on_it():
    _, text = compiled('http a { POST "/" body: "{{a-}}" }')
    with pytest.raises(NucleiCrashError):
        scan(text.replace("a-}}", 'a{{hex_decode("5c")}}}}'))


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        (r'POST "/" body: target_hostname + `\}}`', rb"127.0.0.1\}}"),
        (r'POST "/" body: target_hostname + `\}}` verbatim: true', rb"127.0.0.1\}}"),
        (r'POST "/" body: `{{a\\}} {{1\}} {{a}\}}`', rb"{{a\\}} {{1\}} {{a}\}}"),
        (r"POST `/{{a\}}` body: base64(`{{a\}}`)", b"e3thXH19"),
    ],
)
def test_similar_text_is_sent(lines, sent):
    found, [request] = scan(compiled(f"http a {{ {lines} }}")[1])
    assert (len(found), request.body) == (1, sent)


def test_it_can_be_sent_over_tcp_and_shown_as_meta():
    rule = r"""let tail = target_hostname + `\}}`
        tcp a { send: tail match body contains "ok" } report meta(tail)"""
    [found], [request] = scan(compiled(rule)[1], protocol="tcp")
    assert request.data == found["meta"]["tail"].encode() == rb"127.0.0.1\}}"


ECHO = 'http a { GET "/" capture token = body } http b for n in ["1", "2"] { POST "/" + n body: token }'


def test_such_a_value_from_the_server_ends_the_flow_or_with_payloads_the_scan():
    found, received = scan(compiled(ECHO)[1], r"{{a\}}")
    assert (found, len(received)) == ([], 1)
    with pytest.raises(NucleiCrashError):
        scan(compiled(f"{ECHO} report meta(n)")[1], r"{{a\}}")
