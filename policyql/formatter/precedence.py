"""An operator's or call's text in order, with the parentheses that it needs."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TypeAlias

from policyql.syntax import nodes

Piece: TypeAlias = str | nodes.Expression


class _Level(IntEnum):
    LOGIC = 1
    NOT = 2
    COMPARISON = 3
    SUM = 4
    PRODUCT = 5
    NEGATION = 6
    ATOM = 7


def pieces(expression: nodes.Expression) -> list[Piece]:
    """Punctuation and sub-expressions, as they stand on one line. Not for literals and names."""
    match expression:
        case nodes.Call(function, arguments):
            return [f"{function.text}(", *_separated([[argument] for argument in arguments], ", "), ")"]
        case nodes.Compare(operator, left, right):
            return _comparison(left, operator, right)
        case nodes.Search(operator, subject, needle, quantifier, negated):
            words = ("not" if negated else None, operator, quantifier)
            return _comparison(subject, " ".join(filter(None, words)), needle)
        case nodes.Membership(subject, options, negated):
            return _comparison(subject, "not in" if negated else "in", options)
        case nodes.Logic(operator, operands):
            return _separated([logic_operand(operand) for operand in operands], f" {operator} ")
        case nodes.Not(operand):
            return ["not ", *logic_operand(operand)]
        case nodes.Negate(operand):
            return ["-", *_operand(operand, _Level.NEGATION)]
        case nodes.Arithmetic(operators, operands):
            level = _level(expression)
            result = _operand(operands[0], level)
            for operator, operand in zip(operators, operands[1:], strict=True):
                result += [f" {operator} ", *_operand(operand, level)]
            return result
        case nodes.ListOf(items):
            return ["[", *_separated([[item] for item in items], ", "), "]"]
        case nodes.Mapping(entries):
            inside = _separated([[key, ": ", value] for key, value in entries], ", ")
            return ["{ ", *inside, " }"] if entries else ["{}"]
    raise TypeError(f"{type(expression).__name__} has no pieces")


def logic_operand(operand: nodes.Expression) -> list[Piece]:
    """`and` and `or` count as one level, so that either is in parentheses inside the other."""
    return _operand(operand, _Level.LOGIC)


def _comparison(left: nodes.Expression, operator: str, right: nodes.Expression) -> list[Piece]:
    return [*_operand(left, _Level.COMPARISON), f" {operator} ", *_operand(right, _Level.COMPARISON)]


def _operand(operand: nodes.Expression, parent: _Level) -> list[Piece]:
    return [operand] if _level(operand) > parent else ["(", operand, ")"]


def _level(expression: nodes.Expression) -> _Level:
    if isinstance(expression, nodes.Arithmetic):
        return _Level.PRODUCT if expression.operators[0] == "*" else _Level.SUM
    return _LEVELS.get(type(expression), _Level.ATOM)


def _separated(groups: Sequence[Sequence[Piece]], separator: str) -> list[Piece]:
    return [piece for group in groups for piece in (separator, *group)][1:]


_LEVELS: dict[type, _Level] = {
    nodes.Logic: _Level.LOGIC,
    nodes.Not: _Level.NOT,
    nodes.Compare: _Level.COMPARISON,
    nodes.Search: _Level.COMPARISON,
    nodes.Membership: _Level.COMPARISON,
    nodes.Negate: _Level.NEGATION,
}
