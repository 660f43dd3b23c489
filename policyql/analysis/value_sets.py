"""Sets of ints, versions or strings, as sorted half-open intervals.

Each of these types has a next value for every value, so `<=` and `==` need no closed ends.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from policyql import ir
from policyql.functions.numbers import version_key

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
