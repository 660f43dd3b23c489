r"""Walks two patterns side by side, to give the texts on which they could differ.

Each pattern becomes a nondeterministic automaton. A breadth-first search visits every pair of sets of states
that some text leads to. For `ab|cd` and `ab|ce`, with the positions that are left to match:

    text    first    second
    ""      ab, cd   ab, ce
    "c"     d        e
    "cd"    matched  -          a text that only the first matches

If the search ends, no other text can be matched by just one of them.
"""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, assert_never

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

_MOST_STATES = 50_000
# In states visited: about a second.
_MOST_WORK = 1_500_000
_MATCHED = 0
_WORD: CharSet = ((48, 57), (65, 90), (95, 95), (97, 122))
# Where a new kind of character begins in any pattern: around line feed, visible ASCII and the surrogates.
_FIXED_BOUNDS = (0, 10, 11, 32, 33, 127, 0xD800, 0xE000, 0x110000)
# All that an anchor asks of a neighbouring character is which of these it is like. "" is an end of the text.
_NEIGHBOURS = ("", "\n", "a", " ")


class TooIntricateError(Exception):
    """The search was given up, so the patterns may differ on a text that it did not give."""


class Probe(NamedTuple):
    text: bytes
    # Whether a match of just one of the patterns ends there.
    is_one_sided: bool


class _State(NamedTuple):
    # The characters that it takes, or the anchor that must hold. None if it only branches.
    condition: CharSet | Anchor | None
    following: list[int]


class _Automaton:
    def __init__(self, pattern: bytes) -> None:
        self._expander = ClassExpander()
        self.states = [_State(None, [])]
        try:
            self.start = self._build(parse(pattern), _MATCHED)
        except RecursionError:
            raise TooIntricateError from None

    def _add(self, condition: CharSet | Anchor | None, *following: int) -> int:
        if len(self.states) > _MOST_STATES:
            raise TooIntricateError
        self.states.append(_State(condition, list(following)))
        return len(self.states) - 1

    def _build(self, node: Subpattern, after: int) -> int:
        """The state that matches the node and goes on to `after`."""
        match node:
            case Character() | CharacterClass():
                return self._add(tuple(self._expander.chars(node)), after)
            case Anchor():
                return self._add(node, after)
            case Concatenation():
                for part in reversed(node.parts):
                    after = self._build(part, after)
                return after
            case Alternation():
                return self._add(None, *[self._build(option, after) for option in node.options])
            case Repetition():
                return self._repeated(node, after)
            case _:
                assert_never(node)

    def _repeated(self, node: Repetition, after: int) -> int:
        if node.most is None:
            entry = self._add(None, after)
            self.states[entry].following.append(self._build(node.body, entry))
        else:
            entry = after
            for _ in range(node.most - node.least):
                entry = self._add(None, after, self._build(node.body, entry))
        for _ in range(node.least):
            entry = self._build(node.body, entry)
        return entry

    def reached(self, states: frozenset[int], before: str, after: str) -> set[int]:
        """The states that these lead to between two such neighbours, without taking a character."""
        seen, pending = set(states), list(states)
        while pending:
            condition, following = self.states[pending.pop()]
            if condition is None or (isinstance(condition, Anchor) and _holds(condition, before, after)):
                pending += [each for each in following if each not in seen]
                seen.update(following)
        return seen


def _holds(anchor: Anchor, before: str, after: str) -> bool:
    is_boundary = (before == "a") != (after == "a")
    return {
        Anchor.TEXT_START: before == "",
        Anchor.TEXT_END: after == "",
        Anchor.LINE_START: before in ("", "\n"),
        Anchor.LINE_END: after in ("", "\n"),
        Anchor.WORD_BOUNDARY: is_boundary,
        Anchor.NOT_WORD_BOUNDARY: not is_boundary,
    }[anchor]


class Product:
    """The automata of two patterns."""

    def __init__(self, first: bytes, second: bytes) -> None:
        self._automata = (_Automaton(first), _Automaton(second))
        conditions = {state.condition for each in self._automata for state in each.states}
        self.has_anchors = any(isinstance(each, Anchor) for each in conditions)
        sets = [each for each in conditions if isinstance(each, tuple)]
        self._alphabet = _representatives([*sets, _WORD, ((10, 10),)])
        self._members = {each: [c for c in self._alphabet if charsets.holds(each, c)] for each in sets}
        self._work = 0

    def probes(self, anywhere: bool) -> Iterator[Probe]:
        """A text for each way in which a match can end. It starts with the text, or else `anywhere` in it."""
        self._work = 0
        starts = tuple(frozenset([each.start]) for each in self._automata)
        seen, pending = {(starts, "", False)}, deque([(starts, "", False, "")])
        while pending:
            # A text that holds a match does not stand for one that holds none.
            sets, before, holds_match, text = pending.popleft()
            for after in _NEIGHBOURS if self.has_anchors else ("",):
                reached = [a.reached(s, before, after) for a, s in zip(self._automata, sets, strict=True)]
                matched = [_MATCHED in each for each in reached]
                if any(matched):
                    yield Probe((text + after).encode(), not all(matched))
                for character, moved in self._moves(reached, after):
                    if anywhere:
                        moved = tuple(each | start for each, start in zip(moved, starts, strict=True))
                    place = (moved, after, anywhere and (holds_match or any(matched)))
                    if place not in seen:
                        seen.add(place)
                        pending.append((*place, text + character))
                    elif any(matched):
                        # A match may go on here, and the patterns may disagree on how far.
                        yield Probe((text + character).encode(), False)

    def _moves(self, reached: list[set[int]], like: str) -> Iterator[tuple[str, tuple[frozenset[int], ...]]]:
        """Where each character leads, of those that are like this neighbour."""
        targets: list[dict[str, list[int]]] = [{}, {}]
        for automaton, states, moves in zip(self._automata, reached, targets, strict=True):
            for condition, following in (automaton.states[each] for each in states):
                characters = self._members[condition] if isinstance(condition, tuple) else []
                self._work += 1 + len(characters)
                for character in characters:
                    moves.setdefault(character, []).append(following[0])
        self._work += 2 * len(self._alphabet)
        if self._work > _MOST_WORK:
            raise TooIntricateError
        for character in self._alphabet:
            if not self.has_anchors or _neighbour_like(character) == like:
                yield character, tuple(frozenset(each.get(character, ())) for each in targets)


def _neighbour_like(character: str) -> str:
    if character == "\n":
        return character
    return "a" if charsets.holds(_WORD, character) else " "


def _representatives(sets: list[CharSet]) -> list[str]:
    """One of each kind of character that the sets tell apart. Visible ones come first."""
    bounds = {*_FIXED_BOUNDS, *(bound for each in sets for low, high in each for bound in (low, high + 1))}
    firsts = [chr(low) for low, _ in pairwise(sorted(bounds)) if not 0xD800 <= low < 0xE000]
    kinds: dict[tuple[bool, ...], str] = {}
    for character in sorted(firsts, key=lambda each: (not "!" <= each <= "~", not each.isalnum())):
        kinds.setdefault(tuple(charsets.holds(each, character) for each in sets), character)
    return list(kinds.values())
