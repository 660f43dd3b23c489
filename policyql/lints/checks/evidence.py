"""Lints for a route to a finding that holds too little evidence. Each names what the route rests on."""

import re
from collections.abc import Callable
from math import inf
from operator import attrgetter

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.ir.walk import text_of
from policyql.lints.facts import Fact, Kind, accepts_anything
from policyql.lints.specificity import ENOUGH
from policyql.lints.study import Study, one_per_step

_ADD_MARKER = 'also require text that only the affected product sends, with `and body contains "…"`'
_BINARY_TYPE = rb"(?i)image/(?:png|gif|jpeg)|application/(?:zip|pdf)"


def status_only(study: Study, report: Report) -> None:
    if facts := _resting_on(study, Kind.STATUS):
        message = "a status code is enough for this rule to fire"
    elif facts := _resting_on(study, Kind.SHAPE):
        message = "a response's type or size is enough for this rule to fire"
    else:
        facts = _resting_on(study, Kind.NOTHING)[:1]
        message = "any answer is enough for this rule to fire"
    for fact in facts:
        help = f"many servers answer every request alike; {_ADD_MARKER}"
        if isinstance(fact.attempt.step.request, ir.TlsRequest):
            help = "every TLS server shakes hands; test the certificate, or set an old `max_version:`"
        report.warning("status-only", fact.test.span, message, help)


def absence_only(study: Study, report: Report) -> None:
    for fact in _resting_on(study, Kind.ABSENCE):
        message = "the rule can fire on what a response lacks, with no evidence of what it holds"
        help = f"an empty answer passes too; {_ADD_MARKER}"
        if fact.reading.parts.isdisjoint(["body", "title", "json"]):
            help += ";\nif the missing header is the finding, write `severity: info` or `low`"
        report.warning("absence-only", fact.test.span, message, help)


def empty_list_passes(study: Study, report: Report) -> None:
    for fact in _resting_on(study, Kind.VACUOUS):
        message = "an empty list passes this test, so the rule can fire on a response with no items"
        help = "capture the list first, which fails if it is empty, or add `count(…) > 0`"
        report.warning("empty-list-passes", fact.test.span, message, help)


def common_words(study: Study, report: Report) -> None:
    for fact in _resting_on(study, Kind.TEXT, _with_controls(study)):
        message = f"the rule can fire on text as short or common as {_shown(fact)}"
        help = (
            "match a longer phrase, a field or a name that only the affected product sends;\n"
            "a computed number should have at least six digits"
        )
        report.warning("common-words", fact.test.span, message, help)


def wide_regex(study: Study, report: Report) -> None:
    for test in study.expressions:
        if isinstance(test, ir.Search) and test.operator == "matches":
            pattern = text_of(test.needle)
            if accepts_anything(pattern):
                help = "make some part of it required: look for an empty alternative, or write `+` for `*`"
                report.warning("wide-regex", test.needle.span, f"{quoted(pattern)} matches any text", help)
    for fact in _resting_on(study, Kind.WILDCARD):
        if not accepts_anything(fact.sought) or not isinstance(fact.test, ir.Search):
            message = f"apart from its wildcards, {quoted(fact.sought)} asks only for short or common text"
            help = "spell out more of the text, and keep each wildcard within its field, as in `[^:\\n]*`"
            report.warning("wide-regex", fact.test.span, message, help)


def version_without_product(study: Study, report: Report) -> None:
    for fact in _resting_on(study, Kind.VERSION):
        message = "this version is compared with nothing to show which product it belongs to"
        help = "put the product's name in the pattern, as in `Acme/([0-9.]+)`, or match it as well"
        report.warning("version-without-product", fact.test.span, message, help)


def reflected_evidence(study: Study, report: Report) -> None:
    # A guard against echoes has to reject both the request as it came and its decoded form.
    as_sent = _resting_on(study, Kind.ECHO, _with_echo_guards(study, decoded=False))
    for fact in as_sent or _resting_on(study, Kind.ECHO, _with_echo_guards(study, decoded=True)):
        message = f"{_shown(fact)} is in the request, so a server that repeats the request fires the rule"
        help = (
            "make the server work out the marker: send only `nonce` and match `md5(nonce)`, or send two\n"
            "random numbers and match their product; or also require text that the request does not hold"
        )
        report.warning("reflected-evidence", fact.test.span, message, help)


def _with_echo_guards(study: Study, decoded: bool) -> Callable[[Fact], float]:
    """Weighs what an echo fails too: a type that no page has, or the absence of the probe around a marker."""
    markers = {fact.attempt: fact.sought for fact in study.facts if fact.kind is Kind.ECHO and fact.sought}

    def is_guard(fact: Fact) -> bool:
        if fact.kind is Kind.SHAPE:
            return fact.holds and bool(re.search(_BINARY_TYPE, fact.sought[:200]))
        if fact.kind is not Kind.ABSENCE or fact.reading.parts != {"body"} or fact.attempt not in markers:
            return False
        rejects_the_probe = markers[fact.attempt] in fact.sought
        return rejects_the_probe and fact.attempt.plain_echo(decoded).value(fact.test) != fact.holds

    return lambda fact: ENOUGH if is_guard(fact) else fact.weight


def _with_controls(study: Study) -> Callable[[Fact], float]:
    """Weighs a control too: a step that must lack the text that another step looks for."""
    seekers = {fact.sought: fact.attempt.step.name for fact in study.facts if fact.kind is Kind.TEXT}

    def weigh(fact: Fact) -> float:
        step = fact.attempt.step.name
        is_control = fact.kind is Kind.ABSENCE and seekers.get(fact.sought, step) != step
        return max(fact.weight, ENOUGH / 2) if is_control else fact.weight

    return weigh


def _resting_on(
    study: Study, kind: Kind, weigh: Callable[[Fact], float] = attrgetter("weight")
) -> list[Fact]:
    """Facts of this kind on a route that is too light, and that has no higher kind to blame."""
    if kind not in study.kinds or not study.has_weak_route:
        return []
    # A page would have to repeat the request and hold the other text as well, so half as much will do.
    enough = ENOUGH / 2 if kind is Kind.ECHO else ENOUGH
    facts = study.routes.facts_on_routes(lambda fact: inf if fact.kind > kind else weigh(fact), enough)
    return one_per_step(facts, kind)


def _shown(fact: Fact) -> str:
    """A sample of a random value would mean nothing to the author."""
    test = fact.test
    if isinstance(test, ir.Search | ir.Compare):
        sides = (test.needle,) if isinstance(test, ir.Search) else (test.left, test.right)
        if not any(isinstance(side, ir.Constant) for side in sides):
            return "this value"
    return quoted(fact.sought)
