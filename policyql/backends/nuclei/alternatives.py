"""Tests that say "and none of those holds", as that of `finding ""` does. nuclei needs no such test."""

from collections.abc import Iterable

from policyql import ir
from policyql.ir import build
from policyql.source import NOWHERE


def terms_of(condition: ir.Expression, operator: str = "and") -> tuple[ir.Expression, ...]:
    """The operands, if the condition is made with this operator. `true` has none under `and`."""
    if isinstance(condition, ir.Logic) and condition.operator == operator:
        return condition.operands
    is_neutral = isinstance(condition, ir.Constant) and condition.value == (operator == "and")
    return () if is_neutral else (condition,)


def ways_to_hold(tests: Iterable[ir.Expression]) -> set[ir.Expression]:
    return {way for test in tests for way in terms_of(test, "or")}


def denied_by(term: ir.Expression) -> tuple[ir.Expression, ...]:
    """`a` and `b`, for `not (a or b)`."""
    return terms_of(build.opposite(term, NOWHERE), "or")


def without_denials(
    terms: Iterable[ir.Expression], others: Iterable[ir.Expression]
) -> tuple[ir.Expression, ...]:
    """The terms that still say something once it is known that none of the `others` holds."""
    ways = ways_to_hold(others)
    return tuple(term for term in terms if not (ways and ways.issuperset(denied_by(term))))


def any_of(tests: list[ir.Expression]) -> ir.Expression:
    """The `or` of the tests, where `a or (not a and b)` is `a or b`."""
    if len(tests) > 1:
        *earlier, last = tests
        tests = [*earlier, build.logic("and", without_denials(terms_of(last), earlier), last.span)]
    return build.logic("or", tests, NOWHERE)
