"""Refuses what nuclei cannot do. What concerns one kind of step is in `requests.refusals`."""

from policyql import ir
from policyql.analysis.ranges import beyond
from policyql.analysis.usage import Leaf, cleaned_captures, leaves_of, usage_of
from policyql.analysis.verdicts import awaits_callback
from policyql.backends.nuclei.expressions.scope import CALLBACK_ADDRESS, CALLBACK_REQUEST
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.requests.crashes import refuse_crashing_text
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei_names import RESPONSE_VARIABLES, is_taken_key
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
from policyql.source import Span

_EXACT = Range(-(2**53), 2**53)


def refuse_unsupported(rule: ir.Rule, prepared: PreparedRule, report: Report) -> None:
    for number in beyond(_EXACT, rule_expressions(rule), rule):
        message = "this number may pass 2^53, beyond which nuclei rounds"
        report.error(
            "nuclei-number-range", number.span, message, "use smaller numbers, or compare them as text"
        )
    _refuse_inputs(rule, report)
    for step in rule.all_steps:
        block_kind(step).refuse_fields(step.request, report)
    refuse_crashing_text(rule, report)
    _refuse_callbacks(rule.runs[-1], prepared.shares_callback, report)
    _refuse_late_values(prepared, report)
    for leaf in leaves_of(rule.condition):
        _refuse_gathered_findings(leaf, report)
    if prepared.meta:
        _refuse_meta(prepared, report)
    if rule.cleanups:
        _refuse_cleaned_captures(prepared, report)


def refuse_without_extractor(span: Span, report: Report) -> None:
    message = "nuclei can try a pattern on each item only in the clauses of an http or tls step"
    help = "capture the result in such a step that awaits no callback, or put the pattern into `extract_all`"
    report.error("nuclei-unsupported", span, message, help)


def refuse_inseparable_list(span: Span, report: Report) -> None:
    message = (
        "in a tcp step, nuclei can show a list only if there is a character that no reported value holds"
    )
    help = r"keep line breaks out of each value, as the pattern `[^\r\n]+` does"
    report.error("nuclei-unsupported", span, message, help)


def _refuse_late_values(prepared: PreparedRule, report: Report) -> None:
    """The target and the callback host are known only to a block, and not to every kind."""
    rule = prepared.rule
    deciding = {leaf.run.step.name for leaf in leaves_of(rule.condition) if leaf.standing.decides}
    for step in rule.all_steps:
        if refuse_values := block_kind(step).refuse_late_values:
            shown = [name for finding in step.findings for name in finding.reported]
            if step.name in deciding:
                shown += [*rule.reported, *(entry.variable for entry in prepared.meta)]
            refuse_values(step.request, step, prepared.late_values(*step_expressions(step), *shown), report)
    for loop in rule.loops:
        if loop.walked and prepared.late_values(loop.walked):
            message = "nuclei cannot walk a list that is computed from the target or the callback host here"
            report.error("nuclei-flow", loop.span, message, "capture the list in an earlier step")


def _refuse_meta(prepared: PreparedRule, report: Report) -> None:
    """`meta` is the payloads of the block that prints."""
    steps = [run.step for run, standing in leaves_of(prepared.rule.condition) if standing.decides]
    is_tcp = any(isinstance(step.request, ir.TcpRequest) for step in steps)
    inputs = {given.name for given in prepared.rule.inputs}
    for key, variable, _ in prepared.meta:
        # A tcp block lets a `-var` replace the payload of its name.
        is_another_input = is_tcp and key in inputs and key != variable.name
        if is_taken_key(key, is_tcp) or is_another_input:
            message = f"on nuclei, the key {quoted(key)} is the name of another variable"
            help = f'give it another, as in `meta({variable.name}, "sent_{key}")`'
            report.error("nuclei-unsupported", variable.span, message, help)
    for step in steps:
        if not block_kind(step).prints_payloads(awaits_callback(*clause_expressions(step))):
            message = "nuclei prints no `meta` for a tls step, or for a tcp step that awaits a callback"
            report.error("nuclei-unsupported", step.span, message, "report the values without `meta`")


def _refuse_gathered_findings(leaf: Leaf, report: Report) -> None:
    """Two `not` can leave a step's findings inside a group that must hold for every row."""
    negated = next((group for group in leaf.standing.groups if group.negated), None)
    if negated and (leaf.run.step.findings or any(loop.each for loop in leaf.loops)):
        message = "nuclei cannot gather findings over the rows of a group that stands under `not`"
        report.error("nuclei-flow", leaf.run.step.span, message, "move this step out of the group")


def _refuse_cleaned_captures(prepared: PreparedRule, report: Report) -> None:
    """The flow cannot wait for a callback, and gets no extracts from a block that prints evidence."""
    from policyql.backends.nuclei.flow.recomputed import can_recompute, needed_for, shows_evidence

    rule, usage = prepared.rule, usage_of(prepared.rule)
    for leaf in leaves_of(rule.condition):
        step = leaf.run.step
        for capture in cleaned_captures(leaf, usage):
            name, needed = quoted(capture.name), needed_for([capture], step)
            is_plain = usage.captured[capture.name] == 1 and not prepared.late_values(
                *(each.value for each in needed)
            )
            if awaits_callback(*clause_expressions(step)):
                message = f"nuclei cleans up before a callback can tell whether {name} is set"
                report.error("nuclei-flow", capture.span, message, "capture it in an earlier step")
            elif shows_evidence(leaf, rule) and not (is_plain and can_recompute(needed, leaf, rule)):
                message = f"nuclei cannot hand {name} to a clean-up from this step, which shows evidence"
                help = "let a later step decide the rule, such as one that fetches what was created"
                report.error("nuclei-flow", capture.span, message, help)


def _refuse_inputs(rule: ir.Rule, report: Report) -> None:
    if not rule.inputs:
        return
    calls = {node.function for node in subexpressions(*rule_expressions(rule)) if isinstance(node, ir.Call)}
    needed = {name for step in rule.all_steps for name in block_kind(step).needed_variables}
    if "elapsed" in calls:
        needed.add("duration")
    if "callback_request" in calls:
        needed.add(CALLBACK_REQUEST)
    if "callback_address" in calls:
        needed.add(CALLBACK_ADDRESS)
    if any(isinstance(step.request, ir.TcpRequest) and step.request.ends_with_read for step in rule.steps):
        needed.add("data")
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
