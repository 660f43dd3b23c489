"""Odd target URLs, and peers that hang up or hold back, on the real scanner."""

import socket
import struct
import threading
from contextlib import contextmanager, suppress

import pytest

from policyql.engines.loopback.server import HOST, Loopback
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.engines.nuclei.process import run_offline
from policyql.evaluator import Answer
from tests.backends.nuclei.support import codes, compiled, reply
from tests.engines.programs import engine

MODES = {"path": "", "raw": "timeout: 30s", "verbatim": "verbatim: true"}
# What `GET "/x?b=2"` is sent as. docs/nuclei.md publishes every row that is not `/app/x?b=2`.
SENT = {
    ("/app/#/login", "path"): "/app",
    ("/app/#/login", "raw"): "/app/x?b=2",
    ("/app#/", "raw"): "/app/x?b=2",
    ("/app/#/login", "verbatim"): "/app/x?b=2#/login",
    ("/app/?a=1", "path"): "/app/x?a=1&b=2",
    ("/app/?a=1", "raw"): "/app/x?a=1&a=1&b=2",
    ("/app/?a=1", "verbatim"): "/app/x?a=1&b=2",
}


def test_a_fragment_or_query_in_the_target():
    with Loopback() as loopback:
        endpoints = {row: loopback.open().play(lambda message: reply()) for row in SENT}
        jobs = [
            Job(compiled(f'http a {{ GET "/x?b=2" {MODES[mode]} }}')[1], endpoint.url(base))
            for (base, mode), endpoint in endpoints.items()
        ]
        run_nuclei(engine("nuclei"), jobs)
    assert {row: endpoint.received[0].target.decode() for row, endpoint in endpoints.items()} == SENT


@pytest.mark.parametrize("mode", ["cookies: false", 'verbatim: true header "Connection": "close"'])
def test_an_answer_with_no_body_from_a_server_that_would_keep_the_connection(mode):
    kept = (("Connection", b"keep-alive"),)
    answers = [
        ("HEAD", Answer(200, (*kept, ("Content-Length", b"50")))),
        ("HEAD", Answer(200, (*kept, ("Transfer-Encoding", b"chunked")))),
        ("HEAD", Answer(200, kept)),
        ("GET", Answer(204, kept)),
        ("GET", Answer(304, (*kept, ("Content-Length", b"50")))),
    ]
    with Loopback() as loopback:
        jobs = [
            Job(
                compiled(f'http a {{ {method} "/" {mode} match status == {answer.status} }}')[1],
                loopback.open().play(lambda _, answer=answer: answer).url(""),
            )
            for method, answer in answers
        ]
        results = run_nuclei(engine("nuclei"), jobs)
    assert [len(each.findings) for each in results] == [1] * len(answers)


@contextmanager
def greeting_then_reset(greeting):
    """The address of a peer that waits for the client's bytes, greets, and resets with them unread."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(1, socket.MSG_PEEK)
            connection.sendall(greeting)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"{HOST}:{listener.getsockname()[1]}"


@pytest.mark.parametrize(("greeting", "found"), [(b"220 Ferry 4.1\r\n", ["release=4.1"]), (b"220 x\r\n", [])])
def test_a_greeting_outlives_a_reset(greeting, found):
    _, text = compiled(
        r'tcp a { send: "HELP\r\n" match body contains "Ferry"'
        r" capture release = extract(body, `Ferry (\S+)`) } report release"
    )
    with greeting_then_reset(greeting) as address:
        [result] = run_nuclei(engine("nuclei"), [Job(text, address)])
    assert (result.error, len(result.findings), result.extracted) == (None, len(found), found)


def test_a_timeout_is_kept_however_busy_the_machine():
    """Only the template can end the wait: the answer comes long before nuclei's own limit."""
    _, text = compiled('http page { GET "/" timeout: 200ms }')
    with Loopback() as loopback:
        target = loopback.open().play(lambda message: reply(delay=60_000)).url()
        arguments = ["-t", "rule.yaml", "-timeout", "120"]
        findings, log = run_offline(engine("nuclei"), {"rule.yaml": text}, [target], arguments)
    assert "Templates loaded for current scan: 1" in log
    assert findings == []


@pytest.mark.parametrize(
    ("tags", "count"), [('"dos", "cve", "fuzz"', 2), ('"txt-service"', 1), ('"fuzzing", "localhost"', 0)]
)
def test_tags_that_the_stock_ignore_file_leaves_out(tags, count):
    assert codes(f'tags: [{tags}] http page {{ GET "/" }}') == ["nuclei-ignored-tag"] * count
