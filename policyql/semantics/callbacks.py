"""`called_back()` is decided after the scanner has moved on, so nothing may depend on its being false."""

from collections.abc import Iterator

from policyql import ir
from policyql.diagnostics import Report
from policyql.functions.table import CALLBACK_DESTINATIONS
from policyql.ir.rule import runs_of
from policyql.ir.walk import calls_to, clause_expressions, request_expressions


def check_callbacks(rule: ir.Rule, report: Report) -> None:
    runs = rule.runs
    for run in runs:
        calls = calls_to(("called_back",), *clause_expressions(run.step))
        if not calls:
            continue
        plain = {id(call) for match in run.step.matches for call in _joined_tests(match.condition)}
        is_repeated = any(run in runs_of(repeat.body) for repeat in rule.repeats)
        sends_address = run is runs[-1] and _sends_address(rule)
        for call in calls:
            if fault := _fault(run, run is runs[-1], is_repeated, id(call) in plain, sends_address):
                report.error("bad-callback", call.span, *fault)


def _fault(
    run: ir.Run, is_last: bool, is_repeated: bool, is_plain: bool, sends_address: bool
) -> tuple[str, str] | None:
    if not is_last:
        return "`called_back` works only in the condition's last step", "move this step to the end"
    if run.step.loop or is_repeated:
        return "`called_back` cannot be used with `for`", "send one request, or write one rule for each value"
    if run.negated or not is_plain:
        help = "write it in a `match` of the step itself, joined only by `and` or `or`"
        return "`called_back` cannot be negated, compared or captured", help
    if not sends_address:
        return (
            "the target is never told where to call back",
            "put `callback_url` or `callback_host` in the request",
        )
    return None


def _joined_tests(test: ir.Expression) -> Iterator[ir.Expression]:
    if isinstance(test, ir.Logic):
        for operand in test.operands:
            yield from _joined_tests(operand)
    else:
        yield test


def _sends_address(rule: ir.Rule) -> bool:
    roots = [let.value for let in rule.lets]
    roots += [value for repeat in rule.repeats for row in repeat.loop.rows for value in row]
    for step in rule.steps:
        roots += request_expressions(step.request)
        roots += [capture.value for capture in step.captures]
        roots += [value for row in step.loop.rows for value in row] if step.loop else []
    return bool(calls_to(CALLBACK_DESTINATIONS, *roots))
