"""Serves one accepted connection: http requests, a plain tcp step, a dialogue or a tls step.

A dialogue is played turn by turn. For `read a  send: "USER x"  read b`, the server is asked for turn 1 with
no data, and its answer goes out as the greeting. Once "USER x" has come, it is asked for turn 2 with that.
A client that talks before the greeting has its bytes recorded in turn 1.
"""

import socket
import struct
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Literal

from policyql.engines.loopback.endpoint import Endpoint
from policyql.engines.loopback.hello import ClientHello, peek_hello
from policyql.engines.loopback.hints import Script
from policyql.engines.loopback.tls import serve_handshake, server_context
from policyql.engines.loopback.wire import (
    Reader,
    has_unread_bytes,
    read_request,
    spell_response,
    starts_like_http,
    stays_open,
)
from policyql.evaluator.messages import Answer, HttpMessage, Message, TcpMessage, TlsMessage
from policyql.functions.tls import VERSIONS

# Seconds of silence after which a tcp client is taken to have finished, and any client to have stalled.
_QUIET = 0.5
_STALLED = 4.0
# An HTTP client may open a connection long before it has a use for it.
_IDLE = 30.0
# nuclei has two races that only a peer with no latency loses: it may close a connection right after a TLS
# handshake, and may reuse a request's body before it has finished writing it. A pause prevents both.
_LATENCY = 0.2

_shared_context = cache(server_context)


class Conversation:
    """Runs in a thread of its own. `lock` is held while the endpoint or its server is in use."""

    def __init__(
        self, connection: socket.socket, endpoint: Endpoint, lock: threading.Lock, closing: threading.Event
    ) -> None:
        self._endpoint = endpoint
        self._lock = lock
        self._closing = closing
        self._hint = endpoint.hints.upcoming
        # nuclei's other TLS libraries open connections on which they send nothing, and soon close them.
        self._follows_refusal = endpoint.refused_hello is not None
        self._reader = Reader(connection, self._opening_patience())
        self._is_secured = False

    def run(self) -> None:
        try:
            self._serve()
        finally:
            self._reader.connection.close()

    def _serve(self) -> None:
        if hello := self._peek_hello():
            is_retry = self._is_retry(hello)
            if is_retry or self._awaits_tls_step():
                self._serve_tls_step(hello, is_retry)
                return
            if not self._secure():
                return
        match self._read_opening():
            case "http":
                self._serve_http()
            case "tcp":
                self._serve_tcp()

    # What the connection is for

    def _awaits_http(self) -> bool:
        return isinstance(self._hint, HttpMessage) if self._hint else self._endpoint.protocol == "http"

    def _awaits_tls_step(self) -> bool:
        if self._endpoint.protocol != "any":
            return self._endpoint.protocol == "tls" or isinstance(self._hint, TlsMessage)
        # A hint that expects no TLS at all is wrong: the rule's next file has begun.
        likely = self._hint if _uses_tls(self._hint) else self._endpoint.hints.first
        return isinstance(likely, TlsMessage)

    def _opening_patience(self) -> float:
        """How long the client may stay silent before it is taken to wait for the server."""
        if self._hint is None:
            return _IDLE if self._endpoint.protocol in ("http", "tls") else _QUIET
        # The rule's next file may begin at any point, so the first message is always a possibility too.
        may_await_greeting = _awaits_greeting(self._endpoint.hints.first)
        if _awaits_greeting(self._hint) and self._follows_refusal:
            return _STALLED / 2
        if _awaits_greeting(self._hint):
            return _LATENCY if may_await_greeting else _QUIET
        if may_await_greeting:
            return _STALLED / 2
        return _IDLE if self._awaits_http() else _STALLED

    def _peek_hello(self) -> ClientHello | None:
        self._reader.connection.settimeout(self._reader.patience)
        started = time.monotonic()
        hello = peek_hello(self._reader.connection)
        # The time for the first bytes runs only once.
        self._reader.patience = max(self._reader.patience - (time.monotonic() - started), 0.001)
        return hello

    def _secure(self) -> bool:
        """Shakes hands for https or tcp over TLS, and says whether the client stayed."""
        with self._lock:
            context = _shared_context()
        time.sleep(_LATENCY)
        try:
            self._reader.connection.settimeout(_STALLED)
            self._reader.connection = context.wrap_socket(self._reader.connection, server_side=True)
        except OSError:
            return False
        self._is_secured = True
        self._reader.patience = _LATENCY if _is_silent(self._hint) else self._opening_patience()
        return True

    def _read_opening(self) -> Literal["http", "tcp", "unused"]:
        """Reads the start of what the client sends, and says what the connection is."""
        reader, hint, protocol = self._reader, self._hint, self._endpoint.protocol
        has_spoken = reader.more()
        if not has_spoken:
            is_spare = self._awaits_http() and not _awaits_greeting(self._endpoint.hints.first)
            is_abandoned = reader.closed and (self._follows_refusal or not _is_silent(hint))
            return "unused" if is_spare or is_abandoned else "tcp"
        reader.patience = _STALLED
        if isinstance(hint, TcpMessage) and reader.receives(hint.data):
            return "tcp"
        reader.patience = _STALLED if protocol == "http" and self._awaits_http() else _QUIET
        if protocol not in ("tcp", "dialogue") and starts_like_http(reader):
            return "http"
        reader.drain()
        return "tcp"

    # tls

    def _is_retry(self, hello: ClientHello) -> bool:
        """Whether this is another of the clients that nuclei tries for a step that has failed."""
        refused, hint = self._endpoint.refused_hello, self._hint
        if refused is None or not refused.is_from_go:
            return False
        if isinstance(hint, TlsMessage):
            is_expected = (hint.min_version, hint.max_version) == (hello.min_version, hello.max_version)
        else:
            # For https and for tcp over TLS, nuclei offers every version.
            is_expected = _uses_tls(hint) and hello.min_version == VERSIONS[0]
        return not hello.is_from_go or (hello == refused and not is_expected)

    def _serve_tls_step(self, hello: ClientHello, is_retry: bool) -> None:
        """A retry is answered as a real server would answer it, but is not recorded as a step of its own."""
        endpoint = self._endpoint
        message = TlsMessage(endpoint.port, hello.min_version, hello.max_version)
        with self._lock:
            if not is_retry:
                endpoint.hints.advance(lambda hint: isinstance(hint, TlsMessage))
            answer = endpoint.server(message) if is_retry else endpoint.ask(message)
            wanted = answer.handshake if answer else None
            if wanted is None and not is_retry:
                endpoint.refused_hello = hello
        if wanted is None:
            self._reset_on_close()
            return
        time.sleep(_LATENCY)
        serve_handshake(self._reader.connection, wanted, _STALLED)
        self._reader.patience = _STALLED
        self._reader.drain()

    # http

    def _serve_http(self) -> None:
        reader = self._reader
        origin = self._endpoint.url(scheme="https" if self._is_secured else "http")
        reader.patience = _STALLED
        is_reused = False
        while starts_like_http(reader) and self._answer_request(read_request(reader, origin), is_reused):
            reader.data.clear()
            is_reused = True

    def _answer_request(self, request: HttpMessage, is_reused: bool) -> bool:
        """True if the connection stays open for another request."""
        with self._lock:
            self._endpoint.hints.advance(
                lambda hint: isinstance(hint, HttpMessage) and hint.target == request.target,
                lambda hint: isinstance(hint, HttpMessage),
            )
            answer = self._endpoint.ask(request)
        if answer is None and not is_reused:
            self._reset_on_close()
            return False
        # Go would silently repeat a request that a reused connection drops without a word.
        answer = answer or Answer(reset="in the headers")
        self._act_before(request, answer, _LATENCY if request.body else 0)
        data = spell_response(request, answer)
        self._send(data.partition(b"\r\n\r\n")[0] + b"\r\n" if answer.reset == "in the headers" else data)
        if stays_open(request, answer):
            return True
        self._end(answer)
        return False

    # tcp

    def _serve_tcp(self) -> None:
        """A plain step is the single turn 0, and the turns of a dialogue count from 1."""
        reader, endpoint = self._reader, self._endpoint
        with self._lock:
            script = endpoint.hints.advance(
                lambda hint: isinstance(hint, TcpMessage) and hint.data == reader.data,
                lambda hint: isinstance(hint, TcpMessage),
            )
        is_dialogue = _turn_of(script, 1) is not None if script else endpoint.protocol == "dialogue"
        for turn in count(1) if is_dialogue else [0]:
            hint = _turn_of(script, turn)
            message = TcpMessage(bytes(reader.data), endpoint.port, self._is_secured, turn=turn)
            if is_dialogue:
                message = message._replace(until=hint.until if hint else "message")
            if not self._answer_turn(message):
                return
            reader.data.clear()
            if not self._read_turn(_turn_of(script, turn + 1), is_guessing=not script):
                return

    def _answer_turn(self, message: TcpMessage) -> bool:
        """True if the dialogue goes on."""
        with self._lock:
            received, position = self._endpoint.received, len(self._endpoint.received)
            answer = self._endpoint.ask(message)
        if answer is None:
            # A reset that overtakes the client's `connect` would look like a closed port.
            time.sleep(0 if message.data else _LATENCY)
            self._reset_on_close()
            return False
        self._act_before(message, answer)
        self._send(b"" if answer.reset == "in the headers" else answer.body)
        if message.until == "message" and answer.body and not answer.reset:
            return True
        self._end(answer)
        # Whatever else the client had to say belongs to this message.
        received[position] = message._replace(data=bytes(self._reader.data))
        return False

    def _read_turn(self, hint: TcpMessage | None, is_guessing: bool) -> bool:
        """Reads what the client sends before its next `read`, and says whether there is such a turn."""
        reader = self._reader
        if hint is None:
            reader.patience = _QUIET
        else:
            reader.patience = _STALLED if hint.data else _LATENCY
        # Silence means another `read` only once the client has taken the last message. Else two would merge.
        deadline = time.monotonic() + _STALLED
        while not reader.more() and not reader.closed and time.monotonic() < deadline:
            if not has_unread_bytes(reader.connection):
                break
        if not reader.data:
            return not reader.closed and (hint is not None or is_guessing)
        reader.patience = _STALLED
        if not (hint and reader.receives(hint.data)):
            reader.patience = _QUIET
            reader.drain()
        return True

    # Answering

    def _act_before(self, message: Message, answer: Answer, least_seconds: float = 0) -> None:
        """Makes the answer's callbacks, and lets its delay pass."""
        if call_back := self._endpoint.call_back:
            for protocol in answer.callbacks:
                if answer.callback_body:
                    call_back(message, protocol, answer.callback_body)
                else:
                    call_back(message, protocol)
        self._closing.wait(max(answer.delay / 1000, least_seconds))

    def _send(self, data: bytes) -> None:
        with suppress(OSError):
            self._reader.connection.settimeout(_STALLED)
            self._reader.connection.sendall(data)

    def _end(self, answer: Answer) -> None:
        if answer.reset:
            self._reset_on_close()
            # A reset discards whatever has not left yet.
            time.sleep(_LATENCY)
            return
        with suppress(OSError):
            # The plain method leaves TLS in place for what is still to be read.
            socket.socket.shutdown(self._reader.connection, socket.SHUT_WR)
        # Closing with bytes unread would reset the connection, so the client gets to close first.
        self._reader.patience = _QUIET
        self._reader.drain()

    def _reset_on_close(self) -> None:
        with suppress(OSError):
            self._reader.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _is_silent(hint: Message | None) -> bool:
    """Whether the client reads before it sends any data."""
    return isinstance(hint, TcpMessage) and not hint.data


def _awaits_greeting(hint: Message | None) -> bool:
    """Whether the client sends nothing at all on connecting, not even a TLS hello."""
    return _is_silent(hint) and not _uses_tls(hint)


def _uses_tls(hint: Message | None) -> bool:
    if isinstance(hint, HttpMessage):
        return hint.origin.startswith("https:")
    return hint.tls if isinstance(hint, TcpMessage) else hint is not None


def _turn_of(script: Script, turn: int) -> TcpMessage | None:
    return next((each for each in script if isinstance(each, TcpMessage) and each.turn == turn), None)
