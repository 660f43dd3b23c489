"""Lints for what a rule sends."""

import re
from collections.abc import Iterator

from policyql import ir
from policyql.diagnostics import Edit, Report, quoted
from policyql.ir.walk import field_span
from policyql.lints.attempts import SampledAttempt, Sent
from policyql.lints.samples import HOST
from policyql.lints.state_changes import change_in_http, change_in_stream
from policyql.lints.study import Study
from policyql.source import NOWHERE, Span, looks_like_yaml

_STAND_IN_HOST = (
    rb"(?i)(?:https?://)?(?:www\.)?(?:(?:target|victim|vulnerable|your)[\w-]{0,20}(?:\.example)?"
    rb"(?:\.(?:com|net|org|local))?)(?::[0-9]+)?(?:/|$)"
)


def undeclared_state_change(study: Study, report: Report) -> None:
    info = study.rule.info
    if info.intrusive:
        return
    for attempt, sent in _requests(study):
        if change := _change_in(attempt, sent):
            message = f"{quoted(change)} can change the target, but the rule is not marked as intrusive"
            help = "add `intrusive: true`, or prove the fault with a request that changes nothing"
            span = attempt.step.request.span
            report.warning("undeclared-state-change", span, message, help, _mark_intrusive(info, report))
            return


def url_not_from_target(study: Study, report: Report) -> None:
    reported: set[str] = set()
    for attempt, sent in _requests(study):
        request = attempt.run.step.request
        if not isinstance(request, ir.HttpRequest) or attempt.step.name in reported:
            continue
        if re.match(rb"https?://|/https?://" + re.escape(HOST), sent.target):
            message = "this path is a whole URL, but it is appended to the target's own"
            help = "write only the path and query, starting with `/`"
            report.warning("url-not-from-target", request.path.span, message, help)
            reported.add(attempt.step.name)
        for header, value in zip(request.headers, sent.headers, strict=True):
            name = header.name.lower()
            if name in ("host", "origin", "referer") and _is_authors_host(value):
                message = f"{quoted(value)} is sent to every target, whatever its address"
                meant = "target_host" if name == "host" else "target_url"
                help = f"write `\\({meant})` for the host being scanned"
                report.warning("url-not-from-target", header.value.span, message, help)
                reported.add(attempt.step.name)


def _requests(study: Study) -> Iterator[tuple[SampledAttempt, Sent]]:
    for attempt in study.survey.attempts:
        for sent in attempt.sent:
            yield attempt, sent


def _change_in(attempt: SampledAttempt, sent: Sent) -> bytes | None:
    """The method or the words that show the request to be a write."""
    if attempt.http is None:
        return change_in_stream(sent.body)
    headers = tuple(zip((header.name for header in attempt.http.headers), sent.headers, strict=True))
    return change_in_http(attempt.http.method, sent.target, headers, sent.body)


def _is_authors_host(value: bytes) -> bool:
    """A stand-in, or an address in the network where the rule was written."""
    return bool(re.match(_STAND_IN_HOST, value) or re.match(rb"(?:https?://)?192\.168\.[0-9.]+:[0-9]", value))


def _mark_intrusive(info: ir.Info, report: Report) -> Edit | None:
    severity = field_span(info, "severity", NOWHERE)
    if severity.file or "intrusive" in dict(info.field_span) or looks_like_yaml(report.source):
        return None
    line = report.source.line_span(report.source.position(severity.start)[0])
    written = re.fullmatch(r"(\s*)severity:\s*\w+,?\s*(?:#.*)?", report.source[line])
    return Edit(Span(line.end, line.end), f"\n{written[1]}intrusive: true", safe=False) if written else None
