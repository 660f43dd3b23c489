"""Finds the tests that ask only where one version lies, so that a backend can read and guard it once.

`(v >= 1.0 and v < 1.4) or v == 2.0` is such a test of `v`. It has no `not`, so it is false when there is no
version, and a backend may write it as `is a version && (in ">= 1.0, < 1.4" || in "= 2.0")`.
"""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from policyql import ir
from policyql.functions.operators import MIRRORED
from policyql.ir.walk import constant_text

T = TypeVar("T")
# A comparison with a constant, such as `(">=", "1.0")`.
Bound = tuple[str, str]
Operator = Literal["and", "or"]


def tested_version(test: ir.Expression) -> ir.Expression | None:
    """The version, if the test only compares that one with constants."""
    if isinstance(test, ir.Compare):
        if test.left.type is not ir.Type.VERSION:
            return None
        if constant_text(test.right):
            return test.left
        return test.right if constant_text(test.left) else None
    if isinstance(test, ir.Member):
        is_version = test.subject.type is ir.Type.VERSION
        return test.subject if is_version and all(map(constant_text, test.options)) else None
    if isinstance(test, ir.Logic) and (first := tested_version(test.operands[0])):
        return first if all(tested_version(other) == first for other in test.operands[1:]) else None
    return None


def grouped_by_version(operator: Operator, operands: Sequence[ir.Expression]) -> list[ir.Expression]:
    """The operands of an `and` or an `or`, with all tests of one version joined where the first stood."""
    groups: dict[object, list[ir.Expression]] = {}
    for position, operand in enumerate(operands):
        groups.setdefault(tested_version(operand) or position, []).append(operand)
    return [
        ir.Logic(operator, tuple(group), group[0].span) if len(group) > 1 else group[0]
        for group in groups.values()
    ]


def spell_ranges(
    test: ir.Expression, within: Callable[[list[Bound]], T], join: Callable[[Operator, list[T]], T]
) -> T:
    """Spells a test that has a `tested_version`. `within` gets bounds that must all hold."""
    if isinstance(test, ir.Compare):
        return within([_bound(test)])
    if isinstance(test, ir.Member):
        return join("or", [within([("==", _number(option))]) for option in test.options])
    assert isinstance(test, ir.Logic), "nothing else has a tested version"
    if test.operator == "or":
        return join("or", [spell_ranges(each, within, join) for each in test.operands])
    bounds = [_bound(each) for each in test.operands if isinstance(each, ir.Compare)]
    others = [spell_ranges(each, within, join) for each in test.operands if not isinstance(each, ir.Compare)]
    parts = [within(bounds), *others] if bounds else others
    return join("and", parts) if len(parts) > 1 else parts[0]


def _bound(test: ir.Compare) -> Bound:
    if isinstance(test.right, ir.Constant):
        return test.operator, _number(test.right)
    return MIRRORED[test.operator], _number(test.left)


def _number(constant: ir.Expression) -> str:
    return (constant_text(constant) or b"").decode()
