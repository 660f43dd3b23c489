"""Reads and rearranges the condition over a rule's steps, once they are planned."""

from collections.abc import Sequence

from policyql.importers.rules.draft import Condition, DraftStep, RuleDraft, branch, branches_of, steps_of


def with_callbacks_last(condition: Condition, draft: RuleDraft) -> Condition:
    """A rule can wait for a callback only in its last step. The checker refuses what cannot go there."""
    if isinstance(condition, DraftStep):
        return condition
    waiting = [operand for operand in condition.operands if _waits(operand)]
    *others, last = condition.operands
    if condition.operator != "and" and len(waiting) == 1 and waiting[0] is not last:
        draft.note(
            steps_of(waiting[0])[0].request.span, "this alternative is tried last, to await its callback"
        )
        others, last = [operand for operand in condition.operands if operand is not waiting[0]], waiting[0]
    if condition.operator == "and" and isinstance(last, DraftStep) and not last.negated:
        for step in required_steps(others):
            last.conditions += [part for part in step.conditions if part.awaits_callback]
            step.conditions = [part for part in step.conditions if not part.awaits_callback]
    return branch(condition.operator, [*others, with_callbacks_last(last, draft)])


def _waits(condition: Condition) -> bool:
    return any(part.awaits_callback for step in steps_of(condition) for part in step.conditions)


def required_steps(conditions: Sequence[Condition]) -> list[DraftStep]:
    """The steps that have to match for all the conditions to hold."""
    parts = [part for condition in conditions for part in branches_of("and", condition)]
    return [part for part in parts if isinstance(part, DraftStep) and not part.negated]


def negate(condition: Condition) -> Condition:
    if isinstance(condition, DraftStep):
        condition.negated = not condition.negated
        return condition
    return branch("or" if condition.operator == "and" else "and", map(negate, condition.operands))
