"""Limits that every target shares. They are checked before lowering, so that a refusal is quick."""

from policyql import ir, limits
from policyql.analysis.sizes import attempt_counts, text_size
from policyql.functions.table import BUILTINS
from policyql.ir.build import TooLargeError
from policyql.ir.walk import (
    clause_expressions,
    constant_text,
    definitions,
    number_of,
    operands_of,
    rule_expressions,
    subexpressions,
)

# An escape takes about this many times longer to write than a plain byte.
_ESCAPE_WEIGHT = 8
# In a loop, short or written-out text with few escapes counts once, so that any word list fits.
_FEW_ESCAPES = 512
_SHORT_TEXT = 4096
_PRINTABLE = bytes(range(0x20, 0x7F))
_PLAIN_IN_PATH = _PRINTABLE.translate(None, b' "#%<>\\^`{|}')


def refuse_growth(rule: ir.Rule) -> None:
    """Raises `TooLargeError` for a short rule that would exhaust the compiler's memory or a scanner's."""
    _refuse_large_values(rule)
    _refuse_large_output(rule)


def _refuse_large_values(rule: ir.Rule) -> None:
    """A value that doubles again and again makes small output, and is built only at scan time."""
    sizes: dict[str, int] = {}
    total = 0

    def spend(value: ir.Expression, name: str | None = None) -> None:
        nonlocal total
        size = _size(value, sizes)
        total += size
        is_one_value = value.type in (ir.Type.STRING, ir.Type.LIST)
        if total > limits.RULE_CONSTANT_BYTES or (is_one_value and size > limits.CONSTANT_BYTES):
            raise TooLargeError(value.span)
        if name:
            sizes[name] = max(size if is_one_value else 1, sizes.get(name, 1))

    for name, value in definitions(rule):
        spend(value, name)
    for step in rule.all_steps:
        conditions = [clause.condition for clause in step.all_clauses if isinstance(clause, ir.Match)]
        for value in (*step.request.expressions(), *conditions):
            spend(value)


def _size(value: ir.Expression, sizes: dict[str, int]) -> int:
    """Roughly how much text the rule itself puts into a value. What a server gives counts as one byte."""
    if isinstance(value, ir.Constant):
        return len(value.value) if isinstance(value.value, bytes) else 1
    if isinstance(value, ir.Variable):
        return sizes.get(value.name, 1)
    operands = [_size(operand, sizes) for operand in operands_of(value)]
    if isinstance(value, ir.Call) and (growth := (builtin := BUILTINS[value.function]).growth):
        for position, parameter in enumerate((builtin.parameters or ())[: len(operands)]):
            if parameter.constant and parameter.type is ir.Type.INT:
                operands[position] = number_of(value.arguments[position])
        return growth(*operands)
    return sum(operands) or 1


def _refuse_large_output(rule: ir.Rule) -> None:
    """A constant that doubles is folded, and must then be written out wherever it is used."""
    roots = rule_expressions(rule)
    if not rule.loops and _ESCAPE_WEIGHT * text_size(*roots) <= limits.EXPANSION_BYTES:
        # It would fit even if every byte were an escape.
        return
    end = max((value.span.end for value in roots if value.span.file == 0), default=0)
    written = max(end - rule.span.start, 0)
    left = limits.EXPANSION_BYTES + _ESCAPE_WEIGHT * written

    def spend(value: ir.Expression, plain: bytes, attempts: int = 1) -> None:
        nonlocal left
        for text in filter(None, map(constant_text, subexpressions(value))):
            escapes = len(text.translate(None, plain))
            weight = len(text) - escapes + escapes * _ESCAPE_WEIGHT
            is_ordinary = len(text) <= max(written, _SHORT_TEXT) and escapes <= _FEW_ESCAPES
            left -= weight if is_ordinary else weight * attempts
            if left < 0:
                raise TooLargeError(value.span)

    for let in rule.lets:
        if not isinstance(let.value, ir.Constant):
            spend(let.value, _PLAIN_IN_PATH)
    for cell in (cell for loop in rule.loops for row in loop.rows for cell in row):
        spend(cell, _PLAIN_IN_PATH)
    for step, attempts in attempt_counts(rule):
        path = step.request.path if isinstance(step.request, ir.HttpRequest) else None
        for value in (*step.request.expressions(), *clause_expressions(step)):
            spend(value, _PLAIN_IN_PATH if value is path else _PRINTABLE, attempts)
