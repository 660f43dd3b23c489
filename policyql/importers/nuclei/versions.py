"""`compare_versions`, which is stricter than a rule's `version`: it reads the whole text or fails."""

import re

from policyql.diagnostics import quoted
from policyql.importers import patterns
from policyql.importers.nuclei.values import constant_of, text_of
from policyql.importers.refusal import unsupported_expression
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEST, Fallible, guarded
from policyql.importers.values.kinds import CaptureTerm, LetTerm, SearchTerm, Term
from policyql.importers.values.terms import all_of
from policyql.source import Span

_NUMBERS = rb"v?\d+(?:\.\d+)*"
_WORDS = rb"[0-9A-Za-z~-]*(?:\.[0-9A-Za-z~-]+)*"
_BUILD = rb"(?:\+[0-9A-Za-z~.-]+)?"
# A suffix such as `p1` or `-rc1` makes a pre-release, which satisfies no plain bound.
_RELEASE = b"^" + _NUMBERS + _BUILD + b"$"
_ANY_VERSION = b"^" + _NUMBERS + rb"(?:[A-Za-z~-]" + _WORDS + b")?" + _BUILD + b"$"
_CONSTRAINT = rb"\s*(<=|>=|!=|~>|<|>|=|)\s*(\S+)\s*"


def is_only_match(value: Term, span: Span) -> Term:
    """If an extractor's pattern finds different texts, its value is their list, which is no version.

    xray has no list of matches, so the rule blanks out every copy of the first, and looks again.
    """
    if not isinstance(value, CaptureTerm):
        return terms.TRUE
    found = value.args[0]
    while found.is_call("or_else"):
        found = found.args[0]
    if not found.is_call("extract") or patterns.matches_at_most_once(terms.text_value(found.args[1])):
        return terms.TRUE
    text, pattern = found.args
    whole_match = patterns.select_group(terms.text_value(pattern), 0)
    assert whole_match is not None, "every pattern has a group 0"
    whole = terms.text(whole_match, pattern.span)
    rest = terms.call(
        "replace", span, text, terms.call("extract", span, text, whole), terms.text(b"\0", span)
    )
    other = terms.capture(
        f"other_{value.value}", terms.call("extract", span, rest, pattern), value.last_step, span
    )
    return terms.any_of(terms.comparison("==", other, same, span) for same in (terms.text(b"", span), value))


def without_idle_guards(verdict: Term) -> Term:
    """Where any match of a pattern is a finding anyway, it does not matter whether there are several."""
    enough = {
        (way.args[0], patterns.select_group(terms.text_value(way.args[1]), 0))
        for way in terms.operands_of("or", verdict)
        if isinstance(way, SearchTerm) and way.value == "matches"
    }
    if not enough:
        return verdict
    values = [
        part
        for part in terms.subterms(verdict)
        if isinstance(part, CaptureTerm) and part.args[0].is_call("extract")
    ]
    idle = {}
    for value in values:
        text, pattern = value.args[0].args
        if (text, patterns.select_group(terms.text_value(pattern), 0)) in enough:
            idle[is_only_match(value, value.span)] = terms.TRUE
    return terms.substitute(verdict, idle)


def compare_versions(arguments: list[Fallible], span: Span) -> Fallible:
    subject = text_of(arguments[0])
    written = b",".join(constant_of(argument, "a version constraint") for argument in arguments[1:])
    is_release, is_version = (
        terms.search("matches", subject.term, terms.text(pattern, span), span)
        for pattern in (_RELEASE, _ANY_VERSION)
    )
    # In `concat("< ", latest)` the bound keeps its name, so that a rule states it once.
    parts = [part for argument in arguments[1:] for part in terms.parts_of(argument.term)]
    lets = {part.known_text: part for part in parts if isinstance(part, LetTerm)}
    tests: list[Term] = []
    for constraint in written.split(b","):
        parsed = re.fullmatch(_CONSTRAINT, constraint)
        if not parsed or not re.match(_ANY_VERSION, parsed[2]):
            return FAILED_TEST
        operator, bound = parsed[1].decode(), parsed[2]
        if operator == "~>" or not re.match(_RELEASE, bound):
            raise unsupported_expression(span, f"a rule has no form for the constraint {quoted(constraint)}")
        named_bound = lets.get(bound) or terms.text(bound, span)
        found, limit = (terms.call("version", span, side) for side in (subject.term, named_bound))
        test = terms.comparison("==" if operator in ("", "=", "!=") else operator, found, limit, span)
        holds = all_of([is_release, test])
        tests.append(all_of([is_version, terms.negation(holds)]) if operator == "!=" else holds)
    known = all_of([*(argument.ok for argument in arguments), is_only_match(subject.term, span)])
    return Fallible(guarded(known, all_of(tests)), guarded(known, is_version))
