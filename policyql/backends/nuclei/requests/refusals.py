"""What nuclei cannot do in each kind of step. The rows of `kinds` name these functions."""

from collections import Counter

from policyql import ir
from policyql.analysis.verdicts import awaits_callback, may_hold
from policyql.backends.nuclei.expressions.scope import CALLBACK
from policyql.backends.nuclei.requests.http import is_unsafe, spelling_count
from policyql.diagnostics import Report, quoted
from policyql.ir.rule import DEFAULT_TIMEOUT
from policyql.ir.walk import (
    clause_expressions,
    field_span,
)

_LONGEST_TIMEOUT = 5 * 60 * 1000


def refuse_http_fields(request: ir.HttpRequest, report: Report) -> None:
    """Reports a timeout that nuclei cannot set, and a header that it cannot repeat so often."""
    if not request.cookies and request.redirects != "none":
        message = "nuclei cannot follow redirects without its cookies"
        help = "remove `redirects:`, and test the Location header"
        report.error("nuclei-unsupported", field_span(request, "cookies", request.span), message, help)
    if is_unsafe(request):
        _refuse_own_timeout(request, "verbatim" if request.verbatim else "cookieless", report)
        return
    if request.timeout is not None and request.timeout > _LONGEST_TIMEOUT:
        span = field_span(request, "timeout", request.span)
        message = "nuclei waits at most 300s for an answer"
        report.error("nuclei-timeout", span, message, "write `timeout: 300s`")
    _refuse_repeats(request, report)


def refuse_tcp_fields(request: ir.TcpRequest, report: Report) -> None:
    _refuse_own_timeout(request, "tcp", report)


def refuse_tcp_values(
    request: ir.TcpRequest, step: ir.Step, values: dict[str, ir.Expression], report: Report
) -> None:
    """A tcp block knows only the address that it connects to, and with a marker only a callback judges it."""
    for name, value in values.items():
        if name in ("target_url", "target_scheme"):
            message = f"nuclei does not tell a tcp step the value of `{name}`"
            help = "write it out from `target_host`, or capture it in an earlier http step"
            report.error("nuclei-tcp-target", value.span, message, help)
        elif name in ("target_host", "target_port") and request.port is not None:
            message = f"where nuclei connects to this step's own port, `{name}` has that port too"
            help = "use `target_hostname`, or capture the value in an earlier http step"
            report.warning("nuclei-tcp-port", value.span, message, help)
        elif name == CALLBACK and not awaits_callback(*clause_expressions(step)):
            message = "nuclei gives a tcp step the callback host only if that step requires a callback"
            help = "add `match called_back()` to this step, or capture the host in an earlier http step"
            report.error("nuclei-callback", value.span, message, help)


def refuse_tcp_callback_test(run: ir.Run, test: ir.Expression, shares_host: bool, report: Report) -> None:
    """Reports `test` unless the step requires the callback, and is alone in using the host."""
    if shares_host or may_hold(run, {"called_back": False}):
        message = "in a tcp step, nuclei can only require a callback to a host that this step alone sends"
        help = (
            "use `callback_host` only in this step's `send:` lines, and give `called_back()` its own `match`"
        )
        report.error("nuclei-callback", test.span, message, help)


def refuse_tls_values(
    request: ir.TlsRequest, step: ir.Step, values: dict[str, ir.Expression], report: Report
) -> None:
    """An ssl block knows only the address that it connects to."""
    for name, value in values.items():
        if name != "target_hostname":
            what = "the callback host" if name == CALLBACK else f"the value of `{name}`"
            help = "use `target_hostname`, or capture the value in an earlier http step"
            report.error("nuclei-tcp-target", value.span, f"nuclei does not tell a tls step {what}", help)


def refuse_tls_callback_test(run: ir.Run, test: ir.Expression, shares_host: bool, report: Report) -> None:
    help = "put the tls step first, and await the callback in the step that sends its host"
    report.error("nuclei-callback", test.span, "on nuclei, a tls step cannot await a callback", help)


def _refuse_own_timeout(request: ir.Request, kind: str, report: Report) -> None:
    if request.timeout not in (None, DEFAULT_TIMEOUT):
        span = field_span(request, "timeout", request.span)
        help = "remove `timeout:`; nuclei reads tcp for 5s, and times verbatim steps by its `-timeout` flag"
        report.error("nuclei-timeout", span, f"nuclei cannot set the timeout of a {kind} step", help)


def _refuse_repeats(request: ir.HttpRequest, report: Report) -> None:
    seen: Counter[str] = Counter()
    for header in request.headers:
        name = header.name.lower()
        seen[name] += 1
        if seen[name] == spelling_count(name) + 1:
            message = f"nuclei cannot send the header {quoted(header.name)} {seen[name]} times"
            report.error(
                "nuclei-repeated-header", header.span, message, "join the values, or add `verbatim: true`"
            )
