"""The value of an expression."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, assert_never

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


class Environment(NamedTuple):
    variables: Mapping[str, ir.Value]
    lookup: Lookup
    # What `ir.Item` and `ir.Received` stand for.
    item: bytes = b""
    received: Sequence[bytes] = ()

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
        # Patterns that bind fields are slow, and this is the evaluator's innermost loop.
        match expression:
            case ir.Call():
                return self._call(expression, seen)
            case ir.Search():
                texts = self.value(expression.subject, seen), self.value(expression.needle, seen)
                costs.spend_on_search(expression.operator, *texts)
                return operators.SEARCHES[expression.operator](*texts)
            case ir.Compare():
                sides = self.value(expression.left, seen), self.value(expression.right, seen)
                return operators.compare(expression.operator, expression.left.type, *sides)
            case ir.Logic():
                decide = all if expression.operator == "and" else any
                return decide(self.value(operand, seen) for operand in expression.operands)
            case ir.Variable():
                return self.variables[expression.name]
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
            case ir.Constant() | ir.Item() | ir.Received() | ir.Quantified():
                return self._compute_rarer(expression, seen)
            case _:
                assert_never(expression)

    def _compute_rarer(
        self, expression: ir.Constant | ir.Item | ir.Received | ir.Quantified, seen: Seen | None
    ) -> ir.Value:
        match expression:
            case ir.Constant():
                return expression.value
            case ir.Item():
                return self.item
            case ir.Received():
                return self.received[expression.turn - 1]
        decisive = expression.quantifier == "any"
        for item in self.value(expression.items, seen):
            # The trace shows the item that decided, and not all those before it.
            details: Seen = []
            if self._replace(item=item).value(expression.test, details) == decisive:
                if seen is not None:
                    seen += details
                return decisive
        return not decisive

    def _call(self, call: ir.Call, seen: Seen | None) -> ir.Value:
        function = call.function
        values = [self.value(argument, seen) for argument in call.arguments] if call.arguments else []
        compute = BUILTINS[function].compute
        if compute is None:
            return self.lookup(function, values[0] if values else b"")
        costs.spend_on_call(function, values)
        if function == "replace" and values[1]:
            _require_room(values[0].count(values[1]) * len(values[2]), call.span)
        elif values and isinstance(values[0], bytes):
            _require_room(len(values[0]), call.span)
        result = compute(*values)
        if isinstance(result, bytes) and len(result) > limits.RULE_CONSTANT_BYTES:
            _require_room(len(result), call.span)
        return result


def _require_room(size: int, span: Span) -> None:
    effort.spend(size)
    if size > limits.RULE_CONSTANT_BYTES:
        raise EvaluationError(f"a value grows past {limits.RULE_CONSTANT_BYTES // limits.MIB} MiB", span)
