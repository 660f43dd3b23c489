"""Spells requests so that equivalent ones are equal."""

import re
from collections.abc import Iterable
from functools import cached_property

from policyql import ir
from policyql.comparison.notes import Topic, notes_on
from policyql.comparison.pairs import Pair
from policyql.evaluator import HttpMessage, Message, TcpMessage
from policyql.evaluator.racing import has_parallel_rows
from policyql.ir.rule import DEFAULT_TIMEOUT
from policyql.ir.walk import known_text
from policyql.testing.solver.callback_names import without_callback_names

# The lines that a scanner adds by itself.
_DEFAULT_LINES = re.compile(
    rb"accept: \*/\*|accept-encoding: gzip|accept-language: en"
    rb"|connection: .*|content-length: \d+|transfer-encoding: chunked"
)


def spelt(message: Message) -> bytes:
    """All that the evaluator knows of a request. Only the order and the case of header names are lost."""
    settings = (
        [b"(timeout %d ms)" % message.timeout] if message.timeout not in (None, DEFAULT_TIMEOUT) else []
    )
    settings += [b"(after %d ms)" % message.wait] if message.wait else []
    if isinstance(message, HttpMessage):
        lines = sorted(b"%b: %b" % (name.lower().encode(), value) for name, value in message.headers)
        return b"\n".join([message.method.encode() + b" " + message.target, *lines, *settings, message.body])
    port = b" port %d" % message.port if message.port else b""
    if isinstance(message, TcpMessage):
        return b"\n".join([(b"tcp with TLS" if message.tls else b"tcp") + port, *settings, message.data])
    return b"handshake%b\nTLS %b to %b" % (port, message.min_version.encode(), message.max_version.encode())


def _is_silent_turn(message: Message) -> bool:
    """A further `read` puts nothing on the wire. The server only infers it from the client's silence."""
    return isinstance(message, TcpMessage) and message.turn > 1 and not message.data


class Wire:
    """Takes out of a scanner's requests what the scanner chose, and not the rule."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair

    @cached_property
    def keeps_sequence(self) -> bool:
        """nuclei sends payloads concurrently, and an import may repeat a request to judge a redirect."""
        pair = self._pair
        races = pair.has_payloads or any(map(has_parallel_rows, pair.rules))
        return not races and not notes_on(Topic.REPEATS, pair.notes)

    def sent(self, received: Iterable[Message]) -> list[Message]:
        return [self.as_meant(message) for message in received if not _is_silent_turn(message)]

    def as_meant(self, message: Message) -> Message:
        message = without_callback_names(message)
        if not isinstance(message, HttpMessage):
            return message
        target = re.sub(rb"%[89a-fA-F][0-9a-fA-F]", lambda escape: escape[0].upper(), message.target)
        headers = [header for header in message.headers if not self._is_scanners_choice(*header)]
        return message._replace(target=target, headers=tuple(headers))

    def _is_scanners_choice(self, name: str, value: bytes) -> bool:
        """nuclei draws a browser's name, and concurrent requests race for the server's cookies."""
        name = name.lower()
        if name == "user-agent":
            return name not in self._written or (b"/5.0" in value and value not in self._written[name])
        if name == "cookie":
            return not self.keeps_sequence and name not in self._written
        return _DEFAULT_LINES.fullmatch(b"%b: %b" % (name.encode(), value)) is not None

    @cached_property
    def _written(self) -> dict[str, bytes]:
        """For each header that a rule sets, a text that holds all the values that are written for it."""
        written: dict[str, bytes] = {}
        for request in (step.request for rule in self._pair.rules for step in rule.all_steps):
            for header in request.headers if isinstance(request, ir.HttpRequest) else ():
                name = header.name.lower()
                written[name] = written.get(name, self._pair.yaml.encode()) + known_text(header.value)
        return written
