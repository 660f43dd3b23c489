"""Checks where findings and loops stand in a condition, so that every scanner can report them.

If `scan` has a `for each`, and `audit` has findings:

    login and scan      is allowed: the rule has fired as soon as a row of `scan` matches
    scan and login      is refused: a row's finding would be printed before `login` is known to match
    audit and scan      is refused: the findings of `audit` cannot be combined with those of each row
    not audit           is refused: a step that must fail gives no finding

`each(a, b)` may stand wherever `scan` may.
"""

from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

from policyql import ir, limits
from policyql.diagnostics import Report, quoted
from policyql.ir.rule import runs_of
from policyql.ir.walk import variables_in
from policyql.semantics.loops import report_too_many_rows


def check_placement(rule: ir.Rule, report: Report) -> None:
    _visit(rule.condition, _Context(), report)
    if rule.cleanups:
        _check_cleaned_captures(rule, report)
    findings = rule.findings
    if len(findings) > limits.FINDINGS:
        message = f"a rule has at most {limits.FINDINGS:,} findings"
        report.error("bad-finding", findings[limits.FINDINGS].span, message, "split it into several rules")
    types: dict[str, ir.Variable] = {}
    for name in rule.all_reported:
        if (first := types.setdefault(name.name, name)).type is not name.type:
            message = (
                f"{quoted(name.name)} is reported as `{name.type}` here, but as `{first.type}` elsewhere"
            )
            other = first.span, "reported here"
            report.error("type-mismatch", name.span, message, "give them one type, or two names", also=other)


def _check_cleaned_captures(rule: ir.Rule, report: Report) -> None:
    """A capture ends with its operand of `each`, so a clean-up that needs it would never run."""
    runs = [run for branch in rule.each_branches for run in runs_of(branch)]
    ended = {capture.name: capture for run in runs for capture in run.step.captures}
    for step in rule.cleanups:
        for name in variables_in(*step.request.expressions()):
            if name.kind == "capture" and name.name in ended:
                message = f"{quoted(name.name)} is gone by the time of this clean-up"
                help = "capture it in a step before the `each`, or write a rule for each part"
                other = ended[name.name].span, "captured inside `each`"
                report.error("bad-cleanup", name.span, message, help, also=other)


class _Context(NamedTuple):
    # Whether the rule has fired once this part holds.
    decides: bool = True
    # The findings of steps that may have matched on the way here, by name.
    earlier: Mapping[str, ir.Finding] = {}
    # How often the enclosing loops run this part.
    repeats: int = 1
    # Whether one of those loops stands under `not`.
    is_in_negated_loop: bool = False


def _visit(condition: ir.Condition, context: _Context, report: Report) -> dict[str, ir.Finding]:
    """Returns the findings that this part can give."""
    if isinstance(condition, ir.Repeat):
        return _visit(condition.body, _enter(condition.loop, condition.negated, context, report), report)
    if isinstance(condition, ir.Run):
        return _visit_step(condition, context, report)
    if condition.each:
        _check_each(condition, context, report)
    found: dict[str, ir.Finding] = {}
    for operand in condition.operands:
        inner = context
        if condition.operator == "and":
            is_last = operand is condition.operands[-1]
            earlier = ChainMap(found, dict(context.earlier))
            inner = context._replace(decides=context.decides and is_last, earlier=earlier)
        found |= _visit(operand, inner, report)
    return found


def _check_each(branch: ir.Branch, context: _Context, report: Report) -> None:
    if context.is_in_negated_loop:
        message = "`each` gives findings, so it cannot be in a group that stands under `not`"
        report.error("bad-condition", branch.span, message, "join these with `or`")
    elif not context.decides:
        message = "`each` gives its findings at once, so no step can follow it"
        help = "put the later steps first, as in `c and each(a, b)`, or give them `cleanup: true`"
        report.error("bad-condition", branch.span, message, help)
    elif context.earlier:
        message = "`each` cannot follow a step that has findings"
        other = next(iter(context.earlier.values())).span, "this finding comes first"
        report.error("bad-condition", branch.span, message, "make that step a part of the `each`", also=other)


def _visit_step(run: ir.Run, context: _Context, report: Report) -> dict[str, ir.Finding]:
    if run.step.loop:
        _enter(run.step.loop, run.negated, context, report)
    found: dict[str, ir.Finding] = {}
    for finding in run.step.findings:
        if run.negated:
            message = "a step under `not` can give no finding"
            report.error("bad-finding", finding.span, message, "negate the finding's own `match` instead")
        elif first := found.get(finding.name) or context.earlier.get(finding.name):
            message = f"there is already a finding called {quoted(finding.name)}"
            help = "rename one; to judge several pages by the same findings, use `for each`"
            report.error(
                "duplicate-name", finding.span, message, help, also=(first.span, "first defined here")
            )
        found[finding.name] = finding
    return found


def _enter(loop: ir.Loop, negated: bool, context: _Context, report: Report) -> _Context:
    repeats = context.repeats * (limits.WALKED_ITEMS if loop.walked else len(loop.rows))
    if context.repeats <= limits.LOOP_VALUES < repeats:
        report_too_many_rows(repeats, loop.span, report)
    if loop.each and negated:
        report.error(
            "bad-loop",
            loop.span,
            "`for each` gives findings, so it cannot stand under `not`",
            "remove `each`",
        )
    elif loop.each and not context.decides:
        message = "`for each` gives its findings at once, so no step can follow it"
        help = "move the later steps into the loop, with `steps name for each … { }`, or put this step last"
        report.error("bad-loop", loop.span, message, help)
    elif loop.each and context.earlier:
        message = "`for each` cannot follow a step that has findings"
        other = next(iter(context.earlier.values())).span, "this finding comes first"
        report.error("bad-loop", loop.span, message, "write a rule for each of the two", also=other)
    return context._replace(repeats=repeats, is_in_negated_loop=context.is_in_negated_loop or negated)
