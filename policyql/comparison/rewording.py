"""Finds the changes inside a test or a value that making each test decide would not show.

A server on which `body matches "a|b|c"` just holds, and one on which it just fails, say nothing of the `c`.
So a pattern or a word that only one version looks for must be shown to be like what the other has in its
place. If it is not, and no server tells the versions apart either, the outcome is `unknown`. The same goes
for a function such as `trim`, which may change nothing in the values that were tried, and for a loop's rows.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from policyql import ir
from policyql.comparison.pairs import Pair
from policyql.comparison.patterns import Likeness, likeness
from policyql.comparison.readings import EXTRACTS, Reading, readings_of
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import calls_to, rule_expressions
from policyql.optimiser import optimise
from policyql.testing.spelling import spell

_MOST_RIVALS = 3
_MOST_READINGS = 12
_OTHER = {"old": "new", "new": "old"}
# Each of these differs from its absence, or from its like, on only some values.
_SUBTLE = (
    "has_header",
    *(
        name
        for name, builtin in BUILTINS.items()
        if builtin.group in (Group.TEXT, Group.CODEC, Group.CONVERSION) and name not in EXTRACTS
    ),
)


class Rivalry(NamedTuple):
    """A reading that only one side has, beside what the other side may have in its place."""

    label: str
    reading: Reading
    # One, or several that count as alternatives.
    rivals: tuple[Reading, ...]
    likeness: Likeness


class Rewording:
    def __init__(self, pair: Pair) -> None:
        self._sides = pair.sides if pair.old.rules and pair.new.rules and not pair.has_same_rules else ()

    @cached_property
    def _rules(self) -> dict[str, list[ir.Rule]]:
        """By each side's label. The optimiser takes out what provably changes nothing."""
        return {side.label: list(map(optimise, side.rules)) for side in self._sides}

    @cached_property
    def _changed(self) -> dict[str, list[Reading]]:
        """The readings that only one side has, by its label."""
        readings = {
            label: {each.key: each for rule in rules for each in readings_of(rule)}
            for label, rules in self._rules.items()
        }
        return {
            label: [each for key, each in own.items() if key not in readings[_OTHER[label]]]
            for label, own in readings.items()
        }

    @cached_property
    def rivalries(self) -> list[Rivalry]:
        found = []
        for label, readings in self._changed.items():
            for reading in readings[:_MOST_READINGS]:
                for rivals in _likely_rivals(reading, self._changed[_OTHER[label]]):
                    by_part = all(each.is_extracted for each in (reading, *rivals))
                    result = likeness(reading.pattern, _any_of(rivals), by_part)
                    found.append(Rivalry(label, reading, rivals, result))
                    if result.is_shown:
                        break
        return found

    def doubts(self) -> Iterator[str]:
        alike = [each for each in self.rivalries if each.likeness.is_shown]
        settled = {reading.key for each in alike for reading in (each.reading, *each.rivals)}
        for label, readings in self._changed.items():
            for reading in readings:
                if reading.key not in settled:
                    test = spell(reading.test)
                    yield f"no text was found on which this change in the {label} version matters: {test}"
        for label, rules in self._rules.items():
            others = self._rules[_OTHER[label]]
            for function in sorted(name for name, _ in _subtle_calls(rules) - _subtle_calls(others)):
                yield f"no value was found on which the {label} version's `{function}` matters"
            if _rows(others) and _rows(rules) - _rows(others):
                yield f"no server was found on which a changed row of the {label} version's `for` matters"


def _likely_rivals(reading: Reading, changed: Sequence[Reading]) -> list[tuple[Reading, ...]]:
    others = [each for each in changed if each.sources == reading.sources]
    others.sort(key=lambda other: -SequenceMatcher(None, reading.pattern, other.pattern).quick_ratio())
    tests = tuple(each for each in others if not each.is_extracted)
    return [(each,) for each in others[:_MOST_RIVALS]] + ([tests] if len(tests) > 1 else [])


def _any_of(readings: Sequence[Reading]) -> bytes:
    return b"|".join(b"(?:%b)" % each.pattern for each in readings) if readings[1:] else readings[0].pattern


def _subtle_calls(rules: Sequence[ir.Rule]) -> set[tuple[str, tuple[ir.Expression, ...]]]:
    """Each with its constant arguments."""
    return {
        (call.function, tuple(each for each in call.arguments if isinstance(each, ir.Constant)))
        for call in calls_to(_SUBTLE, *(root for rule in rules for root in rule_expressions(rule)))
    }


def _rows(rules: Sequence[ir.Rule]) -> set[frozenset[ir.Expression]]:
    """The constants of each row of each loop."""
    rows = (row for rule in rules for loop in rule.loops for row in loop.rows)
    return {frozenset(each for each in row if isinstance(each, ir.Constant)) for row in rows}
