r"""Writes an RE2 pattern so that regexp2, a port of .NET's engine, gives the same answers.

There `$` may match before a final line break, `\d`, `\s`, `\w` and `\b` may cover all of Unicode, and
`(?i)` folds other letters, depending on options that xray does not publish. So none of them is written.
"""

from typing import NamedTuple

from policyql.backends.xray.work import Work
from policyql.regex import charsets
from policyql.regex.charsets import CharSet
from policyql.regex.parser import (
    RANGE_COST,
    Anchor,
    Chars,
    Group,
    Item,
    Repeat,
    case_cost,
    literal,
    parse,
)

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


class Translator:
    """Translates the patterns of one rule, each of them once, and charges `work` for that."""

    def __init__(self, work: Work | None = None) -> None:
        self._work = work or Work()
        self._trees: dict[str, Group] = {}
        self._searches: dict[tuple[str, bool], str] = {}
        self._extractions: dict[str, Extraction | None] = {}
        self._sets: dict[tuple[CharSet, bool], str] = {}

    def for_search(self, pattern: str, lowered: bool = False) -> str:
        """With `lowered`, the result matches a text when `pattern` matches that text in lower case."""
        if (pattern, lowered) not in self._searches:
            self._searches[pattern, lowered] = _Writer(self, lowered, named=False).options(
                self._tree(pattern)
            )
        return self._searches[pattern, lowered]

    def for_text(self, text: str, lowered: bool = False) -> str:
        return _Writer(self, lowered, named=False).options(literal(text, self._work))

    def for_extraction(self, pattern: str) -> Extraction | None:
        """None if a loop's body can match nothing: the two engines then leave it at different points."""
        if pattern not in self._extractions:
            self._extractions[pattern] = self._extraction(self._tree(pattern))
        return self._extractions[pattern]

    def for_set(self, chars: CharSet, lowered: bool) -> str:
        if (written := self._sets.get((chars, lowered))) is None:
            self._work.spend(2 * case_cost(chars) if lowered else 0)
            written = self._sets[chars, lowered] = _set(charsets.before_lowering(chars) if lowered else chars)
            self._work.spend(RANGE_COST * len(written))
        self._work.spend(RANGE_COST + len(written))
        return written

    def _tree(self, pattern: str) -> Group:
        if pattern not in self._trees:
            self._trees[pattern] = parse(pattern, self._work)
        return self._trees[pattern]

    def _extraction(self, tree: Group) -> Extraction | None:
        items = _walk(tree)
        nullable = _nullable_among(items)
        loops = (item for item in items if isinstance(item, Repeat) and item.most not in (0, 1))
        if any(id(loop.item) in nullable for loop in loops):
            return None
        wanted = next(item for item in items if isinstance(item, Group) and item.wanted)
        sets = {item.chars for item in _walk(wanted) if isinstance(item, Chars)}
        chars = charsets.union(pair for each in sets for pair in each)
        writer = _Writer(self, lowered=False, named=True)
        written = writer.item(tree) if tree.wanted else writer.options(tree)
        certain = _is_certain(tree)
        return Extraction(
            or_empty(written) if certain else rf"(?P<{GROUP}>)(?:{written}|\z)",
            charsets.bytes_of(chars),
            charsets.holds(chars, "\ufffd"),
            certain and id(wanted) not in nullable,
        )


def or_empty(pattern: str) -> str:
    """Falls back on an empty `GROUP` once the pattern has failed at every position."""
    return rf"{pattern}|\z(?P<{GROUP}>)"


def _walk(root: Item) -> list[Item]:
    """Every item, each before those inside it."""
    items = [root]
    for item in items:
        if isinstance(item, Repeat):
            items.append(item.item)
        elif isinstance(item, Group):
            items.extend(inner for option in item.options for inner in option)
    return items


def _nullable_among(items: list[Item]) -> set[int]:
    """The identities of those items from `_walk` that can match nothing."""
    found: set[int] = set()
    for item in reversed(items):
        if isinstance(item, Repeat):
            is_nullable = item.least == 0 or id(item.item) in found
        elif isinstance(item, Group):
            is_nullable = any(found.issuperset(map(id, option)) for option in item.options)
        else:
            is_nullable = isinstance(item, Anchor)
        if is_nullable:
            found.add(id(item))
    return found


def _is_certain(item: Item) -> bool:
    """Whether the wanted group takes part in every match."""
    if isinstance(item, Repeat):
        return item.least > 0 and _is_certain(item.item)
    if isinstance(item, Group):
        return item.wanted or all(any(map(_is_certain, option)) for option in item.options)
    return False


class _Writer(NamedTuple):
    translator: Translator
    lowered: bool
    named: bool

    def options(self, group: Group) -> str:
        return "|".join(map(self._sequence, group.options))

    def item(self, item: Item) -> str:
        if isinstance(item, Chars):
            return self.translator.for_set(item.chars, self.lowered)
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

    def _ungrouped(self, items: tuple[Item, ...]) -> list[Item]:
        flat: list[Item] = []
        for item in items:
            if isinstance(item, Group) and len(item.options) == 1 and not (item.wanted and self.named):
                flat += self._ungrouped(item.options[0])
            else:
                flat.append(item)
        return flat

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
