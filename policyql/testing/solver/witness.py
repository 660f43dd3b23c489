r"""Finds a text that an RE2 pattern matches.

For `^v(\d+|x)\b` the first try takes the first option and the fewest repeats, which gives `v42`: a repeated
class becomes a word or a number where one fits. Anchors are
not solved for: RE2 checks each try, and later tries choose at random.
"""

from random import Random
from typing import NamedTuple, assert_never

from policyql import effort
from policyql.functions.patterns import extract, matches
from policyql.regex import charsets
from policyql.regex.charsets import CharSet
from policyql.regex.classes import ClassExpander
from policyql.regex.parser import parse
from policyql.regex.tree import (
    Alternation,
    Anchor,
    Character,
    CharacterClass,
    Concatenation,
    Repetition,
    Subpattern,
)

_SEPARATORS = "-/. "
_PREFERRED = "7aZ_" + _SEPARATORS
_FIRST_VISIBLE, _LAST_VISIBLE = ord("!"), ord("~")
# What a repeated class is spelled as, if it holds all the characters.
_WORDS = ("sample", "1.2.3", "42", "SAMPLE")
_TRIES = 12
_LONGEST_COMPLETION = 8
# The most turns that a repeat takes beyond those that it must.
_EXTRA_TURNS = 2
# Extra turns multiply in nested repeats, so they are taken only this often in one try.
_REPEATS_WITH_EXTRA_TURNS = 1000


class Witness(NamedTuple):
    text: bytes
    # Whether the pattern ties it to the start of the subject, to the end, or to the start of a line.
    at_start: bool
    at_end: bool
    own_line: bool


@effort.memoized(4096)
def witness(pattern: bytes, group: bytes | None = None, variant: int = 0) -> Witness | None:
    """With `group`, `extract` gives that text from the witness; if it is empty, any text but none."""
    root, expander = parse(pattern), ClassExpander()
    for seed in range(variant, variant + _TRIES):
        found = _Speller(expander, Random(seed) if seed else None, group).spell(root)
        if matches(found.text, pattern) and _gives(group, extract(found.text, pattern)):
            return found
    return None


def witness_holding(pattern: bytes, part: bytes, variant: int = 0) -> Witness | None:
    r"""One from which `extract` gives a text that holds `part`: for `v(\d+\.\d+)` and `2.`, `v2.42`."""
    usual = witness(pattern, b"", variant)
    if usual is None:
        return None
    rest = extract(usual.text, pattern)[:_LONGEST_COMPLETION]
    completed = [part + rest[cut:] for cut in range(len(rest))] + [
        rest[:cut] + part for cut in range(1, len(rest) + 1)
    ]
    # One character, such as the slash of a path, is not much of a value.
    texts = [part, *completed] if len(part) > 1 else [*completed[:1], part, *completed]
    return next(filter(None, (witness(pattern, text, variant) for text in texts)), None)


def _gives(group: bytes | None, extracted: bytes) -> bool:
    if group is None:
        return True
    return extracted == group if group else extracted != b""


def _choices(fitting: list[str], is_extracted: bool) -> list[str]:
    r"""The first few, and what lets a `\b` hold.

    That is a space, but in an extracted text another separator if one fits. Such a text may go into a
    request, and nuclei cuts a raw request's path at a space.
    """
    if " " not in fitting:
        return fitting[:3]
    separator = next(each for each in fitting if each in _SEPARATORS) if is_extracted else " "
    return [*fitting[:3], separator, separator]


class _Speller:
    """Makes one try. Without `random`, takes the first option and the fewest repeats."""

    def __init__(self, expander: ClassExpander, random: Random | None, group: bytes | None) -> None:
        self._expander = expander
        self._random = random
        self._group = group
        self._repeats_seen = 0

    def spell(self, root: Alternation) -> Witness:
        text = bytearray()
        anchors: set[Anchor] = set()
        # What is still to be spelled, last first, and whether it is in a group that must not be empty.
        pending: list[tuple[Subpattern, bool]] = [(root, False)]
        while pending:
            node, must_fill = pending.pop()
            match node:
                case CharacterClass(".") if not self._random:
                    text += b"."
                case Character() | CharacterClass():
                    text += self._character(self._expander.chars(node), must_fill).encode(errors="replace")
                case Anchor():
                    anchors.add(node)
                case Repetition() if word := self._word(node, must_fill):
                    text += word.encode()
                case Repetition():
                    pending += [(node.body, must_fill)] * self._turns(node, must_fill)
                case Concatenation():
                    pending += [(part, must_fill) for part in reversed(node.parts)]
                case Alternation() if node.is_extracted and self._group:
                    text += self._group
                case Alternation():
                    option = self._random.choice(node.options) if self._random else node.options[0]
                    pending.append((option, must_fill or (node.is_extracted and self._group is not None)))
                case _:
                    assert_never(node)
        return Witness(
            bytes(text),
            at_start=Anchor.TEXT_START in anchors,
            at_end=Anchor.TEXT_END in anchors,
            own_line=Anchor.LINE_START in anchors,
        )

    def _word(self, repetition: Repetition, must_fill: bool) -> str:
        is_wanted = must_fill or repetition.least > 0
        if self._random or not is_wanted or not isinstance(repetition.body, CharacterClass):
            return ""
        chars, most = self._expander.chars(repetition.body), repetition.most
        for word in _WORDS:
            if all(charsets.holds(chars, each) for each in word):
                return (word * repetition.least)[: max(repetition.least, len(word))][:most] or word[:most]
        return ""

    def _turns(self, repetition: Repetition, must_fill: bool) -> int:
        self._repeats_seen += 1
        if self._repeats_seen > _REPEATS_WITH_EXTRA_TURNS:
            extra = 0
        elif self._random:
            extra = self._random.randrange(_EXTRA_TURNS + 1)
        else:
            is_blank = isinstance(repetition.body, CharacterClass) and repetition.body.written == r"\s"
            extra = _EXTRA_TURNS if must_fill and repetition.most != 1 and not is_blank else 0
        turns = repetition.least + extra
        return turns if repetition.most is None else min(turns, repetition.most)

    def _character(self, chars: CharSet, is_extracted: bool) -> str:
        """One of these, visible if that can be."""
        if fitting := [each for each in _PREFERRED if charsets.holds(chars, each)]:
            return self._random.choice(_choices(fitting, is_extracted)) if self._random else fitting[0]
        visible = [
            max(low, _FIRST_VISIBLE) for low, high in chars if high >= _FIRST_VISIBLE and low <= _LAST_VISIBLE
        ]
        if visible:
            return chr(visible[-1])
        return chr(chars[0][0]) if chars else "\0"
