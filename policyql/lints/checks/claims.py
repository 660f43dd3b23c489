"""Lints for a rule that claims more than its evidence shows, or asks for more than it needs."""

import re

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.lints.facts import Fact, Kind
from policyql.lints.specificity import ENOUGH
from policyql.lints.study import Study, one_per_finding

_BANNER_PARTS = frozenset(["server", "x-powered-by"])
_DISTRIBUTION = rb"(?i)ubuntu|deb|red ?hat|rhel|centos|suse|fedora"
# Files that servers have no agreed content type for.
_UNTYPED_FILE = (
    rb"(?i)(?:\.(?:log|env|bak|old|orig|swp|sql|conf|cfg|ini|ya?ml|properties|key|pem)|/\.[\w.-]+)$"
)


def severity_from_fingerprint(study: Study, report: Report) -> None:
    severity = study.claim.severity
    if severity not in ("high", "critical"):
        return

    def excuses(fact: Fact) -> bool:
        # An open dashboard can be the finding, but the title of a home page does not show a CVE.
        is_home_title = bool(study.rule.info.cve) and _is_home_title(fact)
        return _names_a_release(fact) or (_is_behaviour(fact) and not is_home_title)

    facts = study.routes.facts_without(excuses)
    for banner in one_per_finding(fact for fact in facts if fact.weight >= ENOUGH):
        message = f"a `{severity}` finding can rest on a banner or title that only names the product"
        help = "test the faulty behaviour or compare the version; for a fingerprint, write `severity: info`"
        report.warning("severity-from-fingerprint", banner.test.span, message, help)


def version_from_banner(study: Study, report: Report) -> None:
    if study.claim.severity not in ("high", "critical") or not any(map(_names_a_release, study.facts)):
        return

    def excuses(fact: Fact) -> bool:
        return _is_behaviour(fact) or (
            fact.kind is Kind.ABSENCE and bool(re.search(_DISTRIBUTION, fact.sought))
        )

    releases = filter(_names_a_release, study.routes.facts_without(excuses))
    for release in one_per_finding(filter(_is_banner, releases)):
        message = "distributions patch a server without changing the version in its banner"
        help = (
            "test the faulty behaviour, rule out banners with a distribution's suffix, or lower the severity"
        )
        report.note("version-from-banner", release.test.span, message, help)


def needless_content_type(study: Study, report: Report) -> None:
    def is_file_type(fact: Fact) -> bool:
        if fact.kind is not Kind.SHAPE or not fact.holds or not fact.sought:
            return False
        is_type = fact.reading.parts <= {"content-type", "headers"}
        return is_type and bool(re.search(_UNTYPED_FILE, fact.attempt.sent[0].target[-100:]))

    types = list(filter(is_file_type, study.facts))
    if len({fact.sought for fact in types}) != 1 or study.has_weak_route or Kind.MARKUP in study.kinds:
        return
    if b"?" not in types[0].attempt.sent[0].target and not study.routes.facts_without(is_file_type):
        message = (
            f"the content proves the finding, yet a file not served as {quoted(types[0].sought)} is missed"
        )
        help = 'remove this test; to rule out web pages, write `not content_type icontains "html"`'
        report.note("needless-content-type", types[0].test.span, message, help)


def _is_banner(fact: Fact) -> bool:
    """What a server says of itself to anyone: a product header, or a greeting that nothing asked for."""
    attempt, parts = fact.attempt, fact.reading.parts
    if isinstance(attempt.step.request, ir.TcpRequest):
        sent = attempt.sent[0].body
        is_greeting = fact.reads_greeting or not sent.strip() or sent.startswith(b"SSH-")
        return is_greeting and bool(
            re.search(rb"(?i)ssh|ftp|smtp|exim|220", fact.sought + fact.reading.selector)
        )
    if parts == {"headers"}:
        return bool(re.match(rb"(?i)(?:server|x-powered-by):", fact.sought))
    return bool(parts) and parts <= _BANNER_PARTS


def _is_home_title(fact: Fact) -> bool:
    sent = fact.attempt.sent[0]
    is_plain = sent.target in (b"", b"/") and not sent.headers and not sent.body
    return is_plain and len(fact.attempt.sent) == 1 and fact.reading.parts == {"title"}


def _is_behaviour(fact: Fact) -> bool:
    return fact.weight > 0 and not _is_banner(fact)


def _names_a_release(fact: Fact) -> bool:
    return fact.kind is Kind.VERSION or bool(
        fact.weight and re.search(rb"[0-9]\\?\.[0-9\[(]", fact.sought[:200])
    )
