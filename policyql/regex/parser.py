"""Reads a valid RE2 pattern into a tree with no flags and no shorthand left in it."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple, Protocol, TypeAlias

from policyql.regex import charsets
from policyql.regex.charsets import CharSet


class WorkLimit(Protocol):
    """Counts the work of reading a pattern, and raises when there has been too much."""

    def spend(self, units: int) -> None: ...


class Chars(NamedTuple):
    chars: CharSet


class Anchor(NamedTuple):
    # As regexp2 spells it, but for `\b` and `\B`.
    spelling: str


class Repeat(NamedTuple):
    item: Item
    least: int
    most: int | None
    lazy: bool


class Group(NamedTuple):
    options: tuple[tuple[Item, ...], ...]
    # Set on the group whose text `extract` gives.
    wanted: bool = False


Item: TypeAlias = Chars | Anchor | Repeat | Group

_COUNT = r"(0|[1-9][0-9]{0,8})"
_REPEAT = rf"(?:([*+?])|\{{{_COUNT}(,{_COUNT}?)?\}})(\??)"
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
# Quicker than the cache inside `re`, and this runs many times for each character.
_compiled = cache(re.compile)
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
# Units of work: to read and write a plain character, any other piece of syntax, and one range of a set.
_CHARACTER_COST = 64
_SYNTAX_COST = 256
RANGE_COST = 24


def parse(pattern: str, work: WorkLimit) -> Group:
    """Group 1 is wanted, or the whole pattern if it has no group."""
    work.spend(_CHARACTER_COST * len(pattern))
    reader = _Reader(pattern, work)
    return Group(reader.options(frozenset()), wanted=not reader.has_group)


def literal(text: str, work: WorkLimit) -> Group:
    work.spend(_CHARACTER_COST * len(text))
    return Group((tuple(Chars(((code, code),)) for code in map(ord, text)),))


def case_cost(chars: CharSet) -> int:
    """The work of finding the other case of each of these."""
    return RANGE_COST * (len(chars) + len(charsets.cased_in(chars)))


class _Named(NamedTuple):
    spelling: str
    negated: bool


class _Reader:
    def __init__(self, pattern: str, work: WorkLimit) -> None:
        self._pattern = pattern
        self._work = work
        self._folded: dict[CharSet, CharSet] = {}
        self._position = 0
        self.has_group = False

    def options(self, flags: frozenset[str]) -> tuple[tuple[Item, ...], ...]:
        """Reads to the end of the current group."""
        options: list[list[Item]] = [[]]
        while not self._take(r"\)|\Z"):
            self._work.spend(_SYNTAX_COST)
            items = options[-1]
            if found := self._take(r"[^\\|()\[{*+?.^$]+"):
                items += self._plain(found[0], flags)
            elif self._take(r"\|"):
                options.append([])
            elif found := self._take(r"\(\?([imsU]*)-?([imsU]*)([:)])"):
                changed = flags.union(found[1]).difference(found[2])
                if found[3] == ")":
                    flags = changed
                else:
                    items.append(Group(self.options(changed)))
            elif self._take(r"\((?:\?P?<[^>]*>)?"):
                wanted, self.has_group = not self.has_group, True
                items.append(Group(self.options(flags), wanted))
            elif found := self._take(_REPEAT):
                items.append(Repeat(items.pop(), *_bounds(found), lazy=bool(found[5]) != ("U" in flags)))
            elif found := self._take(r"(?s)\\Q(.*?)(?:\\E|\Z)"):
                items += self._plain(found[1], flags)
            elif found := self._take(r"[$^]|\\[AzbB]"):
                items.append(_anchor(found[0], flags))
            else:
                items.append(Chars(self._chars(flags)))
        return tuple(map(tuple, options))

    def _take(self, syntax: str) -> re.Match[str] | None:
        if found := _compiled(syntax).match(self._pattern, self._position):
            self._position = found.end()
        return found

    def _plain(self, text: str, flags: frozenset[str]) -> list[Chars]:
        return [Chars(self._cased(((code, code),), flags)) for code in map(ord, text)]

    def _chars(self, flags: frozenset[str]) -> CharSet:
        if self._take(r"\."):
            return charsets.EVERYTHING if "s" in flags else charsets.complement(charsets.of("\n"))
        if opening := self._take(r"\[(\^?)"):
            members = self._class_members(flags)
            return charsets.complement(members) if opening[1] else members
        if shorthand := self._shorthand():
            return self._expanded(shorthand, flags)
        code = self._code_point()
        return self._cased(((code, code),), flags)

    def _class_members(self, flags: frozenset[str]) -> CharSet:
        """Reads to the closing bracket. A named class is expanded once, however often it is listed."""
        names: set[_Named] = set()
        ranges: list[tuple[int, int]] = []
        while not (names or ranges) or not self._take(r"\]"):
            self._work.spend(_CHARACTER_COST)
            if found := self._take(r"\[:(\^?)([a-z]+):\]"):
                names.add(_Named(f"[[:{found[2]}:]]", bool(found[1])))
            elif shorthand := self._shorthand():
                names.add(shorthand)
            else:
                low = self._code_point()
                ranges.append((low, self._code_point() if self._take(r"-(?!\])") else low))
        expanded = [pair for name in sorted(names) for pair in self._expanded(name, flags)]
        return charsets.union([*self._cased(charsets.union(ranges), flags), *expanded])

    def _shorthand(self) -> _Named | None:
        if found := self._take(r"\\[dswDSW]"):
            return _Named(found[0].lower(), found[0].isupper())
        if found := self._take(r"\\([pP])(?:\{(\^?)([^}]*)\}|(.))"):
            return _Named(rf"\p{{{found[3] or found[4]}}}", (found[1] == "P") != bool(found[2]))
        return None

    def _expanded(self, name: _Named, flags: frozenset[str]) -> CharSet:
        chars = self._cased(charsets.named(name.spelling), flags)
        self._work.spend(RANGE_COST * len(chars))
        return charsets.complement(chars) if name.negated else chars

    def _cased(self, chars: CharSet, flags: frozenset[str]) -> CharSet:
        if "i" not in flags:
            return chars
        if chars not in self._folded:
            self._work.spend(_SYNTAX_COST + case_cost(chars))
            self._folded[chars] = charsets.folded(chars)
        return self._folded[chars]

    def _code_point(self) -> int:
        if found := self._take(r"\\x(?:\{([0-9A-Fa-f]+)\}|(..))"):
            return int(found[1] or found[2], 16)
        if found := self._take(r"\\([0-7]{1,3})"):
            return int(found[1], 8)
        escaped = self._take(r"\\")
        character = self._pattern[self._position]
        self._position += 1
        return _CONTROLS.get(character, ord(character)) if escaped else ord(character)


def _bounds(repeat: re.Match[str]) -> tuple[int, int | None]:
    symbol, least, comma, most, _ = repeat.groups()
    if symbol:
        return _BOUNDS[symbol]
    return int(least), int(most) if most else None if comma else int(least)


def _anchor(spelling: str, flags: frozenset[str]) -> Anchor:
    if "m" in flags and spelling in "^$":
        return Anchor(f"(?m:{spelling})")
    return Anchor({"$": r"\z", r"\A": "^"}.get(spelling, spelling))
