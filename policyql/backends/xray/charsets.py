"""Sets of characters as sorted ranges of code points, and what letter case does to them."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TypeAlias

from policyql.functions.patterns import compile_pattern
from policyql.functions.text import lower

CharSet: TypeAlias = tuple[tuple[int, int], ...]

LAST = 0x10FFFF
EVERYTHING: CharSet = ((0, LAST),)
# The only characters outside ASCII that share a case with one inside.
LONG_S, KELVIN, DOTTED_I = "\u017f", "\u212a", "\u0130"
_ASCII_LETTERS = "".join(map(chr, [*range(65, 91), *range(97, 123)]))
_LAST_CASED = 0x1E943


def union(ranges: Iterable[tuple[int, int]]) -> CharSet:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def of(characters: Iterable[str]) -> CharSet:
    return union((ord(character), ord(character)) for character in characters)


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


@lru_cache(maxsize=256)
def named(spelling: str) -> CharSet:
    r"""What RE2 means by a class such as `\d`, `[[:alpha:]]` or `\p{Greek}`."""
    blocks = [range(0xD800), range(0xE000, LAST + 1)] if spelling.startswith(r"\p") else [range(128)]
    pattern = compile_pattern(f"{spelling}+".encode())
    runs = (run.decode() for block in blocks for run in pattern.findall("".join(map(chr, block)).encode()))
    return union((ord(run[0]), ord(run[-1])) for run in runs)


@lru_cache(maxsize=1024)
def folded(chars: CharSet) -> CharSet:
    """With every character that RE2's `(?i)` treats as the same."""
    if not chars:
        return chars
    spelling = "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in chars)
    partners = compile_pattern(f"(?i)[{spelling}]".encode()).findall(_cased_near(chars).encode())
    return union([*chars, *of(partner.decode() for partner in partners)])


@lru_cache(maxsize=1024)
def before_lowering(chars: CharSet) -> CharSet:
    """The characters that `lower` turns into one of these."""
    cased = _cased_near(chars)
    uncased = complement(union([*complement(chars), *of(cased)]))
    pairs = zip(cased, lower(cased.encode()).decode(), strict=True)
    return union([*uncased, *of(before for before, after in pairs if holds(chars, after))])


def _cased_near(chars: CharSet) -> str:
    """Letters with a case; outside ASCII they take a while to list, so only when they may matter."""
    return _ASCII_LETTERS + LONG_S + KELVIN + DOTTED_I if is_ascii(chars) else _all_cased()


@cache
def _all_cased() -> str:
    return "".join(c for c in map(chr, range(_LAST_CASED + 1)) if c.lower() != c or c.upper() != c)
