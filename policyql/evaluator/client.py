"""Sends a step of any kind to the server, and notes the callbacks that follow."""

from typing import assert_never

from policyql import effort, ir
from policyql.evaluator.callbacks import callback_query, callback_request, carries_callback
from policyql.evaluator.http.client import HttpClient
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.messages import Answer, Message, Server, TcpMessage, TlsMessage
from policyql.evaluator.responses import LATENCY, NO_ANSWER, Fetched, Response
from policyql.evaluator.scan import Scan
from policyql.evaluator.trace import Exchange
from policyql.evaluator.values import Environment
from policyql.functions import tls
from policyql.ir.rule import DEFAULT_TIMEOUT


class Client:
    """Lives for one scan, because cookies and callbacks carry from step to step."""

    def __init__(self, server: Server, scan: Scan) -> None:
        self._server = server
        self._target = parse_url(scan.url)
        self._http = HttpClient(self._ask, self._target)
        self._callback_host = scan.callback_host
        self._callbacks: set[str] = set()
        self._callback_request = self._callback_query = b""

    def fetch(self, request: ir.Request, values: Environment) -> tuple[list[Exchange], Fetched]:
        exchanges: list[Exchange] = []
        match request:
            case ir.HttpRequest():
                fetched = self._http.fetch(request, values, exchanges)
            case ir.TcpRequest():
                fetched = self._converse(request, values, exchanges)
            case ir.TlsRequest():
                fetched = self._shake_hands(request, exchanges)
            case _:
                assert_never(request)
        self._note_callbacks(exchanges)
        if self._callbacks and isinstance(fetched, Response):
            fetched = fetched._replace(
                callbacks=frozenset(self._callbacks),
                callback_request=self._callback_request,
                callback_query=self._callback_query,
            )
        return exchanges, fetched

    def _converse(self, request: ir.TcpRequest, values: Environment, exchanges: list[Exchange]) -> Fetched:
        """Sends a tcp step in turns: one for each `read`, and one for the rest. A plain step has one turn."""
        port = self._target.named_port or request.port or self._target.port
        timeout = request.timeout or DEFAULT_TIMEOUT
        ends = list(request.reads)
        if not request.ends_with_read:
            ends.append(len(request.sends))
        received: list[bytes] = []
        elapsed = 0
        for turn, (start, end) in enumerate(zip([0, *ends], ends, strict=False), 1):
            is_read = turn <= len(request.reads)
            data = b"".join(map(values._replace(received=received).value, request.sends[start:end]))
            message = TcpMessage(data, port, request.tls, timeout, request.wait if turn == 1 else 0)
            if request.reads:
                message = message._replace(turn=turn, until="message" if is_read else "close")
            answer = self._ask(message)
            if answer and answer.delay + LATENCY > timeout:
                # The connection was accepted, but the peer stayed silent.
                answer = answer._replace(body=b"")
            exchanges.append(Exchange(message, answer))
            if answer is None and (is_read or not request.reads):
                return NO_ANSWER
            # A peer that hangs up after the last `read` has answered all that was asked.
            answer = answer or Answer()
            if is_read and not answer.body:
                return f"the peer sent nothing for read {turn}"
            received.append(answer.body)
            elapsed += answer.delay + LATENCY
        return Response(Answer(body=b"".join(received)), elapsed, received=tuple(received))

    def _shake_hands(self, request: ir.TlsRequest, exchanges: list[Exchange]) -> Fetched:
        port = self._target.named_port or request.port or tls.DEFAULT_PORT
        message = TlsMessage(port, request.min_version, request.max_version, DEFAULT_TIMEOUT)
        answer = self._ask(message)
        version = answer.handshake.tls_version.decode() if answer and answer.handshake else ""
        if answer is None or not request.min_version <= version <= request.max_version:
            exchanges.append(Exchange(message, None))
            return "the handshake failed"
        exchanges.append(Exchange(message, answer))
        return Response(answer, LATENCY)

    def _ask(self, message: Message) -> Answer | None:
        answer = self._server(message)
        effort.spend(len(answer.body) if answer else 0)
        return None if answer is None or answer.reset == "in the headers" else answer

    def _note_callbacks(self, exchanges: list[Exchange]) -> None:
        for message, answer in exchanges:
            if answer and answer.callbacks and carries_callback(message, self._callback_host):
                if "http" in answer.callbacks and "http" not in self._callbacks:
                    self._callback_request = callback_request(self._callback_host, answer.callback_body)
                if "dns" in answer.callbacks and "dns" not in self._callbacks:
                    self._callback_query = callback_query(self._callback_host, answer.callback_body)
                self._callbacks.update(answer.callbacks)
