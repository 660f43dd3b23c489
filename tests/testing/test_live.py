import gzip
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest

from policyql.engines.live.body import BODY_BYTES
from policyql.engines.live.server import LiveServer
from policyql.evaluator import Answer, Scan, evaluate
from policyql.evaluator.http.urls import parse_url
from tests.evaluator.running import redirect, rule_of


def live(items, url, seconds=30):
    with closing(LiveServer(parse_url(url), seconds)) as server:
        return evaluate(rule_of(items), server, Scan(url)), " ".join(server.notices)


@contextmanager
def raw_server(opening, drip=b""):
    """Sends `opening` to one client, and then `drip` again and again until it leaves."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(opening)
            while drip:
                connection.sendall(drip)
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("fields", "target"),
    [('"//a/../%2e/./b c"', b"//a/../%2e/./b%20c"), (r'"/a b%zz#\xff" verbatim: true', b"/a b%zz#\xff")],
)
def test_the_request_goes_out_as_written(loopback, scheme, fields, target):
    endpoint = loopback.open().play(lambda _: Answer(body=b"ok"))
    items = rf'http a {{ PROPFIND {fields} header "X": "\u{{4e2d}}" body: "\x00\n" match body == "ok" }}'
    assert live(items, endpoint.url(scheme=scheme))[0].fired
    [request] = endpoint.received
    assert (request.method, request.target, request.body) == ("PROPFIND", target, b"\0\n")
    assert ("X", "中".encode()) in request.headers


@pytest.mark.parametrize("tls", [False, True])
def test_tcp(loopback, tls):
    endpoint = loopback.open().play(lambda message: Answer(body=message.data.upper()), protocol="tcp")
    items = f'tcp a {{ port: 1 tls: {str(tls).lower()} send: "ping" match body == "PING" }}'
    assert live(items, endpoint.url())[0].fired
    assert endpoint.received[0].tls is tls


@pytest.mark.parametrize("tls", [False, True])
def test_a_dialogue_keeps_one_connection_and_ends_with_its_last_read(loopback, tls):
    endpoint = loopback.open().play(
        lambda message: Answer(body=b"%d%b;" % (message.turn, message.data)), protocol="dialogue"
    )
    steps = (
        f"tcp {name} {{ port: 1 tls: {str(tls).lower()} read {name}_hello send: {name}_hello"
        f' send: "x" read {name}_reply match body == "1;21;x;" }}'
        for name in ("one", "two")
    )
    assert live(" ".join(steps), endpoint.url())[0].fired
    assert [(each.turn, each.data, each.tls) for each in endpoint.received[:4]] == [
        (1, b"", tls),
        (2, b"1;x", tls),
    ] * 2


def test_a_message_is_what_has_arrived_when_its_first_bytes_do():
    with raw_server(b"", b"x") as url:
        outcome, notices = live('tcp a { port: 1 send: "go" read first timeout: 60s } report first', url, 5)
    assert outcome.reported["first"].startswith(b"x") and notices == ""


def test_a_send_after_the_last_read_is_read_to_its_end():
    with raw_server(b"", b"x") as url:
        items = 'tcp a { port: 1 send: "go" read first send: "on" timeout: 1s match body != first }'
        assert live(items, url)[0].fired


def test_a_read_that_gets_nothing_leaves_the_step_unanswered():
    items = (
        'tcp a { port: 1 send: "go" read first read second timeout: 1s match second == "z" } condition: not a'
    )
    with raw_server(b"only this") as closing_url, raw_server(b"") as mute_url:
        assert not live(items, closing_url)[0].fired
        assert not live(items.replace('send: "go"', ""), mute_url)[0].fired


def test_only_the_named_host_is_contacted(loopback, monkeypatch):
    other = loopback.open().play(lambda _: Answer())
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url())
    hops = {b"/": redirect(b"/next"), b"/next": redirect(other.url("/").encode())}
    endpoint = loopback.open().play(lambda message: hops[message.target])
    outcome, notices = live('http a { GET "/" redirects: true }', endpoint.url())
    assert (outcome.fired, len(endpoint.received), other.received) == (False, 2, [])
    assert "was not followed" in notices


def test_a_compressed_body_is_capped_after_decompression(loopback):
    answer = Answer(headers=(("Content-Encoding", b"gzip"),), body=gzip.compress(bytes(3 * BODY_BYTES), 1))
    endpoint = loopback.open().play(lambda _: answer)
    outcome, notices = live(f'http a {{ GET "/" match length(body) == {BODY_BYTES} }}', endpoint.url())
    assert outcome.fired and "was cut" in notices


@pytest.mark.parametrize("opening", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_dripping_server_is_cut_off(opening):
    with raw_server(opening, b"x") as url:
        outcome, notices = live('http a { GET "/" timeout: 1s }', url)
    assert not outcome.fired and "timeout" in notices


def test_the_whole_run_has_a_time_limit():
    with raw_server(b"", b"x") as url:
        outcome, notices = live(
            'tcp a { port: 1 send: "x" timeout: 60s } http b { GET "/" wait: 60s }', url, 0.3
        )
    assert not outcome.fired and "cut short" in notices


def test_a_body_that_ends_early_is_still_judged():
    with raw_server(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nabc") as url:
        assert live('http a { GET "/" match body == "abc" }', url)[0].fired


def test_a_failure_is_named_without_quoting_the_server(loopback):
    items = 'http a { GET "/" match status == 1 + 199 } condition: not a'
    outcome, notices = live(items, loopback.refusing().url())
    assert (outcome.fired, notices) == (False, "a request failed: connection refused")
    with raw_server(b"\x1b[2Jhello\r\n") as url:
        assert live(items, url)[1] == "a request failed: the answer is not valid HTTP"


@pytest.mark.parametrize(
    "opening",
    [
        b"HTTP/1.1 103 Early Hints\r\nX-Last: early\r\n\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n",
        b"HTTP/1.1 200 OK\r\n" + b"Set-Cookie: a=b\r\n" * 150,
        b"HTTP/1.1 200 OK\r\nLink: " + b"a" * 70_000 + b"\r\n",
        b"HTTP/1.1 200 OK\r\nOdd Name: a\r\n",
        b"HTTP/1.1 200\nA: b\n",
    ],
    ids=["interim", "many", "long", "odd-name", "bare-lf"],
)
def test_a_head_is_read_as_scanners_read_it(opening):
    rest = b"X-Last: one\r\n two\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
    items = 'http a { GET "/" match status == 200 and header("X-Last") == "one two" and body == "abc" }'
    with raw_server(opening + rest) as url:
        assert live(items, url)[0].fired


def test_an_endless_head_is_refused():
    with raw_server(b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 200_000) as url:
        assert "not valid HTTP" in live('http a { GET "/" }', url)[1]
