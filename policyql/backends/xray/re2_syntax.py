"""Reads a valid RE2 pattern into a tree with no flags and no shorthand left in it."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from policyql.backends.xray import charsets
from policyql.backends.xray.charsets import CharSet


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


@lru_cache(maxsize=256)
def parse(pattern: str) -> Group:
    """Group 1 is wanted, or the whole pattern if it has no group."""
    reader = _Reader(pattern)
    return Group(reader.options(frozenset()), wanted=not reader.has_group)


def literal(text: str) -> tuple[Item, ...]:
    return tuple(Chars(charsets.of(character)) for character in text)


class _Reader:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._position = 0
        self.has_group = False

    def options(self, flags: frozenset[str]) -> tuple[tuple[Item, ...], ...]:
        """Reads to the end of the current group."""
        options: list[list[Item]] = [[]]
        while not self._take(r"\)|\Z"):
            items = options[-1]
            if found := self._take(r"[^\\|()\[{*+?.^$]+"):
                items += [Chars(_cased(charsets.of(character), flags)) for character in found[0]]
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
                items += [Chars(_cased(charsets.of(character), flags)) for character in found[1]]
            elif found := self._take(r"[$^]|\\[AzbB]"):
                items.append(_anchor(found[0], flags))
            else:
                items.append(Chars(self._chars(flags)))
        return tuple(map(tuple, options))

    def _take(self, syntax: str) -> re.Match[str] | None:
        if found := _compiled(syntax).match(self._pattern, self._position):
            self._position = found.end()
        return found

    def _chars(self, flags: frozenset[str]) -> CharSet:
        if self._take(r"\."):
            return charsets.EVERYTHING if "s" in flags else charsets.complement(charsets.of("\n"))
        if opening := self._take(r"\[(\^?)"):
            ranges = [*self._class_member(flags)]
            while not self._take(r"\]"):
                ranges += self._class_member(flags)
            return _negated_if(opening[1], charsets.union(ranges))
        if (shorthand := self._shorthand(flags)) is not None:
            return shorthand
        code = self._code_point()
        return _cased(((code, code),), flags)

    def _class_member(self, flags: frozenset[str]) -> CharSet:
        if found := self._take(r"\[:(\^?)([a-z]+):\]"):
            return _negated_if(found[1], _cased(charsets.named(f"[[:{found[2]}:]]"), flags))
        if (shorthand := self._shorthand(flags)) is not None:
            return shorthand
        low = self._code_point()
        high = self._code_point() if self._take(r"-(?!\])") else low
        return _cased(((low, high),), flags)

    def _shorthand(self, flags: frozenset[str]) -> CharSet | None:
        if found := self._take(r"\\[dswDSW]"):
            return _negated_if(found[0].isupper(), _cased(charsets.named(found[0].lower()), flags))
        if found := self._take(r"\\([pP])(?:\{(\^?)([^}]*)\}|(.))"):
            chars = _cased(charsets.named(rf"\p{{{found[3] or found[4]}}}"), flags)
            return _negated_if((found[1] == "P") != bool(found[2]), chars)
        return None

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


def _cased(chars: CharSet, flags: frozenset[str]) -> CharSet:
    return charsets.folded(chars) if "i" in flags else chars


def _negated_if(negated: object, chars: CharSet) -> CharSet:
    return charsets.complement(chars) if negated else chars
