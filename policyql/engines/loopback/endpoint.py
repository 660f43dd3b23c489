"""One port of 127.0.0.1: the server that it plays, and what it has received."""

import time
import typing
from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

from policyql import ir
from policyql.engines.loopback.hello import ClientHello
from policyql.engines.loopback.hints import Hints
from policyql.evaluator.messages import Answer, Message, Server

HOST = "127.0.0.1"
# What a connection is taken for when no hint says. "any" tells http from tcp by the first line.
Protocol: TypeAlias = Literal["http", "tcp", "dialogue", "tls", "any"]


class CallBack(typing.Protocol):
    """Plays one entry of `Answer.callbacks` for a request. It must contact only a listener of our own."""

    def __call__(self, message: Message, protocol: str, body: bytes = b"", /) -> None: ...


def protocol_for(rule: ir.Rule) -> Protocol:
    protocol, *others = {_protocol_of(step.request) for step in rule.all_steps}
    if {protocol, *others} == {"tcp", "dialogue"}:
        return "tcp"
    return "any" if others else protocol


def _protocol_of(request: ir.Request) -> Protocol:
    match request:
        case ir.HttpRequest():
            return "http"
        case ir.TcpRequest():
            return "dialogue" if request.reads else "tcp"
        case ir.TlsRequest():
            return "tls"
        case _:
            typing.assert_never(request)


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

        `expected` are the messages that will probably come; see `Hints`. A rule that mixes dialogues or tls
        steps with other kinds cannot be served without them.
        """
        self.server, self.protocol, self.call_back = server, protocol, call_back
        self.hints = Hints(expected)
        self.received: list[Message] = []
        # When each was received, by `time.monotonic`.
        self.times: list[float] = []
        # The offer of the last message, if that was a tls step which failed. nuclei then tries again.
        self.refused_hello: ClientHello | None = None
        return self

    def url(self, base: str = "", scheme: str = "http") -> str:
        return f"{scheme}://{HOST}:{self.port}{base}"

    def ask(self, message: Message) -> Answer | None:
        """Records the message, and gives the server's answer."""
        self.received.append(message)
        self.times.append(time.monotonic())
        self.refused_hello = None
        return self.server(message)
