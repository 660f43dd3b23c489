"""Sets of characters as sorted ranges of code points, and what letter case does to them.

`[a-cx]` is `((97, 99), (120, 120))`. A range includes both ends, and no two ranges touch, so equal sets
are equal tuples.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, TypeAlias

CharSet: TypeAlias = tuple[tuple[int, int], ...]

LAST = 0x10FFFF
EVERYTHING: CharSet = ((0, LAST),)
# The only characters outside ASCII that share a case with one inside.
LONG_S, KELVIN, DOTTED_I = "\u017f", "\u212a", "\u0130"
_LAST_CASED = 0x1E943
# The code points on either side of the surrogates. Of a long stretch that is all unassigned or all for
# private use, the two ends stand for the whole.
_SAMPLES = (
    (range(0xD800),),
    (
        range(0xE000, 0x34000), range(0xDFFFF, 0xE0200), (0xEFFFF, 0xF0000),
        range(0xFFFFD, 0x100001), range(0x10FFFD, LAST + 1),
    ),
)  # fmt: skip


def union(ranges: Iterable[tuple[int, int]]) -> CharSet:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def of(characters: Iterable[str]) -> CharSet:
    return of_codes(map(ord, characters))


def of_codes(codes: Iterable[int]) -> CharSet:
    return union((code, code) for code in codes)


def complement(chars: CharSet) -> CharSet:
    starts = [0, *(high + 1 for _, high in chars)]
    ends = [*(low - 1 for low, _ in chars), LAST]
    return tuple((low, high) for low, high in zip(starts, ends, strict=True) if low <= high)


def holds(chars: CharSet, character: str) -> bool:
    return any(low <= ord(character) <= high for low, high in chars)


def is_ascii(chars: CharSet) -> bool:
    return not chars or chars[-1][1] < 128


def bytes_of(chars: CharSet) -> frozenset[int]:
    """Every byte that may occur in the UTF-8 of one of these characters."""
    found = frozenset(byte for low, high in chars for byte in range(low, min(high + 1, 128)))
    return found if is_ascii(chars) else found.union(range(128, 256))


@cache
def named(spelling: str) -> CharSet:
    r"""What RE2 means by a class such as `\d`, `[[:alpha:]]` or `\p{Greek}`. There are about 200."""
    import re2

    # Each run that the class matches in a text of all characters, in order, is one of its ranges.
    pattern = re2.compile(f"{spelling}+".encode())
    samples = _unicode_samples() if spelling.startswith(r"\p") else [bytes(range(128))]
    runs = (run.decode() for sample in samples for run in pattern.findall(sample))
    return union((ord(run[0]), ord(run[-1])) for run in runs)


@cache
def _unicode_samples() -> list[bytes]:
    return ["".join(chr(code) for codes in side for code in codes).encode() for side in _SAMPLES]


def folded(chars: CharSet) -> CharSet:
    """With every character that RE2's `(?i)` treats as the same."""
    partners = {partner for letter in cased_in(chars) for partner in letter.partners}
    return union([*chars, *((code, code) for code in partners)])


class Letter(NamedTuple):
    code: int
    # Itself, and those that differ from it only by case.
    partners: list[int]


def cased_in(chars: CharSet) -> list[Letter]:
    """Those of these characters that have another case."""
    codes, letters = _letters(ascii_only=is_ascii(chars))
    return [
        each for low, high in chars for each in letters[bisect_left(codes, low) : bisect_right(codes, high)]
    ]


@cache
def cased_characters(ascii_only: bool) -> str:
    """All that have another case, in order. Listing them is slow, unless only those of ASCII matter."""
    if ascii_only:
        return "".join(filter(str.isalpha, map(chr, range(128)))) + DOTTED_I + LONG_S + KELVIN
    return "".join(c for c in map(chr, range(_LAST_CASED + 1)) if c.lower() != c or c.upper() != c)


@cache
def _letters(ascii_only: bool) -> tuple[list[int], list[Letter]]:
    """The code points of `cased_characters`, to search in, and the letter for each."""
    cased = cased_characters(ascii_only)
    by_fold: dict[str, list[int]] = {}
    for character in cased:
        by_fold.setdefault(character.casefold(), []).append(ord(character))
    return list(map(ord, cased)), [Letter(ord(each), by_fold[each.casefold()]) for each in cased]
