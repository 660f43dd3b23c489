"""Builds the tree of an RE2 pattern from its tokens. `tree` shows an example.

Whether a pattern is valid is for RE2 to say. An invalid one gets a tree too, which means nothing.
"""

from collections.abc import Sequence
from functools import lru_cache

from policyql import effort
from policyql.regex import charsets, tokens
from policyql.regex.tree import (
    Alternation,
    Anchor,
    Character,
    CharacterClass,
    Concatenation,
    NamedClass,
    Repetition,
    Subpattern,
)

_ANCHORS = {
    "^": Anchor.TEXT_START,
    "$": Anchor.TEXT_END,
    r"\A": Anchor.TEXT_START,
    r"\z": Anchor.TEXT_END,
    r"\b": Anchor.WORD_BOUNDARY,
    r"\B": Anchor.NOT_WORD_BOUNDARY,
}
_MULTILINE_ANCHORS = _ANCHORS | {"^": Anchor.LINE_START, "$": Anchor.LINE_END}
_SPECIAL = frozenset("\\.+*?()|[{^$")


class _OpenGroup:
    """A group whose `)` is still to come."""

    def __init__(self, flags: frozenset[str], is_extracted: bool = False) -> None:
        self.flags = flags
        self.is_extracted = is_extracted
        self.options: list[list[Subpattern]] = [[]]

    def closed(self) -> Alternation:
        return Alternation(tuple([Concatenation(tuple(parts)) for parts in self.options]), self.is_extracted)


@effort.memoized(256)
def parse(pattern: bytes) -> Alternation:
    """Takes linear time and charges no effort: admitting a pattern pays for reading it."""
    group = _OpenGroup(frozenset())
    enclosing: list[_OpenGroup] = []
    has_capture = False
    for token in tokens.tokenize(pattern.decode(errors="surrogateescape")):
        parts = group.options[-1]
        if token[0] not in _SPECIAL:
            parts.append(_character(token, "i" in group.flags))
        elif token == "|":
            group.options.append([])
        elif tokens.opens_group(token):
            is_first_capture = tokens.opens_capture(token) and not has_capture
            has_capture = has_capture or is_first_capture
            enclosing.append(group)
            group = _OpenGroup(_flags_after(token, group.flags), is_first_capture)
        elif token == ")" and enclosing:
            enclosing[-1].options[-1].append(group.closed())
            group = enclosing.pop()
        elif tokens.sets_flags(token):
            group.flags = _flags_after(token, group.flags)
        elif not tokens.is_repeat(token):
            parts += _leaves(token, group.flags)
        elif parts:
            parts[-1] = _repetition(parts[-1], token, group.flags)
    group.is_extracted = not has_capture
    return group.closed()


def literal(text: str) -> Alternation:
    """The tree of a pattern that matches just this text."""
    return Alternation((Concatenation(tuple([Character(ord(each)) for each in text])),), is_extracted=True)


def _flags_after(token: str, flags: frozenset[str]) -> frozenset[str]:
    turned_on, turned_off = tokens.flag_changes(token)
    return flags.union(turned_on).difference(turned_off)


def _repetition(body: Subpattern, token: str, flags: frozenset[str]) -> Repetition:
    is_marked_lazy = token[1:].endswith("?")
    # `(?U)` swaps the meanings of `x*` and `x*?`.
    lazy = not is_marked_lazy if "U" in flags else is_marked_lazy
    return Repetition(body, *tokens.repeat_bounds(token), lazy)


# Patterns share their classes, such as `[0-9a-f]`.
@effort.memoized(256)
def _leaves(token: str, flags: frozenset[str]) -> Sequence[Subpattern]:
    """One leaf, except for quoted text, which has one for each character."""
    ignores_case = "i" in flags
    if token in _ANCHORS:
        return [(_MULTILINE_ANCHORS if "m" in flags else _ANCHORS)[token]]
    if token == ".":
        return [CharacterClass(token, () if "s" in flags else charsets.of("\n"), negated=True)]
    if token.startswith("["):
        negated, names, ranges = tokens.class_members(token)
        named = tuple(map(_named_class, sorted(names)))
        return [CharacterClass(token, charsets.union(ranges), named, negated, ignores_case)]
    if token.startswith(r"\Q"):
        return [Character(ord(each), ignores_case) for each in token[2:].removesuffix(r"\E")]
    if tokens.is_named_class(token):
        return [CharacterClass(token, names=(_named_class(token),), ignores_case=ignores_case)]
    return [Character(tokens.code_point(token), ignores_case)]


def _named_class(written: str) -> NamedClass:
    r"""Reads `[:^alpha:]`, `\D`, `\pL` or `\P{^Greek}`. A capital negates, and so does a `^`."""
    has_caret, has_capital = "^" in written, written[1].isupper()
    if written.startswith("["):
        return NamedClass(f"[{written.replace('^', '')}]", has_caret)
    if written[1] in "pP":
        return NamedClass(rf"\p{{{written[2:].strip('{^}')}}}", not has_caret if has_capital else has_caret)
    return NamedClass(written.lower(), has_capital)


@lru_cache(1024)
def _character(token: str, ignores_case: bool) -> Character:
    """Most of a pattern is the same few letters."""
    return Character(ord(token), ignores_case)
