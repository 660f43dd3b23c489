"""The rule's condition and its clean-ups, as the flow's last statements.

`not` is already inside the steps, so a condition is calls joined by `&&` and `||`. A group with a `for` is a
function that loops over its own condition, so its blocks are written once:

    function group_attempt() {
      return ["admin", "root"].some((row) => {
        set("User", row);
        return step_attempt_page() && http("attempt_submit");
      });
    }
"""

from typing import assert_never

from policyql import ir
from policyql.analysis.usage import Leaf, leaves_of
from policyql.backends.nuclei.expressions.scope import DslPlace, unboxed, variable_name
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.draft import TemplateDraft, hands_on_values
from policyql.backends.nuclei.flow.steps import last_row_flag, lower_cleanup, lower_step
from policyql.backends.nuclei.warnings.habits import note_needless_cleanup, warn_of_habits
from policyql.diagnostics import Report
from policyql.ir.rule import runs_of


def lower_steps(draft: TemplateDraft, report: Report | None) -> str:
    """Adds the blocks and the clean-ups to `draft`, and gives the condition. Warns if given a `report`."""
    rule, flow = draft.rule, draft.flow
    leaves = list(leaves_of(rule.condition))
    _declare_flags(leaves, draft)
    if rule.cleanups and any(loop.walked for loop in leaves[0].loops):
        flow.notes_sending = True
        flow.setup.append("var sent = false;")
    lowering = _ConditionLowering(draft, leaves, report)
    condition = lowering.lower(rule.condition)
    for step in rule.cleanups:
        if statements := lower_cleanup(step, draft):
            lowering.warn(ir.Run(step, False, step.span))
            flow.cleanups += statements
    return condition


def _declare_flags(leaves: list[Leaf], draft: TemplateDraft) -> None:
    """A flag for each step whose findings count on some ways to a deciding step, and not on others."""
    for leaf in leaves:
        for step, is_certain in leaf.standing.earlier if leaf.standing.decides else ():
            if not is_certain and step.name not in draft.met_flags:
                flag = draft.met_flags[step.name] = f"MET{len(draft.met_flags) + 1}"
                draft.flow.setup.append(script.assign(flag, '""'))


class _ConditionLowering:
    def __init__(self, draft: TemplateDraft, leaves: list[Leaf], report: Report | None) -> None:
        self._draft = draft
        self._leaves = {leaf.run.step.name: leaf for leaf in leaves}
        self._report = report
        self._depth = 0

    def lower(self, condition: ir.Condition, nested: bool = False) -> str:
        match condition:
            case ir.Run():
                self.warn(condition)
                return lower_step(self._leaves[condition.step.name], self._draft)
            case ir.Branch(each=True):
                return self._each(condition)
            case ir.Branch():
                text = self._branch(condition)
                return f"({text})" if nested else text
            case ir.Repeat():
                return self._group(condition)
            case _:
                assert_never(condition)

    def warn(self, run: ir.Run) -> None:
        if self._report:
            scope = self._draft.scope(DslPlace.REQUEST, self._draft.cleanup_bindings)
            rule = self._draft.rule
            warn_of_habits(run, rule.inputs, scope, self._report)
            if rule.cleanups and (self._draft.flow.notes_sending or run.step.name == rule.steps[0].name):
                note_needless_cleanup(run.step.request, scope, self._report)

    def _branch(self, branch: ir.Branch) -> str:
        operands = [self.lower(operand, nested=True) for operand in branch.operands]
        if branch.operator == "or":
            return " || ".join(operands)
        # The findings that were met on a way that fails do not count, if the rule fires by another.
        runs = [run for operand in branch.operands[:-1] for run in runs_of(operand)]
        flags = [
            script.literal(flag)
            for run in runs
            if (flag := self._draft.met_flags.get(run.step.name))
            and self._leaves[run.step.name].standing.may_be_bypassed
        ]
        text = " && ".join(operands)
        return f"{text} || {self._draft.flow.helper('forget', *flags)}" if flags else text

    def _each(self, branch: ir.Branch) -> str:
        """Unlike `||`, an array makes every call."""
        draft, parts = self._draft, []
        for operand in branch.operands:
            call = self.lower(operand)
            # The rule's last step may still await a callback, and no step could see what it leaves.
            ends_rule = not self._depth and runs_of(operand)[-1].step.name == draft.rule.steps[-1].name
            if hands_on_values(operand) and not ends_rule:
                call = draft.flow.helper("isolated", f"() => {call}")
            parts.append(call)
        return f"[{', '.join(parts)}].includes(true)"

    def _group(self, group: ir.Repeat) -> str:
        from policyql.backends.nuclei.flow.loops import lower_loop

        draft, flow = self._draft, self._draft.flow
        self._expect_evidence(group)
        self._depth += 1
        table = lower_loop(group.loop, draft, DslPlace.REQUEST, f"ROW{self._depth}")
        outer_bindings = draft.group_bindings
        draft.group_bindings = outer_bindings | table.bindings
        condition = self.lower(group.body)
        draft.group_bindings = outer_bindings
        self._depth -= 1

        body = []
        if group.negated and any(self._leaves[run.step.name].standing.decides for run in runs_of(group)):
            flow.functions.append(f"var {last_row_flag(group)};")
            body.append(f"{last_row_flag(group)} = index === {table.last_index};")
        if group.loop.each:
            condition = flow.helper("isolated", f"() => {condition}")
        return flow.function(
            f"group_{group.name}", table.around([*body, f"return {condition};"], group.negated)
        )

    def _expect_evidence(self, group: ir.Repeat) -> None:
        """A step can show what a step that is written after it has captured, in an earlier row."""
        draft = self._draft
        for run in runs_of(group):
            standing = self._leaves[run.step.name].standing
            is_last_to_run = standing.decides and not any(each.negated for each in standing.groups)
            for capture in () if run.negated or is_last_to_run else run.step.captures:
                if capture.name in draft.usage.reported:
                    draft.evidence.setdefault(capture.name, unboxed(variable_name(capture.name)))
