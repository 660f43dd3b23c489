"""Types an expression. None means that an error has been reported, and draws no further ones."""

from collections.abc import Sequence
from typing import assert_never

from policyql import effort, ir, limits
from policyql.analysis.sizes import text_size
from policyql.diagnostics import Edit, quoted
from policyql.diagnostics.render import count
from policyql.functions.types import INT_MAX, INT_MIN
from policyql.ir import Type, build
from policyql.ir.walk import operands_of, subexpressions
from policyql.semantics.arguments import check_arguments, check_pattern
from policyql.semantics.mismatches import report_incomparable, report_wrong_type
from policyql.semantics.names import resolve_function, resolve_name
from policyql.semantics.scope import IN_SETTING, Place, Scope
from policyql.source import Span
from policyql.syntax import nodes
from policyql.syntax.parser import report_too_deep

_NUMERIC = (Type.INT, Type.DURATION)


class Typer:
    def __init__(self, scope: Scope, place: Place) -> None:
        self.scope = scope
        self.place = place
        self.report = scope.report

    def expect(self, expression: nodes.Expression, wanted: Type, what: str) -> ir.Expression | None:
        """`what` names the slot in a message, as in "a path"."""
        typed = self.infer(expression)
        if typed is None or typed.type is wanted:
            return typed
        report_wrong_type(
            typed, wanted, f"{what} must be `{wanted}`, but this is `{typed.type}`", self.report
        )
        return None

    def constant(self, expression: nodes.Expression, wanted: Type, what: str) -> ir.Constant | None:
        typed = self.expect(expression, wanted, what)
        if typed is None or isinstance(typed, ir.Constant):
            return typed
        help = "write a literal, or a `let` that is made of literals"
        self.report.error("not-constant", typed.span, f"{what} must be a constant", help)
        return None

    def infer(self, expression: nodes.Expression) -> ir.Expression | None:
        effort.spend()
        typed = self._infer(expression)
        if isinstance(typed, ir.Constant) and isinstance(typed.value, bytes):
            self.scope.spend(len(typed.value), typed.span)
            # A setting, such as a rule's name, is read by several patterns.
            effort.spend_on(typed.value, 32 if self.place is IN_SETTING else 1)
        return typed

    def items(self, expression: nodes.Expression, after: str) -> Sequence[nodes.Expression]:
        """The items of a list that must not be empty; nothing after an error."""
        if not isinstance(expression, nodes.ListOf):
            help = 'write one between square brackets, as in `["a", "b"]`'
            self.report.error("type-mismatch", expression.span, f"{after} needs a list", help)
            return ()
        if not expression.items:
            self.report.error(
                "empty-list", expression.span, f"{after} needs at least one value", "add a value"
            )
        return expression.items

    def _infer(self, expression: nodes.Expression) -> ir.Expression | None:
        span = expression.span
        match expression:
            case nodes.Text():
                return self._text(expression)
            case nodes.Name():
                return resolve_name(expression, self.place, self.scope)
            case nodes.Integer():
                return ir.Constant(expression.value, Type.INT, span)
            case nodes.Search():
                return self._search(expression)
            case nodes.Compare():
                return self._compare(expression)
            case nodes.Logic():
                what = f"an operand of `{expression.operator}`"
                operands = _all([self.expect(operand, Type.BOOL, what) for operand in expression.operands])
                return build.logic(expression.operator, operands, span) if operands else None
            case nodes.Call():
                return self._call(expression)
            case nodes.Not():
                operand = self.expect(expression.operand, Type.BOOL, "the operand of `not`")
                return operand and build.negation(operand, span)
            case nodes.Membership():
                return self._membership(expression)
            case nodes.Arithmetic():
                return self._arithmetic(expression)
            case nodes.Negate():
                return self._negate(expression)
            case nodes.Duration() | nodes.Boolean() | nodes.ListOf() | nodes.Mapping():
                return self._rare_literal(expression)
            case _:
                assert_never(expression)

    def _negate(self, negate: nodes.Negate) -> ir.Expression | None:
        if (operand := self.infer(negate.operand)) is None:
            return None
        zero = ir.Constant(0, Type.DURATION if operand.type is Type.DURATION else Type.INT, negate.span)
        return self._numeric("-", zero, operand, negate.span)

    def _rare_literal(
        self, literal: nodes.Duration | nodes.Boolean | nodes.ListOf | nodes.Mapping
    ) -> ir.Expression | None:
        match literal:
            case nodes.Duration():
                return ir.Constant(literal.milliseconds, Type.DURATION, literal.span)
            case nodes.Boolean():
                return build.boolean(literal.value, literal.span)
            case nodes.ListOf():
                help = "write it in place, after `in`, `any` or `all`; to try several paths, use `for`"
                self.report.error("type-mismatch", literal.span, "a list is not a value", help)
            case nodes.Mapping():
                help = 'to send JSON, write it as a string: `{"key": 1}` between backticks'
                self.report.error("type-mismatch", literal.span, "only `metadata:` takes a map", help)
        return None

    def _text(self, text: nodes.Text) -> ir.Expression | None:
        if len(text.parts) == 1 and isinstance(text.parts[0], bytes):
            return build.text(text.parts[0], text.span)
        parts = _all(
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

    def _call(self, call: nodes.Call) -> ir.Expression | None:
        builtin = resolve_function(call.function, self.place, self.scope)
        parameters = (builtin and builtin.parameters) or ()
        required = sum(not parameter.optional for parameter in parameters)
        if builtin is None or not required <= len(call.arguments) <= len(parameters):
            for argument in call.arguments:
                if not isinstance(argument, nodes.ListOf):
                    self.infer(argument)
            if builtin:
                takes = count(len(parameters), "argument")
                if required < len(parameters):
                    takes = f"{required} or {takes}"
                message = f"{quoted(builtin.name)} takes {takes}, not {len(call.arguments)}"
                self.report.error("wrong-argument-count", call.span, message, f"write `{builtin.usage}`")
            return None
        arguments = _all(
            [
                (self.constant if parameter.constant else self.expect)(
                    argument, parameter.type, f"`{parameter.name}` in `{builtin.usage}`"
                )
                for argument, parameter in zip(call.arguments, parameters, strict=False)
            ]
        )
        if arguments is None or not check_arguments(builtin, arguments, self.report):
            return None
        return build.call(builtin.name, arguments, call.span)

    def _compare(self, compare: nodes.Compare) -> ir.Expression | None:
        left, right = self.infer(compare.left), self.infer(compare.right)
        if left is None or right is None:
            return None
        if left.type is not right.type:
            report_incomparable(left, right, self.report)
            return None
        if compare.operator not in ("==", "!=") and left.type in (Type.STRING, Type.BOOL):
            message = f"`{compare.operator}` does not order values of type `{left.type}`"
            help = (
                "wrap both sides in `version(…)` or `int(…)`"
                if left.type is Type.STRING
                else "use `==` or `!=`"
            )
            self.report.error("type-mismatch", compare.span, message, help)
            return None
        return build.compare(compare.operator, left, right, compare.span)

    def _membership(self, membership: nodes.Membership) -> ir.Expression | None:
        subject = self.infer(membership.subject)
        if subject and subject.type is Type.STRING and not isinstance(membership.options, nodes.ListOf):
            help = 'to search text, write it the other way round: `body contains "text"`'
            self.report.error("type-mismatch", membership.options.span, "`in` needs a list", help)
            return None
        options = _all([self.infer(option) for option in self.items(membership.options, "`in`")])
        if subject is None or not options:
            return None
        strangers = [option for option in options if option.type is not subject.type]
        for option in strangers:
            message = f"cannot compare `{subject.type}` with `{option.type}`"
            report_wrong_type(option, subject.type, message, self.report)
        if strangers:
            return None
        _spend_on_copies(subject, len(options))
        test = build.member(subject, options, membership.span)
        return build.negation(test, membership.span) if membership.negated else test

    def _search(self, search: nodes.Search) -> ir.Expression | None:
        operator, span = search.operator, search.span
        subject = self.expect(search.subject, Type.STRING, f"the left side of `{operator}`")
        if search.quantifier is None and isinstance(search.needle, nodes.ListOf):
            start = search.needle.span.start
            help = f"write `{operator} any […]` if one is enough, or `{operator} all […]`"
            fix = Edit(Span(start, start), "all ", safe=False)
            self.report.error("type-mismatch", search.needle.span, "a list needs `any` or `all`", help, fix)
            return None
        written = (
            self.items(search.needle, f"`{search.quantifier}`") if search.quantifier else [search.needle]
        )
        needles = _all([self._needle(operator, needle) for needle in written])
        if subject is None or not needles:
            return None
        if isinstance(subject, ir.Constant) and isinstance(subject.value, bytes):
            self.scope.spend(len(subject.value) * len(needles), span)
        _spend_on_copies(subject, len(needles))
        tests = [build.search(operator, subject, n, n.span if search.quantifier else span) for n in needles]
        test = build.logic("and" if search.quantifier == "all" else "or", tests, span)
        return build.negation(test, span) if search.negated else test

    def _needle(self, operator: str, needle: nodes.Expression) -> ir.Expression | None:
        typed = self.expect(needle, Type.STRING, f"the right side of `{operator}`")
        return None if typed and operator == "matches" and not check_pattern(typed, self.report) else typed

    def _arithmetic(self, chain: nodes.Arithmetic) -> ir.Expression | None:
        operands = _all([self.infer(operand) for operand in chain.operands])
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
        elif _height(result) > limits.NESTING:
            report_too_deep(span, self.report)
        else:
            return result
        return None


def report_overflow(span: Span, scope: Scope) -> None:
    help = "use smaller numbers; `int(…)` may be as large as 10^15"
    scope.report.error("integer-overflow", span, "this arithmetic may not fit in 64 bits", help)


def _all(expressions: list[ir.Expression | None]) -> list[ir.Expression] | None:
    typed = [expression for expression in expressions if expression is not None]
    return typed if len(typed) == len(expressions) else None


def _spend_on_copies(subject: ir.Expression, copies: int) -> None:
    """Later stages see a list's subject once for each item."""
    if copies > 1 and effort.is_counted():
        effort.spend(copies * text_size(subject), operations=copies * len(subexpressions(subject)))


def _height(expression: ir.Expression) -> int:
    effort.spend(32, operations=0)
    return 1 + max(map(_height, operands_of(expression)), default=0)
