"""Values and typed expressions as short, printable text for a trace."""

from policyql import ir
from policyql.formatter.escapes import duration_literal, escape_quoted, raw_literal
from policyql.functions.table import BUILTINS
from policyql.ir.walk import text_of

_VALUE_BYTES = 160
_CONSTANT_BYTES = 60
_CONTEXT_BYTES = 24
_EXPRESSION_WIDTH = 200


def escaped(data: bytes, limit: int = _VALUE_BYTES) -> str:
    """The inside of a string literal, cut short. No control character survives."""
    return escape_quoted(data[:limit]) + ("…" if len(data) > limit else "")


def show(value: ir.Value, kind: ir.Type, limit: int = _VALUE_BYTES) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return duration_literal(value) if kind is ir.Type.DURATION else str(value)
    text = f'"{escaped(value, limit)}"'
    return f"version({text})" if kind is ir.Type.VERSION else text


def around(subject: bytes, start: int, length: int) -> str:
    """A part of a text with a little of what surrounds it."""
    first, last = max(start - _CONTEXT_BYTES, 0), start + min(length, _VALUE_BYTES) + _CONTEXT_BYTES
    ellipsis = "…" if first > 0 else ""
    return f'"{ellipsis}{escaped(subject[first : last + 1], last - first)}"'


def spell(expression: ir.Expression) -> str:
    """As the evaluator sees it: constants are folded, and `any` and `all` are written out."""
    text = _spell(expression)
    return text if len(text) <= _EXPRESSION_WIDTH else text[: _EXPRESSION_WIDTH - 1] + "…"


def _spell(expression: ir.Expression) -> str:
    match expression:
        case ir.Constant(value, kind):
            return show(value, kind, _CONSTANT_BYTES)
        case ir.Variable(name):
            return name
        case ir.Call("extract", (subject, pattern)):
            return f"extract({_spell(subject)}, {_pattern(pattern)})"
        case ir.Call(function, arguments):
            bare = BUILTINS[function].parameters is None
            return function if bare else f"{function}({', '.join(map(_spell, arguments))})"
        case ir.Concat(parts):
            return " + ".join(map(_spell, parts))
        case ir.Search("matches", subject, pattern):
            return f"{_spell(subject)} matches {_pattern(pattern)}"
        case ir.Search(operator, left, right) | ir.Compare(operator, left, right):
            return f"{_enclosed(left, ir.Type.BOOL)} {operator} {_enclosed(right, ir.Type.BOOL)}"
        case ir.Arithmetic(operator, left, right):
            return f"{_enclosed(left, left.type)} {operator} {_enclosed(right, right.type)}"
        case ir.Member(subject, options):
            return f"{_spell(subject)} in [{', '.join(map(_spell, options))}]"
        case ir.Not(operand):
            return f"not {_operand(operand)}"
        case ir.Logic(operator, operands):
            return f" {operator} ".join(map(_operand, operands))
    raise TypeError(f"{expression!r} is not an expression")


def _enclosed(expression: ir.Expression, kind: ir.Type) -> str:
    """In parentheses if it is an operation of that type."""
    simple = isinstance(expression, ir.Constant | ir.Variable | ir.Call) or expression.type is not kind
    return _spell(expression) if simple else f"({_spell(expression)})"


def _operand(expression: ir.Expression) -> str:
    return f"({_spell(expression)})" if isinstance(expression, ir.Logic) else _spell(expression)


def _pattern(pattern: ir.Expression) -> str:
    return raw_literal(text_of(pattern)) or _spell(pattern)
