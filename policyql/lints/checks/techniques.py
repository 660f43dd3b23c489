"""Lints for three kinds of check that each need a safeguard: timing, markup injection and open redirects."""

import re
from collections.abc import Sequence

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.lints.attempts import SampledAttempt
from policyql.lints.facts import LOCATION_PARTS, Fact, Kind
from policyql.lints.locations import LONGER_HOST, ON_SITE
from policyql.lints.samples import World, only_header
from policyql.lints.specificity import ENOUGH
from policyql.lints.study import Study, one_per_step

_NOT_RENDERED = (b"text/plain; charset=utf-8", b"application/json; charset=utf-8")


def timing_without_baseline(study: Study, report: Report) -> None:
    if Kind.DELAY not in study.kinds:
        return
    delayed = {fact.attempt for fact in study.facts if fact.kind is Kind.DELAY}
    timed = {fact.attempt for fact in study.facts if "elapsed" in fact.reading.parts}

    def is_baseline(fact: Fact) -> bool:
        if "elapsed" in fact.reading.parts and fact.kind is Kind.PROOF:
            return True
        # A negated step that tests the time is a control, whichever of its lines fails.
        is_timed = "elapsed" in fact.reading.parts or (fact.attempt.run.negated and fact.attempt in timed)
        return is_timed and fact.attempt not in delayed

    for fact in one_per_step(study.routes.facts_without(is_baseline), Kind.DELAY):
        message = "a server that is slow on every request passes this test"
        help = (
            "send the request without the delay in an earlier step with `capture usual = elapsed`,\n"
            "then write `match elapsed > usual + 5s` here"
        )
        report.warning("timing-without-baseline", fact.test.span, message, help)


def xss_without_context(study: Study, report: Report) -> None:
    if Kind.MARKUP not in study.kinds:
        return
    injected = {fact.attempt for fact in study.facts if fact.kind is Kind.MARKUP}

    typed = {attempt: _with_types(attempt) for attempt in injected}
    redirected = {attempt: attempt.with_status(302) for attempt in injected}

    def needs_html(fact: Fact) -> bool:
        if fact.attempt not in injected or not fact.reading.parts & {"content-type", "headers"}:
            return False
        values = [world.value(fact.test) for world in typed[fact.attempt]]
        return fact.holds not in values and bool(re.search(rb"(?i)html|svg|xml", fact.sought))

    def excludes_redirect(fact: Fact) -> bool:
        if fact.attempt not in injected:
            return False
        follows = fact.attempt.http is not None and fact.attempt.http.redirects != "none"
        if follows or _is_page_text(fact):
            return True
        return fact.kind is Kind.STATUS and redirected[fact.attempt].value(fact.test) != fact.holds

    untyped = one_per_step(study.routes.facts_without(needs_html), Kind.MARKUP)
    for fact in untyped:
        message = "markup that comes back as plain text or JSON passes this test, though it does not run"
        help = 'add `match status == 200 and content_type icontains "text/html"`'
        report.warning("xss-without-context", fact.test.span, message, help)
    for fact in [] if untyped else one_per_step(study.routes.facts_without(excludes_redirect), Kind.MARKUP):
        message = "markup in the body of a redirect passes this test, though no browser shows it"
        help = "add `match status == 200`, or the status that the affected page has"
        report.warning("xss-without-context", fact.test.span, message, help)


def xss_without_product(study: Study, report: Report) -> None:
    if Kind.MARKUP not in study.kinds or not study.rule.info.cve:
        return

    def is_marker(fact: Fact) -> bool:
        return fact.kind is not Kind.MARKUP and fact.weight > 0

    for fact in one_per_step(study.routes.facts_without(is_marker), Kind.MARKUP)[:1]:
        message = f"any site that reflects this markup is reported as {quoted(study.rule.info.cve[0])}"
        help = "also match text that only the affected product sends, in this step or an earlier one"
        report.note("xss-without-product", fact.test.span, message, help)


def unanchored_redirect(study: Study, report: Report) -> None:
    for fact, location in _accepting(study, ON_SITE):
        message = f"this test accepts {quoted(location)}, which stays on the same site"
        report.warning("unanchored-redirect", fact.test.span, message, _anchoring_help(fact))


def redirect_host_prefix(study: Study, report: Report) -> None:
    if not _accepting(study, ON_SITE):
        for fact, location in _accepting(study, LONGER_HOST):
            message = f"this test accepts {quoted(location)}, which is another host"
            report.note("redirect-host-prefix", fact.test.span, message, _anchoring_help(fact))


def _accepting(study: Study, forms: Sequence[bytes]) -> list[tuple[Fact, bytes]]:
    """Tests for the foreign host, on a route that one of these Location headers satisfies."""
    if Kind.REDIRECT not in study.kinds:
        return []
    redirected = {fact.attempt for fact in study.facts if fact.kind is Kind.REDIRECT}
    for form in forms:

        def refuses(fact: Fact, form: bytes = form) -> bool:
            if fact.attempt not in redirected or not fact.reading.parts & LOCATION_PARTS:
                return False
            if fact.kind is not Kind.REDIRECT and fact.holds and not _names_location(fact):
                return False
            redirects = fact.attempt.redirects
            return redirects.value(fact.test, redirects.location(form)) != fact.holds

        if facts := one_per_step(study.routes.facts_without(refuses), Kind.REDIRECT):
            return [(fact, fact.attempt.redirects.location(form)) for fact in facts]
    return []


def _is_page_text(fact: Fact) -> bool:
    """Unusual text that the request does not hold. The body of a redirect has little but the address."""
    return fact.kind is Kind.TEXT and fact.reading.parts == {"body"} and fact.weight >= ENOUGH


def _names_location(fact: Fact) -> bool:
    return "location" in fact.reading.parts or b"location" in fact.sought.lower()


def _anchoring_help(fact: Fact) -> str:
    host = fact.attempt.redirects.location(b"%s%.0s").decode().replace(".", r"\.")
    if not isinstance(fact.test, ir.Search) or not isinstance(fact.test.needle, ir.Constant):
        return 'compare the whole of `header("Location")` with `==`, or use `startswith` and end in `/`'
    return f'write header("Location") matches `^(https?:)?//{host}([/?#]|$)`'


def _with_types(attempt: SampledAttempt) -> list[World]:
    return [attempt.answered(only_header("Content-Type", media_type)) for media_type in _NOT_RENDERED]
