import socket
import ssl
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from policyql.engines.loopback.programs import free_ports
from policyql.engines.loopback.server import HOST, Loopback
from policyql.evaluator import Answer, HttpMessage, TcpMessage

GET = b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n"


def talk(endpoint, *pieces, tls=False):
    connection = socket.create_connection((HOST, endpoint.port), timeout=10)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = context.wrap_socket(connection)
    with connection:
        for piece in pieces:
            connection.sendall(piece)
            time.sleep(0.02)
        return b"".join(iter(lambda: connection.recv(65536), b""))


def exchange(answer, *pieces, tls=False, **options):
    with Loopback() as loopback:
        endpoint = loopback.open().play(lambda message: answer, **options)
        heard = talk(endpoint, *pieces, tls=tls)
    return endpoint, heard


def test_no_byte_changes_in_either_direction():
    answer = Answer(403, (("x-A", b"1"), ("x-A", b"\xff")), b"\x00\r\n")
    head = b"PROP-FIND //a b/../%zz\xff#f HTTP/1.1\r\nk: 1\r\nK: \xfe\r\nContent-Length: 3\r\n\r\n"
    endpoint, heard = exchange(answer, head[:9], head[9:], b"\xff", b"\n\x00")
    headers = (("k", b"1"), ("K", b"\xfe"), ("Content-Length", b"3"))
    assert endpoint.received == [
        HttpMessage("PROP-FIND", b"//a b/../%zz\xff#f", headers, b"\xff\n\x00", endpoint.url())
    ]
    assert heard == b"HTTP/1.1 403 Forbidden\r\nx-A: 1\r\nx-A: \xff\r\n\r\n\x00\r\n"


def test_chunks_are_joined():
    head = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    endpoint, _ = exchange(Answer(), head, b"2\r\nab\r\n", b"1\r\nc\r\n0\r\n\r\n")
    assert endpoint.received[0].body == b"abc"


@pytest.mark.parametrize(("method", "status"), [(b"HEAD", 200), (b"GET", 204), (b"GET", 304)])
def test_some_responses_have_no_body_and_say_that_the_connection_ends(method, status):
    _, heard = exchange(Answer(status, body=b"text"), method + b" / HTTP/1.1\r\n\r\n")
    assert heard.endswith(b"\r\nConnection: close\r\n\r\n")


def test_a_drop_is_a_reset():
    with pytest.raises(ConnectionResetError):
        exchange(None, GET)


def test_a_dead_host_refuses():
    with Loopback() as loopback, pytest.raises(ConnectionRefusedError):
        talk(loopback.refusing())


def test_a_delay_is_real():
    started = time.monotonic()
    exchange(Answer(delay=300), GET)
    assert time.monotonic() - started >= 0.3


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("sent", [b"", b"PING\r\n", GET])
@pytest.mark.parametrize("hinted", [False, True])
def test_tcp(sent, tls, hinted):
    expected = [TcpMessage(sent, tls=tls)] if hinted else []
    pieces = [sent[:2], sent[2:]] if sent else []
    endpoint, heard = exchange(Answer(body=b"\xffhi"), *pieces, tls=tls, protocol="tcp", expected=expected)
    assert (heard, endpoint.received) == (b"\xffhi", [TcpMessage(sent, endpoint.port, tls)])


def test_what_is_recorded_does_not_follow_the_expectation():
    with Loopback() as loopback:
        endpoint = loopback.open().play(lambda message: Answer(), expected=[TcpMessage(b"a")])
        talk(endpoint, b"x", b"yz")
    assert endpoint.received[0].data == b"xyz"


@pytest.mark.parametrize(
    ("expected", "sent", "kind"),
    [
        (HttpMessage("GET", b"/"), b"no line end", TcpMessage),
        (TcpMessage(b"PING"), GET, HttpMessage),
        (TcpMessage(b""), GET, HttpMessage),
    ],
)
def test_the_other_protocol_than_expected_is_answered(expected, sent, kind):
    endpoint, heard = exchange(Answer(body=b"hi"), sent, protocol="any", expected=[expected])
    assert (heard[-2:], type(endpoint.received[0])) == (b"hi", kind)


def test_https():
    endpoint, heard = exchange(Answer(body=b"hi"), GET, tls=True)
    assert heard.endswith(b"hi")
    assert endpoint.received[0].origin == endpoint.url(scheme="https")


def test_callbacks_are_played_with_the_request():
    played = []
    exchange(Answer(callbacks=("dns", "http")), GET, call_back=lambda *call: played.append(call))
    assert [(message.target, protocol) for message, protocol in played] == [(b"/", "dns"), (b"/", "http")]


def test_a_port_set_aside_for_a_program_is_not_one_that_an_endpoint_could_get():
    with Loopback() as loopback:
        assert max(free_ports(20)) < min(loopback.open().port for _ in range(20))


def test_a_fault_in_a_server_is_raised():
    with pytest.raises(ZeroDivisionError), Loopback() as loopback:
        talk(loopback.open().play(lambda message: 1 / 0), GET)


def test_a_connection_that_the_answer_keeps_alive_serves_the_next_request():
    kept = Answer(headers=(("Connection", b"keep-alive"), ("Content-Length", b"2")), body=b"ok")
    with Loopback() as loopback:
        endpoint = loopback.open().play(lambda message: kept)
        with closing(HTTPConnection(HOST, endpoint.port, timeout=10)) as client:
            for path in ("/a", "/b"):
                client.request("GET", path)
                response = client.getresponse()
                assert (response.getheader("Connection"), response.read()) == ("keep-alive", b"ok")
    assert [message.target for message in endpoint.received] == [b"/a", b"/b"]


@pytest.mark.parametrize(
    ("reset", "sent"),
    [("in the headers", b"HTTP/1.1 200 OK\r\n"), ("after the body", b"HTTP/1.1 200 OK\r\n\r\nok")],
)
def test_a_reset_follows_what_was_sent(reset, sent):
    with Loopback() as loopback:
        endpoint = loopback.open().play(lambda message: Answer(body=b"ok", reset=reset))
        with socket.create_connection((HOST, endpoint.port), timeout=10) as client:
            client.sendall(b"GET / HTTP/1.1\r\n\r\n")
            assert client.recv(100) == sent
            with pytest.raises(ConnectionResetError):
                client.recv(100)
