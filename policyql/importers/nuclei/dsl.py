"""Translates expressions of nuclei's DSL, which is govaluate's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, assert_never

from policyql.diagnostics import quoted
from policyql.importers.formula import Dialect, FormulaNode, parse_formula, parts_of
from policyql.importers.nuclei.functions import call_function, is_function
from policyql.importers.nuclei.repeats import ANY_NAME
from policyql.importers.nuclei.values import compare, same_kind, search, text_of
from policyql.importers.refusal import unsupported_expression
from policyql.importers.values import terms
from policyql.importers.values.fallible import (
    FAILED_TEST,
    FAILED_TEXT,
    Fallible,
    choice,
    derived,
    inverted,
    short_circuit,
)
from policyql.importers.values.kinds import NumberTerm, Term
from policyql.importers.values.terms import BOOL, DURATION, FALSE, INT, STRING, TRUE
from policyql.importers.yaml.document import Scalar, to_bytes
from policyql.source import Span

if TYPE_CHECKING:
    from policyql.importers.nuclei.scope import TemplateScope

__all__ = ["DIALECT", "evaluate", "is_function", "lower", "test"]

DIALECT = Dialect(
    r"""\s*+(?:
        (?P<number>0x[0-9a-fA-F]++|[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)
      | (?P<string>"(?:[^"\\]++|\\[\s\S])*+"|'(?:[^'\\]++|\\[\s\S])*+')
      | (?P<bracket>\[(?=[^\W\d][\w-]*+\]))?  # `[user-name]` is a name too
        (?P<name>(?(bracket)[\w-]++|[^\W\d_]\w*+)) (?(bracket)\])
      | (?P<symbol>&&|\|\||[=!<>]=|[=!]~|\*\*|<<|>>|\?\?|[-+*/%<>!~&|^?:(),.\[\]])
    )?""",
    {
        "??": 1,
        "||": 2,
        "&&": 3,
        **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "=~", "!~", "in", "IN"), 4),
        **dict.fromkeys(("&", "|", "^"), 5),
        **dict.fromkeys(("<<", ">>"), 6),
        **dict.fromkeys(("+", "-"), 7),
        **dict.fromkeys(("*", "/", "%"), 8),
        "**": 9,
    },
)
# govaluate turns a string that looks like this into a number.
_DATE = r"\d{4}-\d\d-\d\d(?:[ T]\d\d(?::\d\d){1,2}(?:Z|[-+]\d\d:\d\d)?)?|\d\d?:\d\d[AP]M"


def evaluate(scalar: Scalar, scope: TemplateScope) -> Fallible:
    formulas = scope.template.formulas
    if scalar not in formulas:
        formulas[scalar] = parse_formula(DIALECT, scalar)
    return _lower_test(formulas[scalar], scalar, scope)


def _lower_test(formula: FormulaNode, scalar: Scalar, scope: TemplateScope) -> Fallible:
    return scope.translate(formula, lambda: _names_read(formula), lambda: lower(formula, scalar, scope))


def _names_read(formula: FormulaNode) -> Iterator[str]:
    """A placeholder in a string and a random draw count as names, since their values vary too."""
    for part in parts_of(formula):
        if part.is_variable:
            yield part.text
        elif "{{" in part.text or (part.kind == "call" and part.text.startswith("rand")):
            yield ANY_NAME


def test(scalar: Scalar, scope: TemplateScope) -> Term:
    """A matcher's expression: false if it fails, or if it is not a condition."""
    value = evaluate(scalar, scope).term
    return value if value.type is BOOL else FALSE


def lower(formula: FormulaNode, scalar: Scalar, scope: TemplateScope) -> Fallible:
    """The value of an expression that was parsed from `scalar`, and when its evaluation fails."""
    span = scalar.locate(formula.start, formula.end)
    match formula.kind:
        case "string":
            return _string(formula.text, span, scalar, scope)
        case "number":
            return Fallible(_number(formula.text, span))
        case "name":
            if formula.is_variable:
                return scope.lookup(formula.text, span)
            return Fallible(terms.truth(formula.text == "true"))
        case "chain":
            return _chain(formula, scalar, scope, span)
        case "call":
            return call_function(formula, lambda operand: lower(operand, scalar, scope), scope.draft, span)
        case "choice":
            if chosen := choice(*(lower(operand, scalar, scope) for operand in formula.operands)):
                return chosen
        case "unary":
            operand = lower(formula.operands[0], scalar, scope)
            if formula.text == "!":
                return inverted(_condition(operand))
            if formula.text == "-" and isinstance(operand.term, NumberTerm) and operand.term.type is INT:
                return Fallible(terms.number(-operand.term.value, span))
        case "method" | "field" | "index" | "list":
            pass
        case _:
            assert_never(formula.kind)
    raise unsupported_expression(span, f"a rule has no form for {quoted(formula.written_in(scalar))}")


def _condition(value: Fallible) -> Fallible:
    return value if value.term.type is BOOL else FAILED_TEST


def _string(written: str, span: Span, scalar: Scalar, scope: TemplateScope) -> Fallible:
    # A backslash only quotes the next character: "\n" is the letter n.
    text = re.sub(r"(?s)\\(.)", r"\1", written[1:-1]) if "\\" in written else written[1:-1]
    if len(text) <= 25 and text[:1].isdigit() and re.fullmatch(_DATE, text):
        raise unsupported_expression(span, f"nuclei reads {quoted(text)} as a time, not as text")
    if "{{" not in text:
        return Fallible(terms.text(to_bytes(text), span))
    filled = scope.template.render(Scalar(text, False, span, scalar.source), scope)
    may_lack_a_value = filled.ok is not TRUE and filled.ok is not FALSE
    if may_lack_a_value and scope.response is None:
        message = "the rule needs this value, where nuclei may encode the unfilled placeholder and send that"
        scope.draft.note_risk(span, message, "if the value is not found, and the server does not need it")
    return filled


def _number(written: str, span: Span) -> Term:
    if len(written) > 20:
        raise unsupported_expression(span, "the number is too large")
    if written.startswith("0x"):
        return terms.number(int(written, 16), span)
    whole, _, fraction = written.partition(".")
    if not (fraction := fraction.rstrip("0")):
        return terms.number(int(whole or 0), span)
    if len(fraction) > 3:
        raise unsupported_expression(span, "a rule has only whole numbers and milliseconds")
    # The only fractions that a rule can use are of a second.
    return terms.number(int(whole + fraction.ljust(3, "0")), span, DURATION)


def _chain(formula: FormulaNode, scalar: Scalar, scope: TemplateScope, span: Span) -> Fallible:
    if formula.text in ("&&", "||"):
        operands = []
        for operand in _operands(formula):
            operands.append(_condition(_lower_test(operand, scalar, scope)))
            # Nothing after a failure is evaluated. The last response goes on, so that all is linted.
            if operands[-1].ok is FALSE and len(scope.history) < scope.request_count:
                break
        return short_circuit(formula.text, operands)
    left = lower(formula.operands[0], scalar, scope)
    for operator, operand in zip(formula.operators, formula.operands[1:], strict=True):
        if operator.lower() == "in":
            if operand.kind != "list" or operand.text != "(":
                return FAILED_TEST
            options = [lower(option, scalar, scope) for option in operand.operands]
            is_listed = terms.any_of(compare("==", left, option, span).term for option in options)
            left = derived(is_listed, [left, *options])
        else:
            left = _binary(operator, left, lower(operand, scalar, scope), scope, span)
    return left


def _operands(chain: FormulaNode) -> Iterator[FormulaNode]:
    """`(a || b) || c` has three."""
    for operand in chain.operands:
        if operand.is_chain(chain.text):
            yield from _operands(operand)
        else:
            yield operand


def _binary(operator: str, left: Fallible, right: Fallible, scope: TemplateScope, span: Span) -> Fallible:
    if operator in ("=~", "!~"):
        found = search("matches", left, right, span) if left.term.type is STRING else FAILED_TEST
        return found if operator == "=~" else inverted(found)
    if DIALECT.precedence[operator] == DIALECT.precedence["=="]:
        return compare(operator, left, right, span)
    if left.ok is FALSE or right.ok is FALSE:
        return left if left.ok is FALSE else right
    first, second = left.term, right.term
    types = {first.type, second.type}
    if operator == "+" and STRING in types:
        return derived(terms.concat([text_of(left).term, text_of(right).term], span), [left, right])
    if STRING in types and operator in ("-", "*", "/", "%"):
        help = "variables and extracted values are text; wrap them in `to_number()`"
        scope.template.dead_end(span, f"`{operator}` fails on text", help)
        return FAILED_TEXT
    if operator in ("+", "-") and types <= {INT, DURATION}:
        return derived(terms.arithmetic(operator, *same_kind(first, second), span), [left, right])
    if operator == "*" and INT in types and types <= {INT, DURATION}:
        return derived(terms.arithmetic(operator, first, second, span), [left, right])
    raise unsupported_expression(span, f"a rule has no form for this use of `{operator}`")
