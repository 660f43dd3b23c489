"""Serves simulated servers on real sockets: one free port of 127.0.0.1 for each, over http, tcp or tls."""

import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, Self, TypeAlias

from policyql import ir
from policyql.engines.loopback.tls import is_client_hello, server_context
from policyql.engines.loopback.wire import Reader, read_request, spell_response, starts_like_http, stays_open
from policyql.evaluator.messages import Answer, HttpMessage, Message, Server, TcpMessage

HOST = "127.0.0.1"
# Plays one entry of `Answer.callbacks` for a request. It must contact only a listener of our own.
CallBack: TypeAlias = Callable[[Message, str], None]
Protocol: TypeAlias = Literal["http", "tcp", "any"]

# Seconds of silence after which a tcp client is taken to have finished, and any client to have stalled.
_QUIET = 0.5
_STALLED = 4.0
_IDLE = 30.0
# nuclei has two races that only a peer with no latency loses: it may close a connection right after a TLS
# handshake, and may reuse a request's body before it has finished writing it. A pause prevents both.
_LATENCY = 0.2


def protocol_for(rule: ir.Rule) -> Protocol:
    kinds = {type(step.request) for step in rule.steps}
    return "any" if len(kinds) > 1 else "tcp" if ir.TcpRequest in kinds else "http"


class Endpoint:
    """One port. It recognises TLS by itself, and drops every connection until `play` gives it a server."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.play(lambda message: None)

    def play(
        self,
        server: Server,
        *,
        protocol: Protocol = "http",
        expected: Sequence[Message] = (),
        call_back: CallBack | None = None,
    ) -> Self:
        """Answers as `server` from now on, and forgets what was received.

        Nothing on the wire says that a tcp client has finished sending. `expected`, the messages that
        will probably come, spares the wait for silence; it has no part in what is recorded.
        """
        self.server, self.protocol, self.expected, self.call_back = server, protocol, expected, call_back
        self.received: list[Message] = []
        # When each was received, by `time.monotonic`.
        self.times: list[float] = []
        return self

    def url(self, base: str = "", scheme: str = "http") -> str:
        return f"{scheme}://{HOST}:{self.port}{base}"


class Loopback:
    """A context manager. Servers are called one at a time; the first error in one is raised on leaving."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._sockets: list[socket.socket] = []
        self._conversations: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._faults: list[Exception] = []

    def __enter__(self) -> Self:
        self._alarm, woken = socket.socketpair()
        self._sockets += [self._alarm, woken]
        self._selector.register(woken, selectors.EVENT_READ)
        self._acceptor.start()
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self._closing.set()
        self._alarm.send(b".")
        self._acceptor.join()
        self._selector.close()
        for held in self._sockets:
            held.close()
        if error_type is None:
            for conversation in self._conversations:
                conversation.join()
            if self._faults:
                raise self._faults[0]

    def open(self) -> Endpoint:
        listener = self._bind()
        listener.listen(64)
        listener.setblocking(False)
        endpoint = Endpoint(listener.getsockname()[1])
        self._selector.register(listener, selectors.EVENT_READ, (listener, endpoint))
        # Some selectors notice a new socket only when they start to wait.
        self._alarm.send(b".")
        return endpoint

    def refusing(self) -> Endpoint:
        """A dead host: the port is ours, and nothing listens on it."""
        return Endpoint(self._bind().getsockname()[1])

    def _bind(self) -> socket.socket:
        bound = socket.socket()
        self._sockets.append(bound)
        bound.bind((HOST, 0))
        return bound

    def _accept(self) -> None:
        while not self._closing.is_set():
            for key, _ in self._selector.select():
                if key.data is None:
                    self._sockets[1].recv(4096)
                    continue
                listener, endpoint = key.data
                with suppress(BlockingIOError, ConnectionError):
                    arguments = (listener.accept()[0], endpoint)
                    conversation = threading.Thread(target=self._converse, args=arguments, daemon=True)
                    self._conversations.append(conversation)
                    conversation.start()

    def _converse(self, connection: socket.socket, endpoint: Endpoint) -> None:
        hint = next(iter(endpoint.expected[len(endpoint.received) :]), None)
        # An HTTP client may open a connection long before it has a use for it.
        patience = _IDLE if _awaits_http(endpoint, hint) else _STALLED if hint else _QUIET
        reader = Reader(connection, patience)
        try:
            tls = self._secure(reader, hint)
            message, reused = _read_message(reader, endpoint, hint, tls), False
            while message and self._reply(reader, endpoint, message, reused):
                message, reused = _read_next_request(reader, endpoint, tls), True
        except _ClientLeftError:
            pass
        except Exception as fault:
            self._faults.append(fault)
        finally:
            reader.connection.close()

    def _secure(self, reader: Reader, hint: Message | None) -> bool:
        """Shakes hands if the client begins with TLS."""
        if isinstance(hint, TcpMessage) and not hint.data and not hint.tls:
            return False
        reader.connection.settimeout(reader.patience)
        try:
            if not is_client_hello(reader.connection.recv(6, socket.MSG_PEEK)):
                return False
        except OSError:
            return False
        with self._lock:
            context = server_context()
        time.sleep(_LATENCY)
        try:
            reader.connection.settimeout(_STALLED)
            reader.connection = context.wrap_socket(reader.connection, server_side=True)
        except OSError:
            raise _ClientLeftError from None
        return True

    def _reply(self, reader: Reader, endpoint: Endpoint, message: Message, reused: bool) -> bool:
        """True if the connection stays open for another request."""
        with self._lock:
            received, position = endpoint.received, len(endpoint.received)
            received.append(message)
            endpoint.times.append(time.monotonic())
            answer = endpoint.server(message)
        if answer is None and reused:
            # Go would silently repeat a request that a reused connection drops without a word.
            answer = Answer(reset="in the headers")
        if answer is None:
            # A reset that overtakes the client's `connect` would look like a closed port.
            time.sleep(0 if reader.data else _LATENCY)
            _reset_on_close(reader.connection)
            return False
        for protocol in answer.callbacks:
            if endpoint.call_back:
                endpoint.call_back(message, protocol)
        has_body = isinstance(message, HttpMessage) and message.body
        self._closing.wait(max(answer.delay / 1000, _LATENCY if has_body else 0))
        if isinstance(message, HttpMessage) and stays_open(message, answer):
            _send(reader, _spelt(message, answer))
            return True
        (_send_and_reset if answer.reset else _send_and_finish)(reader, message, answer)
        if isinstance(message, TcpMessage):
            received[position] = message._replace(data=bytes(reader.data))
        return False


class _ClientLeftError(Exception):
    pass


def _awaits_http(endpoint: Endpoint, hint: Message | None) -> bool:
    return isinstance(hint, HttpMessage) if hint else endpoint.protocol == "http"


def _read_message(reader: Reader, endpoint: Endpoint, hint: Message | None, tls: bool) -> Message | None:
    """None for a connection that a client opened and did not use."""
    if isinstance(hint, TcpMessage) and (hint.data or endpoint.protocol != "any"):
        while reader.data != hint.data and hint.data.startswith(reader.data) and reader.more():
            pass
        if reader.data == hint.data:
            return TcpMessage(hint.data, endpoint.port, tls)
    elif _awaits_http(endpoint, hint):
        reader.more()
    reader.patience = _STALLED if endpoint.protocol == "http" and _awaits_http(endpoint, hint) else _QUIET
    if endpoint.protocol != "tcp" and starts_like_http(reader):
        reader.patience = _STALLED
        return read_request(reader, endpoint.url(scheme="https" if tls else "http"))
    reader.drain()
    unused = not reader.data and (reader.closed or _awaits_http(endpoint, hint))
    return None if unused else TcpMessage(bytes(reader.data), endpoint.port, tls)


def _read_next_request(reader: Reader, endpoint: Endpoint, tls: bool) -> HttpMessage | None:
    reader.data.clear()
    reader.patience = _STALLED
    origin = endpoint.url(scheme="https" if tls else "http")
    return read_request(reader, origin) if starts_like_http(reader) else None


def _send(reader: Reader, data: bytes) -> None:
    with suppress(OSError):
        reader.connection.settimeout(_STALLED)
        reader.connection.sendall(data)


def _spelt(message: Message, answer: Answer) -> bytes:
    return spell_response(message, answer) if isinstance(message, HttpMessage) else answer.body


def _reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _send_and_reset(reader: Reader, message: Message, answer: Answer) -> None:
    data = _spelt(message, answer)
    if answer.reset == "in the headers":
        data = data.partition(b"\r\n\r\n")[0] + b"\r\n" if isinstance(message, HttpMessage) else b""
    _send(reader, data)
    with suppress(OSError):
        _reset_on_close(reader.connection)
    # A reset discards whatever has not left yet.
    time.sleep(_LATENCY)


def _send_and_finish(reader: Reader, message: Message, answer: Answer) -> None:
    """Closing with bytes unread would reset the connection, so the client gets to close first."""
    _send(reader, _spelt(message, answer))
    with suppress(OSError):
        # The plain method leaves TLS in place for what is still to be read.
        socket.socket.shutdown(reader.connection, socket.SHUT_WR)
    reader.patience = _QUIET
    reader.drain()
