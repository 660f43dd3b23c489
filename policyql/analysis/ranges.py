"""Bounds on ints and durations, so that arithmetic can be refused before it overflows or rounds."""

from policyql import effort
from policyql.functions.numbers import Range
from policyql.functions.operators import ARITHMETIC
from policyql.functions.table import BUILTINS
from policyql.functions.types import Type
from policyql.ir.expressions import Arithmetic, Call, Constant, Expression, Variable
from policyql.ir.rule import Rule
from policyql.ir.walk import definitions, subexpressions, value_of, variables_in

_NUMERIC = (Type.INT, Type.DURATION)


# Once far past 64 bits the exact bound no longer matters, and repeated squaring would not end.
_BEYOND = 2**128


def range_of(expression: Expression, variables: dict[str, Range]) -> Range:
    """The values that an int or a duration can take."""
    match expression:
        case Constant(int(value)):
            return Range(value, value)
        case Variable():
            return variables[expression.name]
        case Arithmetic():
            effort.spend(operations=2)
            left, right = range_of(expression.left, variables), range_of(expression.right, variables)
            corners = [ARITHMETIC[expression.operator](a, b) for a in left for b in right]
            return Range(*(max(-_BEYOND, min(end, _BEYOND)) for end in (min(corners), max(corners))))
        case Call():
            declared = BUILTINS[expression.function].range
            return declared(*map(value_of, expression.arguments)) if callable(declared) else declared
    raise TypeError(f"{expression!r} is not a number")


def may_be_minus_zero(product: Arithmetic) -> bool:
    """Whether one factor may be 0 while the other is negative. Nothing is assumed of a variable."""
    unknown = {variable.name: Range(-_BEYOND, _BEYOND) for variable in variables_in(product)}
    left, right = range_of(product.left, unknown), range_of(product.right, unknown)
    zero = Range(0, 0)
    return (left.covers(zero) and right.low < 0) or (right.covers(zero) and left.low < 0)


def variable_ranges(rule: Rule) -> dict[str, Range]:
    """Bounds for each numeric let, loop variable and capture; a reused name gets the union."""
    ranges: dict[str, Range] = {}
    for name, value in definitions(rule):
        if value.type in _NUMERIC:
            found = range_of(value, ranges)
            ranges[name] = found.union(ranges.get(name, found))
    return ranges


def beyond(allowed: Range, roots: list[Expression], rule: Rule) -> list[Expression]:
    """The innermost constants, random ints and arithmetic below `roots` that may leave `allowed`."""
    numbers = [e for e in subexpressions(*roots) if e.type in _NUMERIC and not isinstance(e, Variable)]
    variables = variable_ranges(rule) if any(isinstance(e, Arithmetic) for e in numbers) else {}

    def fits(number: Expression) -> bool:
        return allowed.covers(range_of(number, variables))

    return [
        number
        for number in numbers
        if not fits(number)
        and (not isinstance(number, Arithmetic) or (fits(number.left) and fits(number.right)))
    ]
