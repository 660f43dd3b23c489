"""Types an expression, by its kind. Names, calls and tests have a module each."""

from typing import assert_never

from policyql import ir, limits
from policyql.functions.types import INT_MAX, INT_MIN
from policyql.ir import Type, build
from policyql.semantics.calls import check_call, height
from policyql.semantics.mismatches import report_wrong_type
from policyql.semantics.names import resolve_name
from policyql.semantics.predicates import check_predicate
from policyql.semantics.scope import Scope
from policyql.semantics.typer import Typer, all_typed
from policyql.semantics.values import Typed, WrittenList
from policyql.source import Span
from policyql.syntax import nodes
from policyql.syntax.literals import report_fraction
from policyql.syntax.parser import report_too_deep

_NUMERIC = (Type.INT, Type.DURATION)


class ExpressionTyper(Typer):
    def _by_kind(self, expression: nodes.Expression) -> Typed | None:
        span = expression.span
        match expression:
            case nodes.Text():
                return self._text(expression)
            case nodes.Name():
                return resolve_name(expression, self)
            case nodes.Integer():
                return ir.Constant(expression.value, Type.INT, span)
            case nodes.Search() | nodes.Compare() | nodes.Membership():
                return check_predicate(expression, self)
            case nodes.Logic():
                what = f"an operand of `{expression.operator}`"
                operands = all_typed([self.expect(each, Type.BOOL, what) for each in expression.operands])
                return build.logic(expression.operator, operands, span) if operands else None
            case nodes.Call():
                return check_call(expression, self)
            case nodes.ListOf():
                items = [item for item in map(self.value_or_list, expression.items) if item is not None]
                return WrittenList(tuple(items), span) if len(items) == len(expression.items) else None
            case nodes.Not():
                operand = self.expect(expression.operand, Type.BOOL, "the operand of `not`")
                return operand and build.negation(operand, span)
            case nodes.Arithmetic():
                return self._arithmetic(expression)
            case nodes.Negate():
                return self._negate(expression)
            case nodes.Duration() | nodes.Boolean() | nodes.Decimal() | nodes.Mapping():
                return self._rare_literal(expression)
            case _:
                assert_never(expression)

    def _negate(self, negate: nodes.Negate) -> ir.Expression | None:
        if (operand := self.infer(negate.operand)) is None:
            return None
        zero = ir.Constant(0, Type.DURATION if operand.type is Type.DURATION else Type.INT, negate.span)
        return self._numeric("-", zero, operand, negate.span)

    def _rare_literal(
        self, literal: nodes.Duration | nodes.Boolean | nodes.Decimal | nodes.Mapping
    ) -> ir.Expression | None:
        match literal:
            case nodes.Duration():
                return ir.Constant(literal.milliseconds, Type.DURATION, literal.span)
            case nodes.Boolean():
                return build.boolean(literal.value, literal.span)
            case nodes.Decimal():
                report_fraction(literal.text, literal.span, self.report)
            case nodes.Mapping():
                help = (
                    "only `metadata:`, `form:`, `json:` and `multipart:` take one, and only the last two nest"
                )
                self.report.error("type-mismatch", literal.span, "a map cannot stand here", help)
        return None

    def _text(self, text: nodes.Text) -> ir.Expression | None:
        parts = all_typed(
            [build.text(p, text.span) if isinstance(p, bytes) else self._inserted(p) for p in text.parts]
        )
        return None if parts is None else build.concat(parts, text.span)

    def _inserted(self, expression: nodes.Expression) -> ir.Expression | None:
        typed = self.infer(expression)
        if typed is None or typed.type is Type.STRING:
            return typed
        if typed.type is Type.INT:
            return build.call("string", [typed], typed.span)
        message = f"a `{typed.type}` cannot be inserted in a string"
        self.report.error("type-mismatch", typed.span, message, "insert a string or an int")
        return None

    def _arithmetic(self, chain: nodes.Arithmetic) -> Typed | None:
        typed = [self.value_or_list(operand) for operand in chain.operands]
        lists = [each for each in typed if isinstance(each, WrittenList)]
        if len(lists) == len(typed) and set(chain.operators) == {"+"}:
            return WrittenList(tuple([item for each in lists for item in each.items]), chain.span)
        if lists and None in typed:
            return None
        operands = all_typed([self.single(each) for each in typed])
        if operands is None:
            return None
        if set(chain.operators) == {"+"} and any(operand.type is Type.STRING for operand in operands):
            strangers = [operand for operand in operands if operand.type is not Type.STRING]
            for operand in strangers:
                report_wrong_type(
                    operand, Type.STRING, f"cannot join `string` with `{operand.type}`", self.report
                )
            return None if strangers else build.concat(operands, chain.span)
        result: ir.Expression | None = operands[0]
        for operator, operand in zip(chain.operators, operands[1:], strict=True):
            span = chain.span if operand is operands[-1] else operands[0].span.to(operand.span)
            result = result and self._numeric(operator, result, operand, span)
        return result

    def _numeric(
        self, operator: str, left: ir.Expression, right: ir.Expression, span: Span
    ) -> ir.Expression | None:
        types = (left.type, right.type)
        fits = Type.INT in types if operator == "*" else left.type is right.type
        if not fits or left.type not in _NUMERIC or right.type not in _NUMERIC:
            is_culprit = left.type not in _NUMERIC or (left.type is Type.INT and right.type is Type.DURATION)
            found, other = (left, right) if is_culprit else (right, left)
            wanted = Type.DURATION if operator != "*" and other.type is Type.DURATION else Type.INT
            message = f"`{operator}` does not apply to `{left.type}` and `{right.type}`"
            report_wrong_type(found, wanted, message, self.report)
            return None
        result = build.arithmetic(operator, left, right, span)
        if (
            isinstance(result, ir.Constant)
            and isinstance(result.value, int)
            and not INT_MIN <= result.value <= INT_MAX
        ):
            report_overflow(span, self.scope)
        elif height(result) > limits.NESTING:
            report_too_deep(span, self.report)
        else:
            return result
        return None


def report_overflow(span: Span, scope: Scope) -> None:
    help = "use smaller numbers; `int(…)` may be as large as 10^15"
    scope.report.error("integer-overflow", span, "this arithmetic may not fit in 64 bits", help)
