"""Simplifies an `and` or an `or` whose operands are already simple.

    x contains "admin" and x contains "adm"    ->  x contains "admin"
    (a and b) or (a and c)                     ->  a and (b or c)
    x == "a" or x == "b"                       ->  x in ["a", "b"]

No expression can fail or has an effect, so operands may be dropped and moved freely.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from policyql import effort, ir
from policyql.functions.numbers import Range
from policyql.functions.operators import SEARCHES
from policyql.ir import build
from policyql.ir.walk import operands_under

Operator = Literal["and", "or"]
RangeOf = Callable[[ir.Expression], Range]

_DUAL: dict[Operator, Operator] = {"and": "or", "or": "and"}
# Searches are compared in pairs, so only this many of one text are, and only needles of this length.
_MOST_COMPARED = 32
_LONGEST_COMPARED = 256


def simplified_logic(logic: ir.Logic, range_of: RangeOf) -> ir.Expression:
    """The same object, if nothing applies."""
    effort.spend(operations=2 * len(logic.operands))
    operator = logic.operator
    operands = list(dict.fromkeys(logic.operands))
    if ir.Logic in map(type, operands):
        operands = _without_absorbed(operator, operands)
    operands = _without_implied(operator, operands)
    if len([each for each in operands if _may_be_range(each)]) > 1:
        from policyql.optimiser.ranges import merged

        operands = merged(operator, operands, range_of)
    if len(operands) > 1 and (factored := _factored(logic, operands, range_of)):
        return factored
    return logic if tuple(operands) == logic.operands else build.logic(operator, operands, logic.span)


def _may_be_range(test: ir.Expression) -> bool:
    while isinstance(test, ir.Not | ir.Logic):
        test = test.operand if isinstance(test, ir.Not) else test.operands[0]
    return isinstance(test, ir.Compare | ir.Member)


def _without_absorbed(operator: Operator, operands: list[ir.Expression]) -> list[ir.Expression]:
    """`a and (a or b)` is `a`, and `a and (not a or b)` is `a and b`. The same goes for `or`."""
    simple = {each for each in operands if not isinstance(each, ir.Logic)}
    kept: list[ir.Expression] = []
    for operand in operands:
        if not isinstance(operand, ir.Logic):
            kept.append(operand)
        elif simple.isdisjoint(operand.operands):
            undecided = [each for each in operand.operands if build.opposite(each, each.span) not in simple]
            if 0 < len(undecided) < len(operand.operands):
                kept += operands_under(operator, build.logic(operand.operator, undecided, operand.span))
            else:
                kept.append(operand)
    return list(dict.fromkeys(kept))


def _factored(logic: ir.Logic, operands: list[ir.Expression], range_of: RangeOf) -> ir.Expression | None:
    """With the tests that all operands share taken out of them, if there are any."""
    if not all(isinstance(each, ir.Logic) for each in operands):
        return None
    inner = _DUAL[logic.operator]
    groups = [operands_under(inner, each) for each in operands]
    shared = set(groups[0]).intersection(*groups[1:])
    if not shared:
        return None
    rests = [
        build.logic(inner, [test for test in group if test not in shared], operand.span)
        for group, operand in zip(groups, operands, strict=True)
    ]
    rest = build.logic(logic.operator, rests, logic.span)
    if isinstance(rest, ir.Logic):
        rest = simplified_logic(rest, range_of)
    return build.logic(inner, [*[test for test in groups[0] if test in shared], rest], logic.span)


class _TextTest(NamedTuple):
    """An operand that looks for constant text. The operator `filled` stands for `!= ""`."""

    position: int
    operator: str
    needle: bytes
    negated: bool


def _without_implied(operator: Operator, operands: list[ir.Expression]) -> list[ir.Expression]:
    """Of two tests of one text, `and` needs only the stronger and `or` only the weaker."""
    by_subject: dict[ir.Expression, list[_TextTest]] = {}
    for position, operand in enumerate(operands):
        if found := _text_test(position, operand):
            by_subject.setdefault(found[0], []).append(found[1])
    dropped: set[int] = set()
    for tests in by_subject.values():
        if len(compared := tests[:_MOST_COMPARED]) == 1:
            continue
        effort.spend(32 * len(compared) ** 2)
        for stronger, weaker in _implications(compared):
            if dropped.isdisjoint((stronger.position, weaker.position)):
                dropped.add(weaker.position if operator == "and" else stronger.position)
    return [each for position, each in enumerate(operands) if position not in dropped]


def _text_test(position: int, test: ir.Expression) -> tuple[ir.Expression, _TextTest] | None:
    negated = isinstance(test, ir.Not)
    match test.operand if isinstance(test, ir.Not) else test:
        case ir.Search(operator, subject, ir.Constant(bytes(needle))) if operator != "matches":
            pass
        case ir.Compare(operator, subject, ir.Constant(bytes(needle), ir.Type.STRING)):
            asks_for_text = (operator == "==") == bool(needle)
            operator, negated = "==" if needle else "filled", negated == asks_for_text
        case _:
            return None
    is_short = len(needle) <= _LONGEST_COMPARED
    return (subject, _TextTest(position, operator, needle, negated)) if is_short else None


def _implications(tests: Sequence[_TextTest]) -> list[tuple[_TextTest, _TextTest]]:
    """Each pair in which the first test implies the second."""
    folded = [test.needle.lower() for test in tests]
    return [
        (weaker, stronger) if stronger.negated else (stronger, weaker)
        for stronger, long in zip(tests, folded, strict=True)
        for weaker, short in zip(tests, folded, strict=True)
        if stronger is not weaker
        and stronger.negated == weaker.negated
        and short in long
        and _implies(stronger, weaker)
    ]


def _implies(first: _TextTest, second: _TextTest) -> bool:
    """Takes no notice of `negated`."""
    if second.operator == "filled":
        return bool(first.needle)
    if second.operator == "icontains":
        # Outside ASCII, the lower case of a part need not be a part of the lower case.
        return first.operator != "filled" and first.needle.isascii() and second.needle.isascii()
    if first.operator in ("icontains", "filled") or second.operator == "==":
        return False
    is_comparable = first.operator in ("==", second.operator) or second.operator == "contains"
    return is_comparable and SEARCHES[second.operator](first.needle, second.needle)
