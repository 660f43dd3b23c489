"""Values and typed expressions as short, printable text for a trace."""

from typing import assert_never

from policyql import ir
from policyql.formatter.escapes import duration_literal, escape_quoted, raw_literal
from policyql.functions.table import BUILTINS
from policyql.ir.walk import text_of

_VALUE_BYTES = 160
_CONSTANT_BYTES = 60
_CONTEXT_BYTES = 24
_EXPRESSION_WIDTH = 200
_ITEMS_SHOWN = 6
# The name for the item that `any` or `all` has reached.
_ITEM = "item"


def escaped(data: bytes, limit: int = _VALUE_BYTES) -> str:
    """The inside of a string literal, cut short. No control character survives."""
    return escape_quoted(data[:limit]) + ("…" if len(data) > limit else "")


def is_cut_short(text: bytes) -> bool:
    """Whether `show` gives only the start of the text."""
    return len(text) > _VALUE_BYTES


def show(value: ir.Value, kind: ir.Type | None = None, limit: int = _VALUE_BYTES) -> str:
    """As a literal. Only a duration and a version need their `kind`. `limit` is in bytes, for each text."""
    if isinstance(value, tuple):
        items = [show(item, limit=min(limit, _CONSTANT_BYTES)) for item in value[:_ITEMS_SHOWN]]
        more = [f"… {len(value) - len(items):,} more"] if len(value) > len(items) else []
        return f"[{', '.join(items + more)}]"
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
    """As the evaluator sees it: constants are folded, and `contains any […]` is written out."""
    text = _spell(expression)
    return text if len(text) <= _EXPRESSION_WIDTH else text[: _EXPRESSION_WIDTH - 1] + "…"


def _spell(expression: ir.Expression) -> str:
    match expression:
        case ir.Constant(value, kind):
            return show(value, kind, _CONSTANT_BYTES)
        case ir.Variable(name):
            return name
        case ir.Item():
            return _ITEM
        case ir.Received(turn):
            return f"read {turn}"
        case ir.Call():
            return _call(expression)
        case ir.Concat(parts):
            return " + ".join(map(_spell, parts))
        case ir.Arithmetic(operator, left, right):
            return f"{_enclosed(left, left.type)} {operator} {_enclosed(right, right.type)}"
        case ir.Search() | ir.Compare() | ir.Member():
            return " ".join(_sides(expression))
        case ir.Quantified():
            return _quantified(expression)
        case ir.Not(operand):
            return f"not {_operand(operand)}"
        case ir.Logic(operator, operands):
            return f" {operator} ".join(map(_operand, operands))
        case _:
            assert_never(expression)


def _call(call: ir.Call) -> str:
    if call.function in ("extract", "extract_all"):
        subject, pattern = call.arguments
        return f"{call.function}({_spell(subject)}, {_pattern(pattern)})"
    if BUILTINS[call.function].parameters is None:
        return call.function
    return f"{call.function}({', '.join(map(_spell, call.arguments))})"


def _sides(test: ir.Search | ir.Compare | ir.Member) -> tuple[str, str, str]:
    """The left side of a test, its operator and its right side."""
    match test:
        case ir.Search("matches", subject, pattern):
            return _spell(subject), "matches", _pattern(pattern)
        case ir.Search(operator, left, right) | ir.Compare(operator, left, right):
            return _enclosed(left, ir.Type.BOOL), operator, _enclosed(right, ir.Type.BOOL)
        case ir.Member(subject, options):
            return _spell(subject), "in", f"[{', '.join(map(_spell, options))}]"
        case _:
            assert_never(test)


def _quantified(quantified: ir.Quantified) -> str:
    """`any(names) not contains "x"`, or with several tests of one item, `any(names) as item: (…)`."""
    left = f"{quantified.quantifier}({_spell(quantified.items)})"
    match quantified.test:
        case ir.Search() | ir.Compare() | ir.Member() as test:
            return " ".join([left, *_sides(test)[1:]])
        case ir.Not(ir.Search() | ir.Member() as test):
            return " ".join([left, "not", *_sides(test)[1:]])
        case several:
            return f"{left} as {_ITEM}: ({_spell(several)})"


def _enclosed(expression: ir.Expression, kind: ir.Type) -> str:
    """In parentheses if it is an operation of that type."""
    simple = isinstance(expression, ir.Constant | ir.Variable | ir.Call) or expression.type is not kind
    return _spell(expression) if simple else f"({_spell(expression)})"


def _operand(expression: ir.Expression) -> str:
    return f"({_spell(expression)})" if isinstance(expression, ir.Logic) else _spell(expression)


def _pattern(pattern: ir.Expression) -> str:
    return raw_literal(text_of(pattern)) or _spell(pattern)
