"""Refuses what nuclei cannot do. What concerns one kind of step is in `requests.refusals`."""

from policyql import ir
from policyql.analysis.ranges import beyond
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.input_names import RESPONSE_VARIABLES
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.diagnostics import Report, quoted
from policyql.functions.numbers import Range
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_text,
    rule_expressions,
    step_expressions,
    subexpressions,
)

_EXACT = Range(-(2**53), 2**53)


def refuse_unsupported(rule: ir.Rule, prepared: PreparedRule, report: Report) -> None:
    for number in beyond(_EXACT, rule_expressions(rule), rule):
        message = "this number may pass 2^53, beyond which nuclei rounds"
        report.error(
            "nuclei-number-range", number.span, message, "use smaller numbers, or compare them as text"
        )
    _refuse_inputs(rule, report)
    for step in rule.steps:
        block_kind(step).refuse_fields(step.request, report)
    _refuse_callbacks(rule.runs[-1], prepared.shares_callback, report)
    for step in prepared.rule.steps:
        if refuse_values := block_kind(step).refuse_late_values:
            refuse_values(step.request, step, prepared.late_values(*step_expressions(step)), report)


def _refuse_inputs(rule: ir.Rule, report: Report) -> None:
    if not rule.inputs:
        return
    calls = {node.function for node in subexpressions(*rule_expressions(rule)) if isinstance(node, ir.Call)}
    needed = {name for step in rule.steps for name in block_kind(step).needed_variables}
    if "elapsed" in calls:
        needed.add("duration")
    if any(name.startswith("target_") for name in calls):
        needed.add("host")
    for given in rule.inputs:
        if given.name in RESPONSE_VARIABLES or given.name in needed:
            message = (
                f"on nuclei, an input named {quoted(given.name)} would replace a variable of the response"
            )
            report.error(
                "nuclei-input-name", given.span, message, f"rename it, such as to `{given.name}_value`"
            )


def _refuse_callbacks(last: ir.Run, shares_host: bool, report: Report) -> None:
    clauses = clause_expressions(last.step)
    tests = calls_to(("called_back",), *clauses)
    if not tests:
        return
    if refuse_test := block_kind(last.step).refuse_callback_test:
        refuse_test(last, tests[0], shares_host, report)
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
