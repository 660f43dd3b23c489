"""Warnings for the habits of xray that a compiler cannot undo. docs/xray.md publishes the list."""

from collections.abc import Sequence

from policyql import ir
from policyql.analysis.effects import may_change_target
from policyql.backends.answers import reads_headers, reads_of_header, unparsable_location
from policyql.backends.xray.plans import Way, runs_in
from policyql.diagnostics import Report, quoted
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS
from policyql.ir.walk import clause_expressions, constant_text, field_span
from policyql.source import Span

XRAY_MAX_REDIRECTS = 5
_REMOVED_HEADERS = (b"connection", b"transfer-encoding", b"trailer")


def warn_of_redirects(request: ir.HttpRequest, report: Report) -> None:
    """For a request that follows redirects."""
    span = field_span(request, "redirects", request.span)
    if request.redirects == "same_host":
        help = "if a page of another host could match, write `redirects: false` and request the final path"
        report.warning(
            "xray-redirect-host", span, "xray also follows a redirect to another host or port", help
        )
    limit = DEFAULT_MAX_REDIRECTS if request.max_redirects is None else request.max_redirects
    if limit != XRAY_MAX_REDIRECTS:
        message = f"xray follows up to {XRAY_MAX_REDIRECTS} redirects, not {limit}"
        help = f"write `max_redirects: {XRAY_MAX_REDIRECTS}`, or change the limit in xray's configuration"
        report.warning("xray-redirect-limit", field_span(request, "max_redirects", span), message, help)


def warn_of_answers(rule: ir.Rule, report: Report) -> None:
    for step in rule.steps:
        request = step.request
        if not isinstance(request, ir.HttpRequest):
            continue
        has_reads = reads_headers(step)
        if has_reads and (found := unparsable_location(step, request)):
            source, redirect = found
            help = "compile for nuclei, with `verbatim: true`"
            report.warning("xray-http-client", source.span, f"xray discards {redirect}", help)
        if request.verbatim:
            message = "xray reads the answer to a verbatim step as strictly as any other"
            help = "if the answer may be malformed, compile for nuclei"
            report.note("xray-verbatim-answer", field_span(request, "verbatim", request.span), message, help)
        for name in _REMOVED_HEADERS if has_reads else ():
            for call in reads_of_header(name, clause_expressions(step))[:1]:
                message = f"xray's HTTP client may take the header {quoted(name)} out of the answer"
                report.warning("xray-http-client", call.span, message, "test another header, or the status")


def warn_of_last_sends(rule: ir.Rule, report: Report) -> None:
    for step in rule.steps:
        request = step.request
        if isinstance(request, ir.TcpRequest) and request.reads and not request.ends_with_read:
            message = "xray may miss the finding if the peer resets the connection after the last `read`"
            help = "end the dialogue with a `read`, or leave out what follows the last one"
            report.warning("xray-tcp-reset", request.sends[request.reads[-1]].span, message, help)


def warn_of_root(rule: ir.Rule, report: Report) -> None:
    requests = [step.request for step in rule.steps]
    if all(isinstance(request, ir.HttpRequest) and request.root for request in requests):
        message = "xray runs a rule once per directory, so it may report this one several times for a host"
        help = "remove `root: true` if the page lies below the target's base path"
        report.warning("xray-per-directory", field_span(requests[0], "root", rule.span), message, help)


def warn_of_repeats(rule: ir.Rule, ways: Sequence[Way], report: Report) -> None:
    """For a request that may change the target, and that several of the rule's files send."""
    if len(ways) == 1:
        return
    first_senders: dict[tuple[Span, ir.Request], int] = {}
    for number, way in enumerate(ways):
        for step in (*(run.step for run in runs_in(way.plan)), *rule.cleanups):
            request = step.request
            if (
                may_change_target(request)
                and first_senders.setdefault((step.span, request), number) != number
            ):
                message = f"xray needs {len(ways)} files for this rule, and several of them send this request"
                help = "if it must be sent only once, give the rule a single finding"
                report.warning("xray-repeated-request", step.span, message, help)


def warn_of_bare_query(span: Span, report: Report) -> None:
    message = "xray appends to the target's directory, so a path that starts with `?` gets a `/` in front"
    report.warning("xray-per-directory", span, message, "start the path with `/`")


def warn_of_path_value(span: Span, report: Report) -> None:
    message = "xray may encode this path differently if a value in it holds a stray `%` or a `?`"
    help = "wrap it in `url_encode(...)`, or extract it with a pattern that admits neither"
    report.warning("xray-path-value", span, message, help)


def warn_of_callback(call: ir.Call, report: Report) -> None:
    # A request by HTTP begins with a look-up, so any contact is one by DNS.
    if call.arguments and constant_text(call.arguments[0]) == b"http":
        message = "xray counts any contact with the callback host, even a DNS look-up alone"
        help = "write `called_back()` if a look-up is proof enough; otherwise also match the response"
        report.warning("xray-callback-protocol", call.span, message, help)


def warn_of_favicon_hash(call: ir.Call, report: Report) -> None:
    message = "xray gives another hash if the length, divided by 57, leaves 0, 55 or 56"
    help = "check the size of the icon; if it is one of those, compare `md5(...)` instead"
    report.warning("xray-favicon-hash", call.span, message, help)


def warn_of_invalid_utf8(span: Span, report: Report) -> None:
    message = (
        "on xray, a byte of this value that is not UTF-8 becomes U+FFFD, and the rule depends on its bytes"
    )
    help = "extract it with a class of ASCII characters, such as `[!-~]` or `\\w`"
    report.warning("xray-invalid-utf8", span, message, help)


def warn_of_input(given: ir.Input, variable: str, report: Report) -> None:
    message = f"xray takes no inputs, so the PoC sends nothing until {quoted(variable)} is filled in"
    help = f"edit {quoted(variable)} under `set` in the output, or give the input a default"
    report.warning("xray-input", given.span, message, help)
