"""Sets of ints, versions or strings, as sorted half-open intervals.

Each of these types has a next value for every value, so `<=` and `==` need no closed ends.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from policyql import effort, ir
from policyql.functions.numbers import version_key
from policyql.functions.operators import MIRRORED

# An int, the parts of a version, or a string's bytes; as tuples, so that one value is above them all.
Point = tuple[Any, ...]
Intervals = list[tuple[Point, Point]]
TOP: Point = (float("inf"),)


class Domain(NamedTuple):
    """All the values that something can have. `high` is excluded."""

    low: Point = ()
    high: Point = TOP

    def where(self, operator: str, constant: ir.Constant) -> Intervals:
        """The values for which `value OPERATOR constant` is true."""
        at, after = point_and_next(constant)
        if operator == "!=":
            return self.complement(self.where("==", constant))
        start = {"==": at, ">=": at, ">": after}.get(operator, self.low)
        end = {"==": after, "<=": after, "<": at}.get(operator, self.high)
        start, end = max(start, self.low), min(end, self.high)
        return [(start, end)] if start < end else []

    def where_holds(self, test: ir.Expression) -> Intervals:
        """The values for which a test that has a `compared_value` is true."""
        match test:
            case ir.Compare(operator, _, ir.Constant() as constant):
                return self.where(operator, constant)
            case ir.Compare(operator, ir.Constant() as constant):
                return self.where(MIRRORED[operator], constant)
            case ir.Member(_, options):
                return union(self.where("==", each) for each in options if isinstance(each, ir.Constant))
            case ir.Not():
                return self.complement(self.where_holds(test.operand))
            case ir.Logic():
                sets = [self.where_holds(operand) for operand in test.operands]
                return union(sets) if test.operator == "or" else self.intersection(sets)
        raise TypeError(f"{test!r} compares no value with constants")

    def complement(self, intervals: Intervals) -> Intervals:
        ends = [self.low, *(end for interval in intervals for end in interval), self.high]
        return [(start, end) for start, end in zip(ends[::2], ends[1::2], strict=True) if start < end]

    def intersection(self, sets: Iterable[Intervals]) -> Intervals:
        return self.complement(union(map(self.complement, sets)))


def union(sets: Iterable[Intervals]) -> Intervals:
    merged: Intervals = []
    for start, end in sorted(interval for intervals in sets for interval in intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def point_and_next(constant: ir.Constant) -> tuple[Point, Point]:
    """Where the constant lies, and where the next value of its type does."""
    value = constant.value
    if isinstance(value, int):
        return (int(value),), (value + 1,)
    assert isinstance(value, bytes), "lists are compared only in tests"
    # A version's key never ends in 0, so nothing lies between it and the same key with a 0 added.
    point = version_key(value) if constant.type is ir.Type.VERSION else (len(value), 0, value)
    return point, (*point, 0)


def compared_value(test: ir.Expression) -> ir.Expression | None:
    """The one value that the test compares with constants, if that is all it does."""
    effort.spend()
    match test:
        case ir.Compare(_, subject, constant) if _is_bound(constant):
            return subject
        case ir.Compare(_, constant, subject) if _is_bound(constant):
            return subject
        case ir.Member(subject, options) if all(map(_is_bound, options)):
            return subject
        case ir.Not(operand):
            # A negated test also holds where there is no version, which no set of versions can say.
            found = compared_value(operand)
            return found if found and found.type is not ir.Type.VERSION else None
        case ir.Logic(_, (first, *others)) if found := compared_value(first):
            return found if all(compared_value(other) == found for other in others) else None
    return None


def _is_bound(constant: ir.Expression) -> bool:
    if not isinstance(constant, ir.Constant):
        return False
    if constant.type is ir.Type.VERSION:
        return constant.value != b""
    return constant.type in (ir.Type.INT, ir.Type.DURATION, ir.Type.STRING)
