"""`compare_versions`, which is stricter than a rule's `version`: it reads the whole text or fails."""

import re

from policyql.diagnostics import quoted
from policyql.importers import terms
from policyql.importers.fallible import FAILED_TEST, Fallible, guarded
from policyql.importers.nuclei.values import constant_of, text_of
from policyql.importers.refusal import unsupported_expression
from policyql.importers.terms import Term, all_of
from policyql.source import Span

_NUMBERS = rb"v?\d+(?:\.\d+)*"
_WORDS = rb"[0-9A-Za-z~-]*(?:\.[0-9A-Za-z~-]+)*"
_BUILD = rb"(?:\+[0-9A-Za-z~.-]+)?"
# A suffix such as `p1` or `-rc1` makes a pre-release, which satisfies no plain bound.
_RELEASE = b"^" + _NUMBERS + _BUILD + b"$"
_ANY_VERSION = b"^" + _NUMBERS + rb"(?:[A-Za-z~-]" + _WORDS + b")?" + _BUILD + b"$"
_CONSTRAINT = rb"\s*(<=|>=|!=|~>|<|>|=|)\s*(\S+)\s*"


def compare_versions(arguments: list[Fallible], span: Span) -> Fallible:
    subject = text_of(arguments[0])
    written = b",".join(constant_of(argument, "a version constraint") for argument in arguments[1:])
    is_release, is_version = (
        terms.search("matches", subject.term, terms.text(pattern, span), span)
        for pattern in (_RELEASE, _ANY_VERSION)
    )
    tests: list[Term] = []
    for constraint in written.split(b","):
        parsed = re.fullmatch(_CONSTRAINT, constraint)
        if not parsed or not re.match(_ANY_VERSION, parsed[2]):
            return FAILED_TEST
        operator, bound = parsed[1].decode(), parsed[2]
        if operator == "~>" or not re.match(_RELEASE, bound):
            raise unsupported_expression(span, f"a rule has no form for the constraint {quoted(constraint)}")
        found, limit = (terms.call("version", span, side) for side in (subject.term, terms.text(bound, span)))
        test = terms.comparison("==" if operator in ("", "=", "!=") else operator, found, limit, span)
        holds = all_of([is_release, test])
        tests.append(all_of([is_version, terms.negation(holds)]) if operator == "!=" else holds)
    known = all_of(argument.ok for argument in arguments)
    return Fallible(guarded(known, all_of(tests)), guarded(known, is_version))
