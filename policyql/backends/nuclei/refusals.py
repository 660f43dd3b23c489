"""What nuclei cannot do."""

from collections import Counter

from policyql import ir
from policyql.analysis.ranges import beyond
from policyql.analysis.verdicts import awaits_callback, may_hold
from policyql.backends.nuclei.flow.callbacks import CALLBACK
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.input_names import RESPONSE_VARIABLES
from policyql.backends.nuclei.requests.http import spelling_count
from policyql.diagnostics import Report, quoted
from policyql.functions.numbers import Range
from policyql.ir.rule import DEFAULT_TIMEOUT
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_text,
    field_span,
    rule_expressions,
    step_expressions,
    subexpressions,
)

_EXACT = Range(-(2**53), 2**53)
_LONGEST_TIMEOUT = 5 * 60 * 1000


def refuse_unsupported(rule: ir.Rule, prepared: PreparedRule, report: Report) -> None:
    for number in beyond(_EXACT, rule_expressions(rule), rule):
        message = "this number may pass 2^53, beyond which nuclei rounds"
        report.error(
            "nuclei-number-range", number.span, message, "use smaller numbers, or compare them as text"
        )
    _refuse_inputs(rule, report)
    for step in rule.steps:
        _refuse_timeout(step.request, report)
        if isinstance(step.request, ir.HttpRequest) and not step.request.verbatim:
            _refuse_repeats(step.request, report)
    _refuse_callbacks(rule.runs[-1], prepared.shares_callback, report)
    for step in prepared.rule.steps:
        if isinstance(step.request, ir.TcpRequest):
            _check_tcp_values(step, prepared.late_values(*step_expressions(step)), report)


def _check_tcp_values(step: ir.Step, values: dict[str, ir.Expression], report: Report) -> None:
    """A tcp block knows only the address that it connects to, and with a marker only a callback judges it."""
    assert isinstance(step.request, ir.TcpRequest)
    for name, value in values.items():
        if name in ("target_url", "target_scheme"):
            message = f"nuclei does not tell a tcp step the value of `{name}`"
            help = "write it out from `target_host`, or capture it in an earlier http step"
            report.error("nuclei-tcp-target", value.span, message, help)
        elif name in ("target_host", "target_port") and step.request.port is not None:
            message = f"where nuclei connects to this step's own port, `{name}` has that port too"
            help = "use `target_hostname`, or capture the value in an earlier http step"
            report.warning("nuclei-tcp-port", value.span, message, help)
        elif name == CALLBACK and not awaits_callback(*clause_expressions(step)):
            message = "nuclei gives a tcp step the callback host only if that step requires a callback"
            help = "add `match called_back()` to this step, or capture the host in an earlier http step"
            report.error("nuclei-callback", value.span, message, help)


def _refuse_inputs(rule: ir.Rule, report: Report) -> None:
    if not rule.inputs:
        return
    calls = {node.function for node in subexpressions(*rule_expressions(rule)) if isinstance(node, ir.Call)}
    needed = {
        "duration": "elapsed" in calls,
        "host": any(name.startswith("target_") for name in calls),
        "raw": any(isinstance(step.request, ir.TcpRequest) for step in rule.steps),
    }
    for given in rule.inputs:
        if given.name in RESPONSE_VARIABLES or needed.get(given.name):
            message = (
                f"on nuclei, an input named {quoted(given.name)} would replace a variable of the response"
            )
            report.error(
                "nuclei-input-name", given.span, message, f"rename it, such as to `{given.name}_value`"
            )


def _refuse_timeout(request: ir.HttpRequest | ir.TcpRequest, report: Report) -> None:
    if request.timeout is None or request.timeout == DEFAULT_TIMEOUT:
        return
    span = field_span(request, "timeout", request.span)
    if isinstance(request, ir.TcpRequest) or request.verbatim:
        kind = "tcp" if isinstance(request, ir.TcpRequest) else "verbatim"
        help = "remove `timeout:`; nuclei reads tcp for 5s, and times verbatim steps by its `-timeout` flag"
        report.error("nuclei-timeout", span, f"nuclei cannot set the timeout of a {kind} step", help)
    elif request.timeout > _LONGEST_TIMEOUT:
        report.error(
            "nuclei-timeout", span, "nuclei waits at most 300s for an answer", "write `timeout: 300s`"
        )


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


def _refuse_callbacks(last: ir.Run, shares_host: bool, report: Report) -> None:
    clauses = clause_expressions(last.step)
    tests = calls_to(("called_back",), *clauses)
    if not tests:
        return
    if isinstance(last.step.request, ir.TcpRequest) and (
        shares_host or may_hold(last, {"called_back": False})
    ):
        message = "in a tcp step, nuclei can only require a callback to a host that this step alone sends"
        help = (
            "use `callback_host` only in this step's `send:` lines, and give `called_back()` its own `match`"
        )
        report.error("nuclei-callback", tests[0].span, message, help)
    conjunctions = [
        node.operands
        for node in subexpressions(*clauses)
        if isinstance(node, ir.Logic) and node.operator == "and"
    ]
    for terms in (clauses, *conjunctions):
        named = [found for term in terms if (found := _protocols(term))]
        if len(named) > 1 and len(set().union(*named)) > 1:
            message = "nuclei judges each callback alone, so it cannot require both dns and http"
            help = 'keep only `called_back("http")`: the target looks the host up before it connects'
            report.error("nuclei-callback", tests[-1].span, message, help)


def _protocols(term: ir.Expression) -> set[bytes | None]:
    return {constant_text(test.arguments[0]) for test in calls_to(("called_back",), term) if test.arguments}
