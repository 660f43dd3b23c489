"""Guesses what a new connection is for, from the messages that the evaluator expects.

The wire does not say whether a client waits for a greeting, when it has finished sending, or whether its
handshake is a `tls` step. A right guess spares a wait for silence. The bytes recorded never come from it.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from policyql.evaluator.messages import Message, TcpMessage

# The messages of one connection: a request, a handshake, or the turns of a dialogue.
Script: TypeAlias = Sequence[Message]


class Hints:
    """Follows a scan through the expected connections. Each further file of a rule starts them again."""

    def __init__(self, expected: Sequence[Message]) -> None:
        self._scripts: list[list[Message]] = []
        for message in expected:
            if isinstance(message, TcpMessage) and message.turn > 1 and self._scripts:
                self._scripts[-1].append(message)
            else:
                self._scripts.append([message])
        self._position = 0

    @property
    def upcoming(self) -> Message | None:
        """What the next connection will probably begin with."""
        return self._scripts[self._position][0] if self._scripts else None

    @property
    def first(self) -> Message | None:
        """What a scan begins with."""
        return self._scripts[0][0] if self._scripts else None

    def advance(self, *tests: Callable[[Message], bool]) -> Script:
        """Moves past the nearest script whose opening passes a test, and gives it. Earlier tests win."""
        order = [*range(self._position, len(self._scripts)), *range(self._position)]
        for test in tests:
            for position in order:
                if test(self._scripts[position][0]):
                    self._position = (position + 1) % len(self._scripts)
                    return self._scripts[position]
        return ()
