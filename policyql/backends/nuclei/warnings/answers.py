"""Warns where a step looks for something that nuclei's HTTP client hides or changes in an answer."""

from policyql import ir
from policyql.backends.answers import reads_headers, reads_of_header, unparsable_location
from policyql.backends.nuclei.requests.http import is_unsafe
from policyql.diagnostics import Report
from policyql.ir.walk import clause_expressions

_REWRITTEN = {
    b"connection": "shows `Connection: close` first, or alone, on any answer that ends its connection",
    b"trailer": "drops or respells the header `Trailer`",
}


def warn_of_answers(step: ir.Step, request: ir.HttpRequest, report: Report) -> None:
    """Reports reads of headers that nuclei rewrites, and tests for redirects that it discards."""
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
