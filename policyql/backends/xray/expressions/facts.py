"""What is known of a string before scanning. A defensive form is emitted only where these call for it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from policyql.functions.text import as_text
from policyql.source import Span

DIGITS = b"0123456789"
ALPHANUMERIC = DIGITS + bytes([*range(65, 91), *range(97, 123)])
HIGH = frozenset(range(128, 256))


class Facts(NamedTuple):
    # The bytes that may occur, and those that may come first.
    alphabet: frozenset[int]
    first: frozenset[int]
    least_length: int
    is_utf8: bool
    # Whether each `%` is sure to begin a `%XX`.
    whole_escapes: bool
    # Set when the value came out of a regex, which gives U+FFFD for each byte that is not UTF-8.
    lossy: Span | None = None

    @property
    def is_ascii(self) -> bool:
        return self.alphabet.isdisjoint(HIGH)

    def may_hold(self, any_of: Iterable[int]) -> bool:
        return not self.alphabet.isdisjoint(any_of)


def made_of(alphabet: Iterable[int], least_length: int = 0, lossy: Span | None = None) -> Facts:
    found = frozenset(alphabet)
    return Facts(found, found, least_length, found.isdisjoint(HIGH), ord("%") not in found, lossy)


ANYTHING = made_of(range(256))


def of_constant(data: bytes) -> Facts:
    return made_of(data, len(data))._replace(first=frozenset(data[:1]), is_utf8=as_text(data) is not None)


def one_of(options: Sequence[Facts]) -> Facts:
    return Facts(
        frozenset().union(*(facts.alphabet for facts in options)),
        frozenset().union(*(facts.first for facts in options)),
        min(facts.least_length for facts in options),
        all(facts.is_utf8 for facts in options),
        all(facts.whole_escapes for facts in options),
        next((facts.lossy for facts in options if facts.lossy), None),
    )


def joined(parts: Sequence[Facts]) -> Facts:
    solid = next((index for index, facts in enumerate(parts) if facts.least_length), len(parts))
    return one_of(parts)._replace(
        first=one_of(parts[: solid + 1]).first, least_length=sum(facts.least_length for facts in parts)
    )
