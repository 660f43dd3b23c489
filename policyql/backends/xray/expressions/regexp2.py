r"""Writes an RE2 pattern so that regexp2, a port of .NET's engine, gives the same answers.

There `$` may match before a final line break, `\d`, `\s`, `\w` and `\b` may cover all of Unicode, and
`(?i)` folds other letters, depending on options that xray does not publish. So they are spelled out, except
for `(?i)` around the ASCII on which both agree:

    (?i)\bv(\d+)$    becomes    (?<![0-9A-Z_a-z])[Vv][0-9]+\z
"""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple, assert_never

from policyql.backends.xray.work import WorkBudget
from policyql.functions.text import lower
from policyql.regex import charsets
from policyql.regex.charsets import CharSet
from policyql.regex.classes import RANGE_COST, ClassExpander, case_cost
from policyql.regex.extraction import extracted_chars, guarantees
from policyql.regex.parser import literal, parse
from policyql.regex.tree import (
    Alternation,
    Anchor,
    Atom,
    Character,
    CharacterClass,
    Concatenation,
    Repetition,
    Subpattern,
    top_level,
    walk,
)

GROUP = "value"
_ESCAPES = {"\t": r"\t", "\n": r"\n", "\f": r"\f", "\r": r"\r"}
# Printable, but written as escapes so that nobody takes them for something else.
_LOOK_ALIKES = (charsets.LONG_S, charsets.KELVIN, charsets.DOTTED_I, "\ufffd")
_ANCHORS = {
    Anchor.TEXT_START: "^",
    Anchor.TEXT_END: r"\z",
    Anchor.LINE_START: "(?m:^)",
    Anchor.LINE_END: "(?m:$)",
}
# For a search inside a header's value, in the header lines. The blanks around a value are no part of it.
_VALUE_START = r"(?<=(?m:^)[^\n:]*:[ \t]*)"
VALUE_END = r"(?<![\t\r ])(?=[\t\r ]*(?m:$))"
WITHIN_VALUE = r"(?:(?<![\t\r ])|(?=.*[^\t\n\r ]))"
_VALUE_ANCHORS = {
    Anchor.TEXT_START: _VALUE_START,
    Anchor.TEXT_END: VALUE_END,
    Anchor.LINE_START: _VALUE_START,
    Anchor.LINE_END: VALUE_END,
}
_SPECIAL = r"\.+*?()|[]{}^$"
_SHORT_QUANTIFIERS = {(0, None): "*", (1, None): "+", (0, 1): "?"}
# Units of work: to read and write a character of a pattern, and besides that any node but a plain character.
_CHARACTER_COST = 64
_SYNTAX_COST = 256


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

    def __init__(self, work: WorkBudget | None = None) -> None:
        self._work = work or WorkBudget()
        self.classes = ClassExpander(self._work.spend)
        self._trees: dict[str, Alternation] = {}
        self._searches: dict[tuple[str, bool], str] = {}
        self._extractions: dict[str, Extraction | None] = {}
        self._sets: dict[tuple[CharSet, bool], str] = {}

    def for_search(self, pattern: str, lowered: bool = False) -> str:
        """With `lowered`, the result matches a text when `pattern` matches that text in lower case."""
        if (pattern, lowered) not in self._searches:
            self._searches[pattern, lowered] = _PatternWriter(self, lowered).options(self._tree(pattern))
        return self._searches[pattern, lowered]

    def for_text(self, text: str, lowered: bool = False) -> str:
        """A pattern that matches just this text."""
        self._work.spend(_CHARACTER_COST * len(text))
        return _PatternWriter(self, lowered).options(literal(text))

    def for_header_value(self, pattern: str) -> str:
        """As `for_search`, but it stays on its line, and its anchors are the ends of a header's value."""
        return _PatternWriter(self, in_header=True).options(self._tree(pattern))

    def for_header_text(self, text: str, lowered: bool) -> str:
        """As `for_text`, but it stays on its line."""
        self._work.spend(_CHARACTER_COST * len(text))
        return _PatternWriter(self, lowered, in_header=True).options(literal(text))

    def for_extraction(self, pattern: str) -> Extraction | None:
        """None if a loop's body can match nothing: the two engines then leave it at different points."""
        if pattern not in self._extractions:
            self._extractions[pattern] = self._extraction(self._tree(pattern))
        return self._extractions[pattern]

    def for_character(self, code: int) -> str:
        """A pattern that matches just this character."""
        written = _character(code, _SPECIAL)
        self._work.spend(RANGE_COST + len(written))
        return written

    def for_set(self, chars: CharSet, lowered: bool) -> str:
        """A pattern that matches one of these characters."""
        if (written := self._sets.get((chars, lowered))) is None:
            if lowered:
                self._work.spend(2 * case_cost(chars))
            written = self._sets[chars, lowered] = _set(_before_lowering(chars) if lowered else chars)
            self._work.spend(RANGE_COST * len(written))
        self._work.spend(RANGE_COST + len(written))
        return written

    def _tree(self, pattern: str) -> Alternation:
        if pattern not in self._trees:
            self._work.spend(_CHARACTER_COST * len(pattern))
            root = self._trees[pattern] = parse(pattern.encode())
            self._work.spend(sum(_SYNTAX_COST for node in walk(root) if not isinstance(node, Character)))
        return self._trees[pattern]

    def _extraction(self, root: Alternation) -> Extraction | None:
        sure = guarantees(root)
        if not sure.loops_advance:
            return None
        chars = extracted_chars(root, self.classes)
        writer = _PatternWriter(self, names_group=True)
        written = writer.write(root) if root.is_extracted else writer.options(root)
        return Extraction(
            pattern=or_empty(written) if sure.sets_group else rf"(?P<{GROUP}>)(?:{written}|\z)",
            alphabet=charsets.bytes_of(chars),
            admits_invalid=charsets.holds(chars, "\ufffd"),
            never_empty=sure.fills_group,
        )


def or_empty(pattern: str) -> str:
    """Falls back on an empty `GROUP` once the pattern has failed at every position."""
    return rf"{pattern}|\z(?P<{GROUP}>)"


class _PatternWriter(NamedTuple):
    translator: Translator
    # Whether the tree is to match the subject in lower case, though regexp2 is given it as it is.
    lowered: bool = False
    # Whether the extracted group is written as `GROUP`. No other group captures.
    names_group: bool = False
    # Whether the tree is to match within one value of the header lines.
    in_header: bool = False

    def options(self, node: Alternation) -> str:
        """The alternation without parentheses around it."""
        return "|".join(map(self._sequence, node.options))

    def write(
        self, node: Subpattern, before: Subpattern | None = None, after: Subpattern | None = None
    ) -> str:
        """The neighbours, where they are known, make a word boundary shorter."""
        match node:
            case Character() if self._stands_for_itself(node):
                return self.translator.for_character(node.code)
            case Character() | CharacterClass():
                chars = self.translator.classes.chars(node)
                return self.translator.for_set(_on_one_line(chars) if self.in_header else chars, self.lowered)
            case Anchor():
                anchors = _VALUE_ANCHORS if self.in_header else _ANCHORS
                return anchors.get(node) or self._word_boundary(node, before, after)
            case Repetition():
                body = self.write(node.body)
                is_one_unit = isinstance(node.body, Atom | Alternation)
                return (body if is_one_unit else f"(?:{body})") + _quantifier(node)
            case Concatenation():
                return self._sequence(node)
            case Alternation():
                opening = f"(?P<{GROUP}>" if self._is_named(node) else "(?:"
                return f"{opening}{self.options(node)})"
            case _:
                assert_never(node)

    def _stands_for_itself(self, node: Character) -> bool:
        """True of most characters, which then need no set."""
        return not (node.ignores_case or self.lowered or self.in_header)

    def _is_named(self, node: Alternation) -> bool:
        return node.is_extracted and self.names_group

    def _sequence(self, node: Concatenation) -> str:
        parts = self._without_needless_groups(node)
        written = list(map(self.write, parts, [None, *parts], [*parts[1:], None]))
        if self.lowered or self.in_header or not any(map(_folds_alike, parts)):
            return "".join(written)
        pieces = []
        for folds, group in groupby(zip(parts, written, strict=True), lambda pair: _folds_alike(pair[0])):
            run, spelled = zip(*group, strict=True)
            pieces.append(min("".join(spelled), _ignoring_case(run), key=len) if folds else "".join(spelled))
        return "".join(pieces)

    def _without_needless_groups(self, node: Concatenation) -> list[Subpattern]:
        parts: list[Subpattern] = []
        for part in node.parts:
            if isinstance(part, Alternation) and len(part.options) == 1 and not self._is_named(part):
                parts += self._without_needless_groups(part.options[0])
            else:
                parts.append(part)
        return parts

    def _word_boundary(self, anchor: Anchor, before: Subpattern | None, after: Subpattern | None) -> str:
        r"""`\b` or `\B` as lookarounds. If one side is sure to be a word, only the other needs a look."""
        word = self.translator.for_set(charsets.named(r"\w"), self.lowered)
        # The sign of the lookaround: across `\b`, a word faces no word, and anything else faces a word.
        facing_word, facing_other = ("!", "=") if anchor is Anchor.WORD_BOUNDARY else ("=", "!")
        if self._is_word(_at_edge(after, 0)):
            return f"(?<{facing_word}{word})"
        if self._is_word(_at_edge(before, -1)):
            return f"(?{facing_word}{word})"
        return f"(?:(?<={word})(?{facing_word}{word})|(?<!{word})(?{facing_other}{word}))"

    def _is_word(self, node: Subpattern | None) -> bool:
        """Whether the node is sure to match word characters, and at least one."""
        if isinstance(node, Repetition):
            return node.least > 0 and self._is_word(node.body)
        word = charsets.named(r"\w")
        return isinstance(node, Atom) and charsets.union(self.translator.classes.chars(node) + word) == word


def _at_edge(node: Subpattern | None, edge: int) -> Subpattern | None:
    """The first or the last part within a group that has no `|`."""
    while isinstance(node, Alternation) and (parts := top_level(node)):
        node = parts[edge]
    return node


def _folds_alike(node: Subpattern) -> bool:
    """Whether regexp2's `(?i)` can stand for RE2's. It would let `i` match a dotted capital I."""
    return (
        isinstance(node, Character) and node.ignores_case and node.code < 128 and chr(node.code) not in "iI"
    )


def _ignoring_case(run: Sequence[Character]) -> str:
    """regexp2 compares in lower case, which leaves the long s apart from `s`."""
    letters = [r"[s\u017f]" if chr(each.code) in "sS" else _character(each.code, _SPECIAL) for each in run]
    return f"(?i:{''.join(letters)})"


def _on_one_line(chars: CharSet) -> CharSet:
    return charsets.complement(charsets.union([*charsets.complement(chars), *charsets.of("\n")]))


def _quantifier(node: Repetition) -> str:
    if node.least == node.most:
        return f"{{{node.least}}}"
    greedy = _SHORT_QUANTIFIERS.get((node.least, node.most)) or f"{{{node.least},{node.most or ''}}}"
    return f"{greedy}?" if node.lazy else greedy


def _before_lowering(chars: CharSet) -> CharSet:
    """The characters that `lower` turns into one of these."""
    letters = [letter.code for letter in charsets.cased_in(chars)]
    uncased = charsets.complement(charsets.union([*charsets.complement(chars), *charsets.of_codes(letters)]))
    sources = _lowered_from(ascii_only=charsets.is_ascii(chars))
    lowered_to_these = charsets.of_codes(source for code in letters for source in sources.get(code, ()))
    return charsets.union([*uncased, *lowered_to_these])


@cache
def _lowered_from(ascii_only: bool) -> dict[int, list[int]]:
    """For each letter in lower case, the letters that `lower` turns into it, itself included."""
    cased = charsets.cased_characters(ascii_only)
    sources: dict[int, list[int]] = {}
    for character, lowered in zip(cased, lower(cased.encode()).decode(), strict=True):
        sources.setdefault(ord(lowered), []).append(ord(character))
    return sources


def _set(chars: CharSet) -> str:
    """A character, a class, or a negated class if the set runs to the end of Unicode."""
    if len(chars) == 1 and chars[0][0] == chars[0][1]:
        return _character(chars[0][0], _SPECIAL)
    if not chars:
        return "(?:(?!))"
    if chars == charsets.EVERYTHING:
        return "(?s:.)"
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
        return f"\\{character}" if character in special else character
    if code > 0xFFFF:
        return rf"\x{{{code:x}}}"
    return _ESCAPES.get(character) or (rf"\x{code:02x}" if code < 0x80 else rf"\u{code:04x}")
