"""The value of an expression."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from policyql import effort, ir, limits
from policyql.functions import costs, operators
from policyql.functions.table import BUILTINS
from policyql.source import Span

# Gives a built-in that reads its surroundings (`status`, `header`), by name and constant argument or b"".
Lookup: TypeAlias = Callable[[str, bytes], ir.Value]
# Each part of an expression that was computed, with its value, operands first. Constants are left out.
Seen: TypeAlias = list[tuple[ir.Expression, ir.Value]]


class EvaluationError(Exception):
    """A rule cannot be run here: a test's file is out of reach, or a value would exhaust memory."""

    def __init__(self, message: str, span: Span) -> None:
        super().__init__(message, span)
        self.message = message
        self.span = span

    def __str__(self) -> str:
        return self.message


class Scope(NamedTuple):
    variables: Mapping[str, ir.Value]
    lookup: Lookup

    def value(self, expression: ir.Expression, seen: Seen | None = None) -> Any:
        """The value, of the Python type that stands for the expression's type."""
        if isinstance(expression, ir.Constant):
            value = expression.value
        else:
            value = self._compute(expression, seen)
            if seen is not None:
                seen.append((expression, value))
        effort.spend(len(value) if type(value) is bytes else 0)
        return value

    def _compute(self, expression: ir.Expression, seen: Seen | None) -> Any:
        match expression:
            case ir.Call(function, arguments):
                values = [self.value(argument, seen) for argument in arguments]
                compute = BUILTINS[function].compute
                if compute is None:
                    return self.lookup(function, values[0] if values else b"")
                costs.spend_on_call(function, values)
                if function == "replace" and values[1]:
                    _require_room(values[0].count(values[1]) * len(values[2]), expression.span)
                elif values and isinstance(values[0], bytes):
                    _require_room(len(values[0]), expression.span)
                return compute(*values)
            case ir.Search(operator, subject, needle):
                texts = self.value(subject, seen), self.value(needle, seen)
                costs.spend_on_search(operator, *texts)
                return operators.SEARCHES[operator](*texts)
            case ir.Compare(operator, left, right):
                return operators.compare(operator, left.type, self.value(left, seen), self.value(right, seen))
            case ir.Logic(operator, operands):
                decide = all if operator == "and" else any
                return decide(self.value(operand, seen) for operand in operands)
            case ir.Variable(name):
                return self.variables[name]
            case ir.Not(operand):
                return not self.value(operand, seen)
            case ir.Concat(parts):
                pieces = [self.value(part, seen) for part in parts]
                _require_room(sum(map(len, pieces)), expression.span)
                return b"".join(pieces)
            case ir.Member(subject, options):
                value = self.value(subject, seen)
                return any(operators.compare("==", subject.type, value, self.value(o, seen)) for o in options)
            case ir.Arithmetic(operator, left, right):
                return operators.ARITHMETIC[operator](self.value(left, seen), self.value(right, seen))
        raise TypeError(f"{expression!r} has no value")


def _require_room(size: int, span: Span) -> None:
    effort.spend(size)
    if size > limits.RULE_CONSTANT_BYTES:
        raise EvaluationError(f"a value grows past {limits.RULE_CONSTANT_BYTES // limits.MIB} MiB", span)
