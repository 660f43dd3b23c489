"""`try` on a folder, with extra headers, and through a proxy."""

import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.evaluator import Answer, HttpMessage
from policyql.evaluator.messages import first_header, header_values
from tests.support import rule_with, run_cli

TOKEN = "Zq81LmVx02kkP"
RULES = {
    "open": 'http a { GET "/open" match body contains "acme" capture text = body } report text',
    "shut": 'http a { GET "/shut" match body contains "acme" }',
    "writes": 'intrusive: true http a { DELETE "/x" }',
    "asks": 'input user http a { GET "/u/\\(user)" match status == 200 }',
}


def answer(message):
    if not isinstance(message, HttpMessage):
        return Answer(body=b"220 acme")
    if message.target.endswith(b"/echo"):
        return Answer(body=b"acme saw " + first_header(message.headers, "Authorization"))
    if message.target.endswith(b"/login"):
        return Answer(headers=(("Set-Cookie", b"step=1"),))
    return Answer(body=b"acme 1") if message.target.endswith(b"/open") else Answer(404)


@pytest.fixture
def endpoint():
    with Loopback() as loopback:
        yield loopback.open().play(answer)


@pytest.fixture
def folder(tmp_path):
    for name, items in RULES.items():
        (tmp_path / f"{name}.pql").write_text(rule_with(items).replace("sample", name, 1))
    (tmp_path / "lib.pql").write_text("let unused = 1\n")
    return str(tmp_path)


def outcomes(ran):
    return {each["rule"]: each["outcome"] for each in json.loads(ran.stdout)["results"]}


def test_a_folder_shows_what_fired_and_says_what_it_skipped(folder, endpoint):
    ran = run_cli("try", folder, endpoint.url("/app"))
    assert (ran.exit_code, ran.stdout) == (0, "open: fired\n  text: acme 1\n")
    assert "writes: skipped: the rule is intrusive" in ran.stderr
    assert "asks: skipped: the rule needs --input user=VALUE" in ran.stderr
    assert ran.stderr.endswith("4 rules: 1 fired, 1 silent, 2 skipped\n")
    assert sorted(message.target for message in endpoint.received) == [b"/app/open", b"/app/shut"]


def test_an_input_goes_to_the_rules_that_have_it(folder, endpoint):
    ran = run_cli("try", folder, endpoint.url(), "--input", "user=ann", "--format", "json")
    assert outcomes(ran) == {"asks": "silent", "open": "fired", "shut": "silent", "writes": "skipped"}
    assert "no rule has an input `x`" in run_cli("try", folder, endpoint.url(), "--input", "x=1").stderr


def test_a_server_that_is_down_is_not_called_silent(folder):
    with Loopback() as loopback:
        ran = run_cli("try", folder, loopback.refusing().url())
    assert "open and 1 more: a request failed: connection refused" in ran.stderr
    assert "0 fired, 2 unanswered" in ran.stderr


def test_a_bad_file_fails_the_run_and_does_not_stop_it(folder, endpoint, tmp_path):
    (tmp_path / "bad.pql").write_text("rule bad {")
    ran = run_cli("try", folder, endpoint.url(), "--format", "json")
    assert (ran.exit_code, outcomes(ran)["open"]) == (1, "fired")


def test_one_rule_of_a_folder_is_traced_and_recorded(folder, endpoint):
    assert "> GET /open" in run_cli("try", folder, endpoint.url(), "--rule", "open").stdout
    assert "fires" in run_cli("try", folder, endpoint.url(), "--rule", "open", "--record").stdout
    assert run_cli("try", folder, endpoint.url(), "--record").exit_code == 2
    assert "no rules with the id" in run_cli("try", folder, endpoint.url(), "--rule", "x").stderr


def attempt(items, url, *options):
    return run_cli("try", "-", url, *options, input=rule_with(items))


def test_headers_replace_the_rule_s_and_cookies_add_up(endpoint):
    steps = 'http a { GET "/login" } http b { GET "/open" header "X-Team": "rule" }'
    attempt(steps, endpoint.url(), "-H", "x-team: user", "-H", "Cookie: sid=7")
    sent = endpoint.received[-1].headers
    assert (header_values(sent, "X-Team"), header_values(sent, "Cookie")) == ([b"user"], [b"sid=7; step=1"])


@pytest.mark.parametrize("options", [(), ("--record",), ("--record-whole",), ("--format", "json")])
def test_a_header_s_secret_is_not_shown_when_the_server_repeats_it(endpoint, options):
    steps = 'http a { GET "/echo" match body contains "acme saw Bearer" capture text = body } report text'
    ran = attempt(steps, endpoint.url(), "-H", f"Authorization: Bearer {TOKEN}", *options)
    assert ran.exit_code == 0 and "fired" in ran.output and TOKEN not in ran.output


@pytest.mark.parametrize("line", [TOKEN, f"A b: {TOKEN}", f"A: {TOKEN}\r\nB: 1"])
def test_a_malformed_header_is_refused_and_not_quoted(endpoint, line):
    ran = attempt(RULES["open"], endpoint.url(), "-H", line)
    assert ran.exit_code == 2 and TOKEN not in ran.output and not endpoint.received


@contextmanager
def tunnelling_proxy(port, verdict=b"200 OK"):
    """Gives its address and the heads that it got. Every tunnel leads to `port` of loopback."""
    heads = []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(self.request.recv(65536))
            self.request.sendall(b"HTTP/1.1 %b\r\n\r\n" % verdict)
            if verdict.startswith(b"200"):
                with socket.create_connection(("127.0.0.1", port)) as target:
                    threading.Thread(target=pump, args=(self.request, target), daemon=True).start()
                    pump(target, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", heads
        server.shutdown()


def test_plain_http_is_handed_to_the_proxy(endpoint):
    with Loopback() as loopback:
        target = loopback.open().play(answer)
        ran = attempt(RULES["open"], target.url(), "--proxy", f"http://ann:p%40ss@127.0.0.1:{endpoint.port}")
    [sent] = endpoint.received
    assert "sample: fired" in ran.stdout and not target.received
    assert sent.target == target.url("/open").encode()
    assert first_header(sent.headers, "Proxy-Authorization") == b"Basic YW5uOnBAc3M="


@pytest.mark.parametrize(
    "protocol, scheme, items",
    [("http", "https", RULES["open"]), ("tcp", "tcp", 'tcp a { match body == "220 acme" }')],
)
def test_everything_else_is_tunnelled(endpoint, protocol, scheme, items):
    endpoint.play(answer, protocol=protocol)
    with tunnelling_proxy(endpoint.port) as (proxy, heads):
        ran = attempt(items, endpoint.url(scheme=scheme), "--proxy", proxy)
    assert "sample: fired" in ran.stdout
    assert [head.split(b"\r\n")[0] for head in heads] == [b"CONNECT 127.0.0.1:%d HTTP/1.1" % endpoint.port]


@pytest.mark.parametrize("items", [RULES["open"], "tcp a { }", "tls a { }"])
def test_a_proxy_that_refuses_is_never_gone_around(endpoint, items):
    with tunnelling_proxy(endpoint.port, b"403 No") as (proxy, _):
        ran = attempt(items, endpoint.url(scheme="https"), "--proxy", proxy)
    assert "the proxy refused the connection with status 403" in ran.stderr and not endpoint.received


def test_a_proxy_s_own_answer_is_not_judged(endpoint):
    endpoint.play(lambda _: Answer(407))
    ran = attempt('http a { GET "/" }', endpoint.url(), "--proxy", endpoint.url())
    assert "sample: silent" in ran.stdout and "the proxy asks for a login" in ran.stderr


def test_only_http_proxies_are_taken(endpoint):
    ran = attempt(RULES["open"], endpoint.url(), "--proxy", f"socks5://127.0.0.1:{endpoint.port}")
    assert ran.exit_code == 2 and not endpoint.received
