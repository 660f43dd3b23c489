"""Translates xray's CEL expressions and `{{name}}` placeholders."""

from collections.abc import Callable
from typing import assert_never

from policyql.diagnostics import quoted
from policyql.importers.formula import FormulaNode, parse_formula
from policyql.importers.refusal import malformed, unsupported_expression
from policyql.importers.rules.draft import RequestKind, RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible, absorbing, choice, derived, every_value, inverted
from policyql.importers.values.filling import fill_in
from policyql.importers.values.kinds import NumberTerm, Term
from policyql.importers.values.terms import BOOL, DURATION, INT, STRING, TRUE
from policyql.importers.xray.functions import FUNCTIONS, Functions, call_function
from policyql.importers.xray.objects import (
    Object,
    Value,
    entry_of,
    field_of,
    milliseconds,
    scalar_of,
    text_of,
)
from policyql.importers.xray.strings import DIALECT, string_value
from policyql.importers.yaml.document import Scalar, to_bytes
from policyql.source import Span

PLACEHOLDER = r"\{\{([^{}\s]{1,100})\}\}"


class CelEnvironment:
    """The variables of a PoC at one point of its run, and the translation of expressions that read them.

    This is xray's own. A dialect overrides `functions`, `variable`, `call`, `field`, `entry` and `render`.
    """

    functions: Functions = FUNCTIONS

    def __init__(self, draft: RuleDraft, transport: RequestKind) -> None:
        self.draft = draft
        self.transport: RequestKind = transport
        self.variables: dict[str, Value] = {}
        self.used: set[str] = set()
        # The step whose response is in view; 0 outside a rule.
        self.step = 0
        # The time that `sleep` has asked for since the last request.
        self.pause: Term | None = None

    def evaluate(self, scalar: Scalar) -> Value:
        return self.lower(parse_formula(DIALECT, scalar), scalar)

    def test(self, scalar: Scalar) -> Term:
        return _condition(self.evaluate(scalar), scalar.span).term

    def render(self, scalar: Scalar) -> Term:
        """A part of a request, with its placeholders filled in."""
        return self.render_names(scalar)

    def render_names(self, scalar: Scalar) -> Term:
        """Only a declared name is a placeholder. Braces around one pass through."""

        def value_of(name: str) -> Term:
            if name not in self.variables:
                return terms.text(to_bytes("{{" + name + "}}"), scalar.span)
            self.used.add(name)
            return text_of(self.variables[name], scalar.span).term

        return fill_in(PLACEHOLDER, scalar.text, value_of, scalar.span)

    def lower(self, formula: FormulaNode, scalar: Scalar) -> Value:
        """The value of an expression that was parsed from `scalar`."""
        span = scalar.locate(formula.start, formula.end)
        value = self._translate(
            formula, lambda: [self.lower(each, scalar) for each in formula.operands], span
        )
        if value is None:
            raise unsupported_expression(span, f"a rule has no form for {quoted(formula.written_in(scalar))}")
        return value

    def call(self, name: str, arguments: Callable[[], list[Value]], span: Span) -> Value:
        return call_function(self.functions, name, arguments, self.draft, span)

    def field(self, subject: Value, name: str, span: Span) -> Value:
        return field_of(subject, name, self.transport, span)

    def entry(self, subject: Object, key: bytes, span: Span) -> Fallible:
        return entry_of(subject, key, span)

    def _translate(
        self, formula: FormulaNode, operands: Callable[[], list[Value]], span: Span
    ) -> Value | None:
        """None if a rule has no form for it. Operands come late, so that an outer refusal is first."""
        text = formula.text
        match formula.kind:
            case "string":
                return Fallible(terms.text(string_value(text, span), span))
            case "number":
                return _number(text, span)
            case "name":
                return self.variable(text, span)
            case "call" if text == "sleep":
                return self._sleep(operands(), span)
            case "call" | "method":
                return self.call(text, operands, span)
            case "field":
                return self.field(operands()[0], text, span)
            case "chain":
                return self._chain(formula.operators, operands(), span)
            case "list":
                if text != "[":
                    return None
                return Object("list", items=tuple(scalar_of(item, span) for item in operands()))
            case "index":
                subject, key = operands()
                return self._index(subject, key, span)
            case "unary":
                return _unary(text, scalar_of(operands()[0], span), span)
            case "choice":
                return choice(*(scalar_of(operand, span) for operand in operands()))
            case _:
                assert_never(formula.kind)

    def variable(self, name: str, span: Span) -> Value:
        if name in ("true", "false"):
            return Fallible(terms.truth(name == "true"))
        if name in self.variables:
            self.used.add(name)
            return self.variables[name]
        if name == "request":
            return Object("request", self.step)
        if name == "response" and self.step:
            return Object("response", self.step)
        raise malformed(
            span, f"{quoted(name)} is not defined here", "text needs quotes of its own inside YAML's"
        )

    def _sleep(self, arguments: list[Value], span: Span) -> Value:
        seconds = scalar_of(arguments[0], span).term.known_number if len(arguments) == 1 else None
        if seconds is None:
            raise unsupported_expression(span, "`sleep` can be imported only with a constant time")
        pending = terms.number_value(self.pause) if self.pause else 0
        self.pause = terms.number(pending + seconds * 1000, span, DURATION)
        return Fallible(TRUE)

    def _index(self, subject: Value, key: Value, span: Span) -> Fallible | None:
        if isinstance(subject, Object) and (name := text_of(key, span).term.known_text) is not None:
            return self.entry(subject, name, span)
        return None

    def _chain(self, operators: tuple[str, ...], operands: list[Value], span: Span) -> Value:
        if operators[0] in ("&&", "||"):
            return absorbing(operators[0], [_condition(operand, span) for operand in operands])
        left = scalar_of(operands[0], span)
        for operator, right in zip(operators, operands[1:], strict=True):
            if operator == "in":
                left = self._membership(left, right, span)
            else:
                left = _binary(operator, left, scalar_of(right, span), span)
                if operator == "!=" and left.ok.is_call("has_header"):
                    message = "`!=` fails on an absent header, since xray's manual allows only `==` there"
                    self.draft.note_risk(span, message, "if the header is absent, and xray calls it unequal")
        return left

    def _membership(self, subject: Fallible, container: Value, span: Span) -> Fallible:
        if isinstance(container, Object) and container.kind == "list":
            return absorbing("||", [_binary("==", subject, item, span) for item in container.items])
        if isinstance(container, Object) and isinstance(subject.term.known_text, bytes):
            return Fallible(self.entry(container, subject.term.known_text, span).ok)
        raise unsupported_expression(span, "`in` can be imported only for a list, or a constant key of a map")


def _number(written: str, span: Span) -> Fallible | None:
    if "." in written or len(written) > 20:
        return None
    return Fallible(terms.number(int(written.rstrip("u"), 16 if "x" in written else 10), span))


def _condition(value: Value, span: Span) -> Fallible:
    if not isinstance(value, Fallible) or value.term.type is not BOOL:
        raise malformed(span, "this is not a condition")
    return value


def _unary(operator: str, operand: Fallible, span: Span) -> Fallible | None:
    if operator == "!":
        return inverted(_condition(operand, span))
    if isinstance(operand.term, NumberTerm) and operand.term.type is INT:
        return Fallible(terms.number(-operand.term.value, span))
    return None


def _binary(operator: str, left: Fallible, right: Fallible, span: Span) -> Fallible:
    first, second = left.term, right.term
    if operator != "*" and {first.type, second.type} == {INT, DURATION}:
        first, second = milliseconds(first), milliseconds(second)
    numeric = {first.type, second.type} <= {INT, DURATION}
    if first.type is not second.type and not numeric:
        raise malformed(span, f"`{operator}` joins values of different types")
    if operator == "+" and first.type is STRING:
        return derived(terms.concat([first, second], span), [left, right])
    if operator in ("+", "-", "*") and numeric:
        return derived(terms.arithmetic(operator, first, second, span), [left, right])
    if operator in ("==", "!=") or (operator in ("<", "<=", ">", ">=") and numeric):
        compared = terms.comparison(operator, every_value(first), every_value(second), span)
        result = derived(compared, [left, right])
        # An absent header is unequal to everything; any other use of it fails.
        return Fallible(result.term) if operator == "==" and result.ok.is_call("has_header") else result
    raise unsupported_expression(span, f"a rule has no form for this use of `{operator}`")
