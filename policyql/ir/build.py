"""Constructors of typed expressions. They fold constants and keep each node's stated invariants."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, Literal

from policyql import effort, limits
from policyql.functions import costs, operators
from policyql.functions.table import BUILTINS
from policyql.functions.types import Type
from policyql.ir.expressions import (
    Arithmetic,
    Call,
    Compare,
    Concat,
    Constant,
    Expression,
    Logic,
    Member,
    Not,
    Search,
)
from policyql.ir.rule import Branch, Condition
from policyql.ir.walk import constant_size, constant_text, known_text, parts_of
from policyql.source import Span


class TooLargeError(Exception):
    """Folding would pass `limits.CONSTANT_BYTES`. The pipeline reports it at `span`."""

    def __init__(self, span: Span) -> None:
        super().__init__(span)
        self.span = span


def text(value: bytes, span: Span) -> Constant:
    _require_room(len(value), span)
    return Constant(value, Type.STRING, span)


def boolean(value: bool, span: Span) -> Constant:
    return Constant(value, Type.BOOL, span)


def call(function: str, arguments: Sequence[Expression], span: Span) -> Expression:
    builtin = BUILTINS[function]
    values = _values(arguments) if builtin.compute else None
    if builtin.compute is None or values is None:
        return Call(function, tuple(arguments), builtin.result, span)
    costs.spend_on_call(function, values)
    if function == "replace" and values[1]:
        _require_room(values[0].count(values[1]) * len(values[2]), span)
    value = builtin.compute(*values)
    return (
        text(value, span)
        if builtin.result is Type.STRING and isinstance(value, bytes)
        else Constant(value, builtin.result, span)
    )


def concat(parts: Iterable[Expression], span: Span) -> Expression:
    flat = [piece for part in parts for piece in parts_of(part) if constant_text(piece) != b""]
    effort.spend(64 * len(flat), operations=0)
    _require_room(constant_size(*flat), span)
    merged: list[Expression] = []
    for is_constant, group in groupby(flat, lambda piece: isinstance(piece, Constant)):
        pieces = list(group)
        if is_constant and len(pieces) > 1:
            joined = known_text(*pieces)
            pieces = [text(joined, pieces[0].span.to(pieces[-1].span))]
        merged += pieces
    if len(merged) > 1:
        return Concat(tuple(merged), span)
    only = constant_text(merged[0]) if merged else b""
    return merged[0] if only is None else text(only, span)


def arithmetic(operator: str, left: Expression, right: Expression, span: Span) -> Expression:
    result = Type.DURATION if Type.DURATION in (left.type, right.type) else Type.INT
    if values := _values((left, right)):
        return Constant(operators.ARITHMETIC[operator](*values), result, span)
    return Arithmetic(operator, left, right, result, span)


def compare(operator: str, left: Expression, right: Expression, span: Span) -> Expression:
    if values := _values((left, right)):
        effort.spend(constant_size(left) // 64, operations=0)
        return boolean(operators.compare(operator, left.type, *values), span)
    return Compare(operator, left, right, span)


def member(subject: Expression, options: Sequence[Expression], span: Span) -> Expression:
    if len(options) < 2 or isinstance(subject, Constant):
        return logic("or", [compare("==", subject, option, span) for option in options], span)
    return Member(subject, tuple(options), span)


def search(operator: str, subject: Expression, needle: Expression, span: Span) -> Expression:
    if values := _values((subject, needle)):
        costs.spend_on_search(operator, *values)
        return boolean(operators.SEARCHES[operator](*values), span)
    return Search(operator, subject, needle, span)


def negation(operand: Expression, span: Span) -> Expression:
    if isinstance(operand, Constant):
        return boolean(not operand.value, span)
    return operand.operand if isinstance(operand, Not) else Not(operand, span)


def opposite(test: Expression, span: Span) -> Expression:
    """As `negation`, but `==` and `!=` turn into each other."""
    # Where there is no version, both `==` and `!=` are false.
    if isinstance(test, Compare) and test.operator in ("==", "!=") and test.left.type is not Type.VERSION:
        return test.replace(operator="!=" if test.operator == "==" else "==")
    return negation(test, span)


def logic(operator: Literal["and", "or"], operands: Iterable[Expression], span: Span) -> Expression:
    deciding = operator == "or"
    flat: list[Expression] = []
    for operand in operands:
        if isinstance(operand, Constant):
            if operand.value == deciding:
                return boolean(deciding, span)
        elif isinstance(operand, Logic) and operand.operator == operator:
            flat += operand.operands
        else:
            flat.append(operand)
    if not flat:
        return boolean(not deciding, span)
    return flat[0] if len(flat) == 1 else Logic(operator, tuple(flat), span)


def is_filled(value: Expression, span: Span) -> Expression:
    """The test that a string, a version or a list is not empty."""
    if value.type is Type.VERSION:
        # A text with no version gives an empty one, on which every comparison fails.
        return compare(">=", value, Constant(b"0", Type.VERSION, span), span)
    if value.type is Type.LIST:
        return compare(">", call("count", [value], span), Constant(0, Type.INT, span), span)
    return compare("!=", value, text(b"", span), span)


def branch(
    operator: Literal["and", "or"], operands: Iterable[Condition], span: Span, each: bool = False
) -> Condition:
    """Joins one or more conditions."""
    flat: list[Condition] = []
    for operand in operands:
        if isinstance(operand, Branch) and (operand.operator, operand.each) == (operator, each):
            flat += operand.operands
        else:
            flat.append(operand)
    return flat[0] if len(flat) == 1 else Branch(operator, tuple(flat), span, each)


def _values(expressions: Sequence[Expression]) -> list[Any] | None:
    values = [expression.value for expression in expressions if isinstance(expression, Constant)]
    return values if len(values) == len(expressions) else None


def _require_room(size: int, span: Span) -> None:
    if size > limits.CONSTANT_BYTES:
        raise TooLargeError(span)
    effort.spend(size)
