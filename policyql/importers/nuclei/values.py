"""The DSL's loose comparisons and conversions, restated with types."""

import re

from policyql.functions.operators import MIRRORED
from policyql.functions.text import lower
from policyql.importers.nuclei.responses import CALLBACK_PROTOCOL
from policyql.importers.nuclei.target import DIALLED_ADDRESS
from policyql.importers.refusal import unsupported_expression
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEST, Fallible, derived, every_value, inverted
from policyql.importers.values.kinds import ConstantTerm, NumberTerm, OpaqueTerm, Term, TextTerm, TruthTerm
from policyql.importers.values.searching import matches
from policyql.importers.values.terms import BOOL, DURATION, FALSE, INT, STRING
from policyql.source import Span

_DECIMAL = rb"0|-?[1-9]\d{0,15}"
_IP_ADDRESS = rb"^[0-9.]+$|:"


def text_of(value: Fallible) -> Fallible:
    term = value.term
    if isinstance(term, OpaqueTerm):
        raise unsupported_expression(term.span, f"this use of `{term.value}` cannot be imported")
    if term.type is STRING:
        return value
    if term.type is not INT:
        raise unsupported_expression(term.span, f"a {term.type} cannot be used as text")
    return Fallible(terms.as_text(term), value.ok)


def constant_of(value: Fallible, what: str) -> bytes:
    known: bytes | None = text_of(value).term.known_text
    if known is None:
        raise unsupported_expression(value.term.span, f"{what} must be a constant")
    return known


def search(operator: str, subject: Fallible, needle: Fallible, span: Span) -> Fallible:
    if subject.ok is FALSE:
        return FAILED_TEST
    if _is_opaque(subject, CALLBACK_PROTOCOL):
        return _called_back(operator, subject, needle, span)
    text, wanted = text_of(subject).term, text_of(needle).term
    if operator == "matches":
        return derived(matches(text, wanted, span), [subject, needle])
    if operator == "contains" and text.is_call("lower") and _is_lower_case(wanted):
        operator, text = "icontains", text.args[0]
    if operator != "startswith":
        text = every_value(text)
    return derived(terms.search(operator, text, wanted, span), [subject, needle])


def _is_lower_case(term: Term) -> bool:
    return term.is_call("md5", "sha1", "sha256") or (
        term.known_text is not None and lower(term.known_text) == term.known_text
    )


def _is_opaque(value: Fallible, name: str) -> bool:
    return isinstance(value.term, OpaqueTerm) and value.term.value == name


def _called_back(operator: str, subject: Fallible, needle: Fallible, span: Span) -> Fallible:
    """A test of `interactsh_protocol`, as the callbacks whose protocol would pass it."""
    wanted = terms.text(constant_of(needle, "a callback's protocol"), span)

    def fits(protocol: bytes) -> bool:
        test = terms.comparison if operator == "==" else terms.search
        return test(operator, terms.text(protocol, span), wanted, span) is not FALSE

    if any(map(fits, (b"smtp", b"ldap", b"ftp", b"smb"))):
        if all(map(fits, (b"smtp", b"ldap", b"dns", b"http"))):
            return Fallible(subject.ok, subject.ok)
        raise unsupported_expression(span, "a rule can wait for a callback only by dns or http")
    options = [terms.called_back(protocol, span) for protocol in (b"dns", b"http") if fits(protocol)]
    return Fallible(terms.any_of(options), subject.ok)


def compare(operator: str, left: Fallible, right: Fallible, span: Span) -> Fallible:
    """A comparison as the DSL makes it. An opaque value goes to the left, and a constant to the right."""
    if left.ok is FALSE or right.ok is FALSE:
        return FAILED_TEST
    only_left_is_constant = isinstance(left.term, ConstantTerm) and not isinstance(right.term, ConstantTerm)
    if isinstance(right.term, OpaqueTerm) or only_left_is_constant:
        left, right = right, left
        operator = MIRRORED[operator]
    is_equality = operator in ("==", "!=")
    if isinstance(left.term, OpaqueTerm) and is_equality:
        equal = _equals_opaque(left, right, span)
        return equal if operator == "==" else inverted(equal)
    first, second = same_kind(left.term, right.term)
    if terms.LIST in (first.type, second.type):
        raise unsupported_expression(span, "a rule cannot compare a list")
    if first.type is not second.type:
        # Values of different types are unequal, and have no order.
        return derived(terms.truth(operator == "!="), [left, right]) if is_equality else FAILED_TEST
    if not is_equality and first.type in (STRING, BOOL):
        raise unsupported_expression(span, "a rule cannot put texts in order")
    if first.type is BOOL and isinstance(second, TruthTerm):
        asks_if_true = second.value if operator == "==" else not second.value
        return left if asks_if_true else inverted(left)
    if first.is_call("string") and isinstance(second, TextTerm) and re.fullmatch(_DECIMAL, second.value):
        # `string(n) == "5"` is `n == 5`.
        first, second = first.args[0], terms.number(int(second.value), second.span)
    return derived(terms.comparison(operator, first, second, span), [left, right])


def _equals_opaque(left: Fallible, right: Fallible, span: Span) -> Fallible:
    if _is_opaque(left, CALLBACK_PROTOCOL):
        return _called_back("==", left, right, span)
    if _is_opaque(left, DIALLED_ADDRESS) and right.term.is_call("target_hostname"):
        # The address that was dialled is the host exactly when the host is an address.
        return Fallible(terms.search("matches", right.term, terms.text(_IP_ADDRESS, span), span))
    raise unsupported_expression(span, f"this use of `{terms.name_of(left.term)}` cannot be imported")


def same_kind(left: Term, right: Term) -> tuple[Term, Term]:
    """A number beside a duration counts seconds."""
    if {left.type, right.type} != {INT, DURATION}:
        return left, right
    return _seconds(left), _seconds(right)


def _seconds(term: Term) -> Term:
    if term.type is DURATION:
        return term
    if isinstance(term, NumberTerm):
        return terms.number(term.value * 1000, term.span, DURATION)
    return terms.arithmetic("*", term, terms.number(1000, term.span, DURATION), term.span)
