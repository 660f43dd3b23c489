"""Lints for a request that does not reach the server as its author meant."""

import re
from collections.abc import Iterator

from policyql import effort, ir
from policyql.diagnostics import Report, quoted
from policyql.functions.codecs import STRAY_PERCENT
from policyql.lints.attempts import Sent
from policyql.lints.facts import Fact, Kind
from policyql.lints.specificity import ENOUGH
from policyql.lints.study import Study, one_per_step

_FORM_START = rb"[\w.%\[\]-]+=[^&\n]*(?:&|\s*$)"
_EXAMINED = 4096


def bare_percent(study: Study, report: Report) -> None:
    for request, sent in _first_requests(study):
        path = sent.target[:_EXAMINED].partition(b"?")[0]
        if not request.verbatim and (found := re.search(STRAY_PERCENT + rb"\w{0,5}", path)):
            meant, wire = quoted(found[0]), quoted(b"%25" + found[0][1:])
            message = f"{meant} is no escape, so it is sent as {wire}"
            help = "add `verbatim: true` to send it as it is, or write `%25` if a percent sign is meant"
            report.warning("bare-percent", request.path.span, message, help)


def multipart_line_ends(study: Study, report: Report) -> None:
    for request, sent in _first_requests(study):
        is_multipart = (_content_type(request, sent) or b"").lower().startswith(b"multipart/")
        if request.body and is_multipart and re.match(rb"\s*--[^\r\n]+\n", sent.body[:_EXAMINED]):
            message = "the lines of this multipart body end in LF, and strict servers insist on CR LF"
            help = "write the parts with `multipart: { … }`, or wrap the text in `crlf(…)`"
            report.warning("multipart-line-ends", request.body.span, message, help)


def form_without_type(study: Study, report: Report) -> None:
    for request, sent in _first_requests(study):
        is_untyped = request.method == "POST" and _content_type(request, sent) is None
        # A CGI program reads its input whatever the type.
        if (
            request.body
            and is_untyped
            and b"cgi" not in sent.target
            and re.match(_FORM_START, sent.body[:_EXAMINED])
        ):
            message = "this form is sent with no Content-Type, so most servers do not read its fields"
            help = (
                "write it with `form: { … }`, or add\n"
                '`header "Content-Type": "application/x-www-form-urlencoded"`'
            )
            report.warning("form-without-type", request.body.span, message, help)


def markup_sent_raw(study: Study, report: Report) -> None:
    if Kind.MARKUP not in study.kinds:
        return

    def identifies_the_product(fact: Fact) -> bool:
        return fact.kind is Kind.TEXT and fact.weight >= ENOUGH

    # A CVE vouches for the flaw in its own product. The doubt is about other sites that repeat their URL.
    facts = study.routes.facts_without(identifies_the_product) if study.cve else study.facts
    for fact in one_per_step(facts, Kind.MARKUP):
        request, sent = fact.attempt.http, fact.attempt.sent[0]
        # The client encodes the path by itself, unless the step is verbatim.
        raw = sent.target if request and request.verbatim else sent.target.partition(b"?")[2]
        tag = re.search(rb"<[A-Za-z/][^<>\s]{0,40}", fact.sought[:_EXAMINED])
        if request and tag and tag[0] in raw:
            message = "a browser would encode this markup, so a page that only repeats its URL is reported"
            help = "write `%3C`, `%3E` and `%22` in the URL, or insert the probe with `url_encode`"
            report.warning("markup-sent-raw", request.path.span, message, help)


def _first_requests(study: Study) -> Iterator[tuple[ir.HttpRequest, Sent]]:
    """Each http step as it is written, with what its first row sends."""
    seen: set[str] = set()
    for attempt in study.survey.attempts:
        request = attempt.run.step.request
        if isinstance(request, ir.HttpRequest) and attempt.step.name not in seen:
            seen.add(attempt.step.name)
            effort.spend()
            yield request, attempt.sent[0]


def _content_type(request: ir.HttpRequest, sent: Sent) -> bytes | None:
    values = zip(request.headers, sent.headers, strict=True)
    return next((value for header, value in values if header.name.lower() == "content-type"), None)
