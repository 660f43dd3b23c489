"""Warns where a step looks for something that nuclei's HTTP client hides or changes in an answer."""

from policyql import ir
from policyql.backends.answers import reads_headers, reads_of_header, unparsable_location
from policyql.backends.nuclei.requests.http import is_unsafe
from policyql.diagnostics import Report
from policyql.ir.walk import (
    clause_expressions,
    constant_number,
    field_span,
    known_text,
    operands_of,
    subexpressions,
)

_REWRITTEN = {
    b"connection": "shows `Connection: close` first, or alone, on any answer that ends its connection",
    b"trailer": "drops or respells the header `Trailer`",
}
_BODILESS_STATUSES = (101, 204, 304)


def warn_of_answers(step: ir.Step, request: ir.HttpRequest, report: Report) -> None:
    """Reports reads of headers that nuclei rewrites, and tests for redirects that it discards."""
    if is_unsafe(request) and not _asks_to_close(request):
        _warn_of_awaited_body(step, request, report)
    if not reads_headers(step):
        return
    clauses = clause_expressions(step)
    for name, habit in _REWRITTEN.items():
        for call in reads_of_header(name, clauses)[:1]:
            help = "test another header, such as `Upgrade`, or the status"
            report.warning("nuclei-response-header", call.span, f"nuclei {habit}", help)
    if not is_unsafe(request) and (found := unparsable_location(step, request)):
        source, redirect = found
        help = "add `verbatim: true`, which reads any Location"
        report.warning("nuclei-unparsable-location", source.span, f"nuclei discards {redirect}", help)


def _asks_to_close(request: ir.HttpRequest) -> bool:
    """The template asks by itself, unless the step is verbatim or has a Connection header of its own."""
    wishes = [known_text(each.value) for each in request.headers if each.name.lower() == "connection"]
    return any(b"close" in wish.lower() for wish in wishes) if wishes else not request.verbatim


def _warn_of_awaited_body(step: ir.Step, request: ir.HttpRequest, report: Report) -> None:
    """The raw client does not know which answers have no body."""
    if request.method == "HEAD":
        answer = "the answer to HEAD"
    elif status := next((each for each in _statuses_named(step) if each in _BODILESS_STATUSES), None):
        answer = f"a {status}"
    else:
        return
    message = f"if the server keeps the connection open, nuclei waits for the body of {answer}, and loses it"
    span = field_span(request, "verbatim" if request.verbatim else "cookies", request.span)
    report.warning("nuclei-awaited-body", span, message, 'send `header "Connection": "close"`')


def _statuses_named(step: ir.Step) -> list[int | None]:
    tests = [
        each for each in subexpressions(*clause_expressions(step)) if type(each) in (ir.Compare, ir.Member)
    ]
    return [
        constant_number(operand)
        for operands in map(operands_of, tests)
        if any(isinstance(each, ir.Call) and each.function == "status" for each in operands)
        for operand in operands
    ]
