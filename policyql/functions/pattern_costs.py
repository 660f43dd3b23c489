r"""The effort that RE2 may need for a pattern, read from its text because RE2 cannot be interrupted.

Each term answers to a measured worst case. `x{0,1000}` written 30 times takes seconds to compile, and
`(a*)` written 5,000 times takes a gigabyte to match one byte.
"""

import re
from typing import NamedTuple

_REPEAT = rb"(\)?)(?:\(\?[a-zA-Z-]*\)|\\Q\\E)*+\{([0-9]{1,8})(?:,([0-9]{0,4}))?\}"
# Literal characters, of which none is optional.
_OPENING = (
    rb"""(?:\(\?[ims]+\))?(?:\^|\\b)?((?:(?:[\w <>=:"'/-]|\\[.(\[$])(?![?*+{]|\(\?[a-zA-Z-]*\))){1,8})"""
)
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
    counted, optional, copies = 0, pattern.count(b"?"), 1
    for group, least, most in re.findall(_REPEAT, pattern):
        count = max(int(least), int(most or 0), 1)
        counted += count
        optional += count - int(least)
        if group:
            copies = min(copies * count, _MOST_COPIES)
    return Repeats(counted, optional, copies)


def of_reading(pattern: bytes) -> int:
    unicode_classes = pattern.count(rb"\p") + pattern.count(rb"\P")
    # At each `[:`, RE2 looks through the rest of the pattern for a `:]`.
    lookahead = pattern.count(b"[:") * len(pattern) // 32
    return len(pattern) * _PER_BYTE + unicode_classes * _PER_UNICODE_CLASS + lookahead


def of_expanding(repeats: Repeats) -> int:
    """RE2 nests a run of optional pieces, and then takes quadratic time over it."""
    return repeats.counted * _PER_INSTRUCTION + repeats.optional**2 * repeats.copies // 8


def of_program(instructions: int) -> int:
    return instructions * _PER_INSTRUCTION


class Search(NamedTuple):
    to_start: int
    per_byte: int
    # What every match starts with, in lower case. RE2 is quick over the text before it.
    opening: bytes

    def on(self, subject: bytes) -> int:
        # Outside ASCII, more characters than `lower` knows of share a case with `k` and `s`.
        start = subject.lower().find(self.opening) if subject.isascii() else 0
        slow = len(subject) - start if start >= 0 else 0
        return self.to_start + 2 * len(subject) + self.per_byte * (slow + 1)


def of_search(pattern: bytes, repeats: Repeats, instructions: int, groups: int) -> Search:
    positions = (len(pattern) + repeats.counted) * repeats.copies
    # A class takes many instructions, of which few are live at once.
    live = min(instructions, 3 * positions + instructions // 32)
    # Each live instruction carries its own copy of the groups.
    return Search(2 * live * groups, 24 + live * (40 + groups) // 64, _opening(pattern))


def _opening(pattern: bytes) -> bytes:
    """Empty unless it is plain to see."""
    found = re.match(_OPENING, pattern)
    if found is None or b"|" in pattern or rb"\Q" in pattern:
        return b""
    return found[1].replace(b"\\", b"").lower()
