"""A `Server` that is one real host. It contacts no other, and bounds every answer in size and time."""

import http.client
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from typing import assert_never

from policyql import __version__, limits
from policyql.diagnostics import quoted
from policyql.engines.handshakes.ciphers import ALLOW_WEAK
from policyql.engines.live.body import BODY_BYTES, UndecodableError, decoded
from policyql.engines.live.response import LiveResponse
from policyql.engines.live.route import Proxy, ProxyError, Route, connect_to_proxy, seconds_left
from policyql.evaluator import Answer, HttpMessage, Message, TcpMessage, TlsMessage
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.messages import Headers, header_values, without_headers
from policyql.ir.rule import DEFAULT_TIMEOUT

_CHUNK = 64 * 1024
# Seconds after which a tcp peer that has spoken is taken to have finished.
_SILENCE = 2.0
_USUAL_HEADERS = (
    ("User-Agent", f"policyql/{__version__}".encode()),
    ("Accept", b"*/*"),
    ("Connection", b"close"),
)
# OpenSSL's option for servers without secure renegotiation, which Python names only from 3.12.
_LEGACY_SERVER_CONNECT = 0x4
_FAILURES = (OSError, ValueError, UndecodableError, http.client.HTTPException)


class LiveServer:
    """Uses bare connections, which know nothing of retries, redirects or the environment's proxies."""

    def __init__(
        self,
        target: Url,
        seconds: float,
        address: str | None = None,
        *,
        headers: Headers = (),
        proxy: Proxy | None = None,
    ) -> None:
        """With `address`, connections go there, and the target's name is never looked up.

        `headers` go into every http request, in place of any of the same name. Cookies are added up.
        """
        self._target = target
        self._route = Route(address or target.hostname, proxy)
        self._headers = headers
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        # Whatever kept an answer from being what a scanner would get, each in one line.
        self.notices: list[str] = []
        # An `Answer` holds only the number of its status line.
        self.unusual_status_line = False
        # The connection of the tcp step that is under way.
        self._stream: socket.socket | None = None

    def __call__(self, message: Message) -> Answer | None:
        if not _continues_dialogue(message):
            self.close()
        if isinstance(message, HttpMessage) and not self._is_target(parse_url(message.origin)):
            self._notice(f"a redirect to {quoted(message.origin)} was not followed; a scanner would go there")
            return None
        time.sleep(max(min(message.wait / 1000, self._deadline - time.monotonic()), 0))
        allowed = (DEFAULT_TIMEOUT if message.timeout is None else message.timeout) / 1000
        deadline = min(time.monotonic() + allowed, self._deadline)
        try:
            return self._answer(message, deadline)
        except _FAILURES as error:
            self.close()
            if time.monotonic() < deadline:
                self._notice(f"a request failed: {_cause(error)}")
            elif deadline < self._deadline:
                self._notice("a request got no complete answer within its step's timeout")
            return None
        finally:
            if time.monotonic() >= self._deadline:
                self._notice(f"the run was cut short after {self._seconds:g}s; `--max-time` allows more")

    def close(self) -> None:
        """Hangs up a dialogue. Nothing says which `read` is its last, so it lasts until the next step."""
        if self._stream:
            self._stream.close()
            self._stream = None

    def _answer(self, message: Message, deadline: float) -> Answer | None:
        match message:
            case HttpMessage():
                return self._fetch(message, deadline)
            case TcpMessage():
                return self._converse(message, deadline)
            case TlsMessage():
                return self._shake_hands(message, deadline)
            case _:
                assert_never(message)

    def _is_target(self, url: Url) -> bool:
        """The same port of the same host, or the usual move from port 80 to https."""
        ours = self._target
        upgraded = (ours.port, url.scheme, url.port) == (80, "https", 443)
        return url.hostname.lower() == ours.hostname.lower() and (url.port == ours.port or upgraded)

    def _fetch(self, message: HttpMessage, deadline: float) -> Answer:
        url, started = parse_url(message.origin), time.monotonic()
        message = _with_headers(message, self._headers)
        # As other clients do, this hands plain http to the proxy, and tunnels everything else.
        forwarder = self._route.proxy if url.scheme == "http" else None
        with closing(_Connection(url.hostname, url.port)) as connection:
            if forwarder:
                connection.sock = connect_to_proxy(forwarder, deadline)
                message = _with_headers(message, forwarder.headers)
                message = message._replace(target=url.origin.encode() + message.target)
            else:
                connection.sock = self._route.connect(url.port, deadline)
            if url.scheme == "https":
                connection.sock = self._secured(connection.sock, deadline)
            with _cut_off_at(deadline, connection.sock):
                target = message.target.decode("latin-1")
                connection.putrequest(message.method, target, skip_host=True, skip_accept_encoding=True)
                for name, value in _wire_headers(message):
                    connection.putheader(name, value)
                connection.endheaders(message.body)
                with connection.getresponse() as response:
                    delay = int((time.monotonic() - started) * 1000)
                    headers, body = self._read(response, _asks_for_gzip(message))
        # An answer that was cut off at the deadline must not pass for a whole one.
        seconds_left(deadline)
        if forwarder and response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise ProxyError("the proxy asks for a login")
        return Answer(response.status, headers, body, delay)

    def _read(self, response: http.client.HTTPResponse, asked_for_gzip: bool) -> tuple[Headers, bytes]:
        assert isinstance(response, LiveResponse)
        self.unusual_status_line |= not response.has_usual_status_line
        data = bytearray()
        # A body that ends early is still judged, as scanners do.
        with suppress(http.client.IncompleteRead, ConnectionResetError):
            while len(data) <= BODY_BYTES and (chunk := response.read1(_CHUNK)):
                data += chunk
        headers, body, notices = decoded(response.fields, self._capped(bytes(data)), asked_for_gzip)
        for notice in notices:
            self._notice(notice)
        return headers, self._capped(body)

    def _converse(self, message: TcpMessage, deadline: float) -> Answer:
        if self._stream is None:
            self._stream = self._route.connect(message.port or self._target.port, deadline)
            if message.tls:
                self._stream = self._secured(self._stream, deadline)
        self._stream.settimeout(seconds_left(deadline))
        self._stream.sendall(message.data)
        if message.until == "message":
            return Answer(body=_read_message(self._stream, deadline))
        body = _read_rest(self._stream, deadline)
        self.close()
        return Answer(body=self._capped(body))

    def _shake_hands(self, message: TlsMessage, deadline: float) -> Answer | None:
        from policyql.engines.live.handshake import shake_hands

        try:
            handshake = shake_hands(self._target.hostname, self._route, message, deadline)
        except ValueError:
            self._notice("the server's certificate cannot be read")
            return None
        if handshake is None:
            versions = " to ".join(dict.fromkeys((message.min_version, message.max_version)))
            self._notice(f"the server agreed to no handshake over TLS {versions}")
            return None
        return Answer(handshake=handshake)

    def _secured(self, connection: socket.socket, deadline: float) -> socket.socket:
        """Like a scanner, this accepts any certificate and TLS 1.0: hosts worth checking are often old."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.options |= _LEGACY_SERVER_CONNECT
        context.set_ciphers(f"ALL:!aNULL:{ALLOW_WEAK}")
        connection.settimeout(seconds_left(deadline))
        return context.wrap_socket(connection, server_hostname=self._target.hostname)

    def _capped(self, body: bytes) -> bytes:
        if len(body) > BODY_BYTES:
            self._notice(f"a body was cut at {BODY_BYTES // limits.MIB} MiB")
        return body[:BODY_BYTES]

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)


class _Connection(http.client.HTTPConnection):
    """Overrides the hooks by which `http.client` lets a subclass send any request line, for `verbatim`."""

    response_class = LiveResponse

    def _validate_path(self, url: str) -> None:
        """The evaluator has already encoded what the step wants encoded."""

    def _encode_request(self, request: str) -> bytes:
        return request.encode("latin-1")


def _continues_dialogue(message: Message) -> bool:
    return isinstance(message, TcpMessage) and message.turn > 1


def _read_message(stream: socket.socket, deadline: float) -> bytes:
    """What has arrived when the first bytes do. Empty if the peer closes or stays silent."""
    try:
        stream.settimeout(seconds_left(deadline))
        return stream.recv(_CHUNK)
    except TimeoutError:
        return b""


def _read_rest(stream: socket.socket, deadline: float) -> bytes:
    """All that the peer sends until it closes or falls silent, or a little more than a body may hold."""
    data = bytearray()
    try:
        while len(data) <= BODY_BYTES:
            stream.settimeout(min(seconds_left(deadline), _SILENCE) if data else seconds_left(deadline))
            if not (chunk := stream.recv(_CHUNK)):
                break
            data += chunk
    except TimeoutError:
        pass
    except OSError:
        if not data:
            raise
    return bytes(data)


def _with_headers(message: HttpMessage, added: Headers) -> HttpMessage:
    """`added` replace the message's headers of the same name, but their cookies join its own."""
    names = {name.lower() for name, _ in added}
    if "cookie" in names:
        cookies = [*header_values(added, "Cookie"), *header_values(message.headers, "Cookie")]
        added = (*without_headers(added, "cookie"), ("Cookie", b"; ".join(cookies)))
    return message._replace(headers=without_headers(message.headers, *names) + added)


def _wire_headers(message: HttpMessage) -> Headers:
    """The message's headers, with those that a scanner adds by itself."""
    headers = without_headers(message.headers, "content-length")
    headers += tuple(usual for usual in _USUAL_HEADERS if not header_values(headers, usual[0]))
    if _asks_for_gzip(message):
        headers += (("Accept-Encoding", b"gzip"),)
    if message.body or message.method in ("POST", "PUT", "PATCH"):
        headers += (("Content-Length", b"%d" % len(message.body)),)
    return headers


def _asks_for_gzip(message: HttpMessage) -> bool:
    """Whether Go's client would add an Accept-Encoding of its own."""
    has_own = any(header_values(message.headers, name) for name in ("Accept-Encoding", "Range"))
    return message.method != "HEAD" and not has_own


@contextmanager
def _cut_off_at(deadline: float, connection: socket.socket) -> Iterator[None]:
    """A socket's timeout starts again with every byte, so it cannot stop a server that drips."""

    def cut_off() -> None:
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    timer = threading.Timer(seconds_left(deadline), cut_off)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _cause(error: BaseException) -> str:
    """Never the error's own text, which may quote the server."""
    if isinstance(error, ProxyError):
        return str(error)
    if isinstance(error, ssl.SSLError):
        return "the server does not speak TLS that is accepted here"
    if isinstance(error, OSError):
        return (error.strerror or "the server closed the connection").lower()
    if isinstance(error, UndecodableError):
        return "the body cannot be decompressed, so nuclei discards the answer too"
    return "the answer is not valid HTTP"
