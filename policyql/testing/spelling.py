"""Values and typed expressions as short, printable text for a trace."""

from policyql import ir
from policyql.functions.table import BUILTINS

_VALUE_BYTES = 160
_CONSTANT_BYTES = 60
_CONTEXT_BYTES = 24
_EXPRESSION_WIDTH = 200
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "\\": "\\\\"}


def escaped(data: bytes, limit: int = _VALUE_BYTES) -> str:
    """The inside of a string literal, cut short. No control character survives."""
    return "".join(map(_character, data[:limit].decode(errors="surrogateescape"))) + "…" * (len(data) > limit)


def _character(character: str) -> str:
    code = ord(character)
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    return f"\\x{code & 0xFF:02x}" if code < 0x80 or 0xDC80 <= code <= 0xDCFF else f"\\u{{{code:x}}}"


def show(value: ir.Value, kind: ir.Type, limit: int = _VALUE_BYTES) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        if kind is ir.Type.DURATION:
            return f"{value}ms" if value % 1000 else f"{value // 1000}s"
        return str(value)
    text = f'"{escaped(value, limit)}"'
    return f"version({text})" if kind is ir.Type.VERSION else text


def around(subject: bytes, start: int, length: int) -> str:
    """A part of a text with a little of what surrounds it."""
    first, last = max(start - _CONTEXT_BYTES, 0), start + min(length, _VALUE_BYTES) + _CONTEXT_BYTES
    return f'"{"…" * (first > 0)}{escaped(subject[first : last + 1], last - first)}"'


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
    if isinstance(pattern, ir.Constant) and isinstance(pattern.value, bytes):
        text = pattern.value.decode(errors="surrogateescape")
        if text.isprintable() and "`" not in text:
            return f"`{text}`"
    return _spell(pattern)
