r"""Writes an RE2 pattern so that regexp2, a port of .NET's engine, gives the same answers.

There `$` may match before a final line break, `\d`, `\s`, `\w` and `\b` may cover all of Unicode, and
`(?i)` folds other letters, depending on options that xray does not publish. So none of them is written.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from policyql.backends.xray import charsets
from policyql.backends.xray.charsets import CharSet
from policyql.backends.xray.re2_syntax import Anchor, Chars, Group, Item, Repeat, literal, parse

GROUP = "value"
_ESCAPES = {"\t": r"\t", "\n": r"\n", "\f": r"\f", "\r": r"\r"}
_LOOK_ALIKES = (charsets.LONG_S, charsets.KELVIN, charsets.DOTTED_I, "\ufffd")


class Extraction(NamedTuple):
    # Matches any text, and always sets `GROUP`: xray does not say what an absent group yields.
    pattern: str
    # The bytes that the group may hold.
    alphabet: frozenset[int]
    # Whether it may hold U+FFFD, which is how regexp2 reads a byte that is not UTF-8.
    admits_invalid: bool
    # Whether the group holds some text whenever the author's pattern matches.
    never_empty: bool


@lru_cache(maxsize=1024)
def for_search(pattern: str, lowered: bool = False) -> str:
    """With `lowered`, the result matches a text when `pattern` matches that text in lower case."""
    return _Writer(lowered, named=False).options(parse(pattern))


def for_text(text: str, lowered: bool = False) -> str:
    return _Writer(lowered, named=False).options(Group((literal(text),)))


@lru_cache(maxsize=1024)
def for_extraction(pattern: str) -> Extraction | None:
    """None if a loop's body can match nothing: the two engines then leave the loop at different points."""
    tree = parse(pattern)
    items = list(_walk(tree))
    if any(
        isinstance(item, Repeat) and item.most not in (0, 1) and _is_nullable(item.item) for item in items
    ):
        return None
    wanted = next(item for item in items if isinstance(item, Group) and item.wanted)
    chars = charsets.union(pair for item in _walk(wanted) if isinstance(item, Chars) for pair in item.chars)
    writer = _Writer(lowered=False, named=True)
    written = writer.item(tree) if tree.wanted else writer.options(tree)
    certain = _is_certain(tree)
    return Extraction(
        or_empty(written) if certain else rf"(?P<{GROUP}>)(?:{written}|\z)",
        charsets.bytes_of(chars),
        charsets.holds(chars, "\ufffd"),
        certain and not _is_nullable(wanted),
    )


def or_empty(pattern: str) -> str:
    """Falls back on an empty `GROUP` once the pattern has failed at every position."""
    return rf"{pattern}|\z(?P<{GROUP}>)"


def _walk(item: Item) -> Iterator[Item]:
    yield item
    if isinstance(item, Repeat):
        yield from _walk(item.item)
    elif isinstance(item, Group):
        for option in item.options:
            for inner in option:
                yield from _walk(inner)


def _is_nullable(item: Item) -> bool:
    if isinstance(item, Repeat):
        return item.least == 0 or _is_nullable(item.item)
    if isinstance(item, Group):
        return any(all(map(_is_nullable, option)) for option in item.options)
    return isinstance(item, Anchor)


def _is_certain(item: Item) -> bool:
    """Whether the wanted group takes part in every match."""
    if isinstance(item, Repeat):
        return item.least > 0 and _is_certain(item.item)
    if isinstance(item, Group):
        return item.wanted or all(any(map(_is_certain, option)) for option in item.options)
    return False


class _Writer(NamedTuple):
    lowered: bool
    named: bool

    def options(self, group: Group) -> str:
        return "|".join(map(self._sequence, group.options))

    def item(self, item: Item) -> str:
        if isinstance(item, Chars):
            return _set(charsets.before_lowering(item.chars) if self.lowered else item.chars)
        if isinstance(item, Anchor):
            return self._boundary(item, None, None) or item.spelling
        if isinstance(item, Repeat):
            inner = self.item(item.item)
            return (inner if isinstance(item.item, Chars | Group) else f"(?:{inner})") + _quantifier(item)
        opening = f"(?P<{GROUP}>" if item.wanted and self.named else "(?:"
        return f"{opening}{self.options(item)})"

    def _sequence(self, items: tuple[Item, ...]) -> str:
        items = tuple(self._ungrouped(items))
        neighbours = zip(items, (None, *items), (*items[1:], None), strict=False)
        return "".join(self._boundary(*three) or self.item(three[0]) for three in neighbours)

    def _ungrouped(self, items: tuple[Item, ...]) -> Iterator[Item]:
        for item in items:
            if isinstance(item, Group) and len(item.options) == 1 and not (item.wanted and self.named):
                yield from self._ungrouped(item.options[0])
            else:
                yield item

    def _boundary(self, item: Item, before: Item | None, after: Item | None) -> str | None:
        if not isinstance(item, Anchor) or item.spelling not in (r"\b", r"\B"):
            return None
        word = self.item(Chars(charsets.named(r"\w")))
        beside_word, beside_other = "!=" if item.spelling == r"\b" else "=!"
        if _is_word(after):
            return f"(?<{beside_word}{word})"
        if _is_word(before):
            return f"(?{beside_word}{word})"
        return f"(?:(?<={word})(?{beside_word}{word})|(?<!{word})(?{beside_other}{word}))"


def _is_word(item: Item | None) -> bool:
    """Whether the item is sure to match word characters, and at least one."""
    if isinstance(item, Repeat):
        return item.least > 0 and _is_word(item.item)
    word = charsets.named(r"\w")
    return isinstance(item, Chars) and charsets.union(item.chars + word) == word


def _quantifier(repeat: Repeat) -> str:
    if repeat.least == repeat.most:
        return f"{{{repeat.least}}}"
    short = {(0, None): "*", (1, None): "+", (0, 1): "?"}.get((repeat.least, repeat.most))
    return (short or f"{{{repeat.least},{repeat.most or ''}}}") + "?" * repeat.lazy


@lru_cache(maxsize=1024)
def _set(chars: CharSet) -> str:
    if not chars:
        return "(?:(?!))"
    if chars == charsets.EVERYTHING:
        return "(?s:.)"
    if len(chars) == 1 and chars[0][0] == chars[0][1]:
        return _character(chars[0][0], r"\.+*?()|[]{}^$")
    if chars[-1][1] < charsets.LAST:
        return f"[{_ranges(chars)}]"
    others = charsets.complement(chars)
    return "." if others == charsets.of("\n") else f"[^{_ranges(others)}]"


def _ranges(chars: CharSet) -> str:
    def member(code: int) -> str:
        return _character(code, r"\[]^-")

    def end(code: int) -> str:
        # regexp2 does not take `\-` for the end of a range.
        return r"\x2d" if code == ord("-") else member(code)

    return "".join(
        f"{end(low)}-{end(high)}" if high - low > 2 else "".join(map(member, range(low, high + 1)))
        for low, high in chars
    )


def _character(code: int, special: str) -> str:
    character = chr(code)
    if character.isprintable() and character not in _LOOK_ALIKES:
        return "\\" * (character in special) + character
    if code > 0xFFFF:
        return rf"\x{{{code:x}}}"
    return _ESCAPES.get(character) or (rf"\x{code:02x}" if code < 0x80 else rf"\u{code:04x}")
