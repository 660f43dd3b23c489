r"""The effort that RE2 may need for a pattern, read from its text because RE2 cannot be interrupted.

Each term answers to a measured worst case. `x{0,1000}` written 30 times takes seconds to compile, and
`(a*)` written 5,000 times takes a gigabyte to match one byte.

A pattern is charged in stages, each before the work that it covers: `of_reading` from its length,
`of_expanding` from its repeats, `of_program` from what RE2 compiled, and `of_search` for each subject.
"""

from itertools import dropwhile, pairwise
from typing import NamedTuple

from policyql.regex import tokens

_LONGEST_OPENING = 8
# RE2 refuses repeats that multiply to more than this.
_MOST_COPIES = 1000
# Covers the lints and the backends too, which read a pattern in Python.
_PER_BYTE = 128
_PER_UNICODE_CLASS = 8000
_PER_INSTRUCTION = 40
# The size at which RE2 gives up.
LARGEST_PROGRAM = 400_000


class Repeats(NamedTuple):
    """Upper bounds. For `(?:ab{2,5}){3}` they are 8 counted, 4 optional and 3 copies."""

    # The sum of the counts in braces.
    counted: int
    # How many pieces may be left out.
    optional: int
    # How often a group's content is written out.
    copies: int


def repeats_in(pattern: bytes) -> Repeats:
    """Reads tokens and builds no tree, because the pattern may still be invalid."""
    written = tokens.tokenize(pattern.decode(errors="replace"))
    counted, copies = 0, 1
    optional = sum(1 for token in written if "?" in token)
    # A repeat reaches back over flags and over empty quoted text.
    operands = [token for token in written if not tokens.sets_flags(token) and token != r"\Q\E"]
    for before, token in pairwise(operands):
        if not tokens.is_counted_repeat(token):
            continue
        least, most = tokens.repeat_bounds(token)
        count = min(max(least, most or 0, 1), _MOST_COPIES)
        counted += count
        optional += max(count - least, 0)
        if before == ")" or tokens.is_repeat(before):
            copies = min(copies * count, _MOST_COPIES)
    return Repeats(counted, optional, copies)


def of_reading(pattern: bytes) -> int:
    """Only counts bytes, since this pays for splitting the pattern into tokens."""
    unicode_classes = pattern.count(rb"\p") + pattern.count(rb"\P")
    # At each `[:`, RE2 looks through the rest of the pattern for a `:]`.
    lookahead = pattern.count(b"[:") * len(pattern) // 32
    return len(pattern) * _PER_BYTE + unicode_classes * _PER_UNICODE_CLASS + lookahead


def of_expanding(repeats: Repeats) -> int:
    """RE2 nests a run of optional pieces, and then takes quadratic time over it."""
    return repeats.counted * _PER_INSTRUCTION + repeats.optional**2 * repeats.copies // 8


def of_program(instructions: int) -> int:
    return instructions * _PER_INSTRUCTION


class SearchCost(NamedTuple):
    """The effort of searching with one pattern."""

    to_start: int
    per_byte: int
    # What every match starts with, in lower case. RE2 is quick over the text before it.
    opening: bytes

    def on(self, subject: bytes) -> int:
        # Outside ASCII, more characters than `lower` knows of share a case with `k` and `s`.
        start = subject.lower().find(self.opening) if subject.isascii() else 0
        slow_bytes = len(subject) - start if start >= 0 else 0
        return self.to_start + 2 * len(subject) + self.per_byte * (slow_bytes + 1)


def of_search(pattern: bytes, repeats: Repeats, instructions: int, groups: int) -> SearchCost:
    positions = (len(pattern) + repeats.counted) * repeats.copies
    # A class takes many instructions, of which few are live at once.
    live = min(instructions, 3 * positions + instructions // 32)
    # Each live instruction carries its own copy of the groups.
    return SearchCost(2 * live * groups, 24 + live * (40 + groups) // 64, _opening(pattern))


def _opening(pattern: bytes) -> bytes:
    """The first few ASCII characters of every match, in lower case. Empty unless they are plain to see."""
    # Imported late: this module loads at every start, and most runs count no effort.
    from policyql.regex.parser import parse
    from policyql.regex.tree import Anchor, Character, top_level

    opening = bytearray()
    for part in dropwhile(lambda part: isinstance(part, Anchor), top_level(parse(pattern))):
        if not isinstance(part, Character) or part.code > 127 or len(opening) == _LONGEST_OPENING:
            break
        opening.append(part.code)
    return bytes(opening).lower()
