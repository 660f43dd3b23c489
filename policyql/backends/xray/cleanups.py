"""Finds where in a PoC's expression each clean-up is called.

The expression cannot ask whether a capture is set, so that has to follow from its own shape. It is cut after
each part that sets a capture of a clean-up. If `remove` uses a capture of `create`:

    create ? (look ? remove || true : remove && false) : false
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, assert_never

from policyql import ir
from policyql.backends.xray.plans import AllOf, AnyOf, EachOf, Fails, Plan, Regardless, all_of, runs_in
from policyql.backends.xray.refusal import UnsupportedError
from policyql.diagnostics import quoted
from policyql.ir.rewrite import attempts
from policyql.ir.rule import runs_of
from policyql.ir.walk import variables_in


class PlanStage(NamedTuple):
    """A part of the condition, which runs only if the stages before it were true."""

    plan: Plan
    # The clean-ups to run if it is the first that is false.
    on_failure: list[ir.Step]


def stages_of(plan: Plan, rule: ir.Rule) -> list[PlanStage]:
    """If all of them are true, every clean-up runs."""
    parts = plan.parts if isinstance(plan, AllOf) else (plan,)
    # For each clean-up, how many parts must have been true.
    needs = [
        max((_position_setting(capture, parts, rule) + 1 for capture in _captures_of(step)), default=0)
        for step in rule.cleanups
    ]
    starts = sorted({0, *needs} - {len(parts)})
    return [
        PlanStage(
            all_of(parts[start:end]),
            [s for s, need in zip(rule.cleanups, needs, strict=True) if need <= start],
        )
        for start, end in zip(starts, [*starts[1:], len(parts)], strict=True)
    ]


def opening_requests(plan: Plan) -> list[ir.Request]:
    """The requests that are tried for as long as none is answered. They read no capture."""
    match plan:
        case ir.Run():
            requests = [attempt.request for attempt in attempts(plan.step)]
            return requests[:1] if plan.negated else requests
        case AllOf(parts):
            # Only these two kinds are true without an answer.
            passed = len(list(takewhile(lambda part: isinstance(part, Fails | Regardless), parts)))
            return [request for part in parts[: passed + 1] for request in opening_requests(part)]
        case AnyOf() | EachOf():
            return [request for part in plan.parts for request in opening_requests(part)]
        case Fails() | Regardless():
            return opening_requests(plan.part)
        case _:
            assert_never(plan)


def _captures_of(cleanup: ir.Step) -> list[ir.Variable]:
    return [each for each in variables_in(*cleanup.request.expressions()) if each.kind == "capture"]


def _position_setting(capture: ir.Variable, parts: Sequence[Plan], rule: ir.Rule) -> int:
    setters = [position for position, part in enumerate(parts) if _may_set(capture.name, part)]
    if len(setters) == 1 and _is_set_if_true(capture.name, parts[setters[0]]) and _is_plain(capture, rule):
        return setters[0]
    message = f"xray cannot tell whether {quoted(capture.name)} is set when this clean-up is due"
    help = (
        "capture it in a step that every finding needs, with no `finding` blocks and outside any `for each`"
    )
    raise UnsupportedError(capture.span, message, help)


def _may_set(name: str, plan: Plan) -> bool:
    return any(c.name == name for run in runs_in(plan) if not run.negated for c in run.step.captures)


def _is_set_if_true(name: str, plan: Plan) -> bool:
    """Whether the plan sets the capture when it is true, and only then."""
    match plan:
        case ir.Run():
            return _may_set(name, plan)
        case AnyOf():
            return all(_is_set_if_true(name, part) for part in plan.parts)
        case AllOf(parts=(*before, last)):
            return _is_set_if_true(name, last) and not any(_may_set(name, part) for part in before)
    return False


def _is_plain(capture: ir.Variable, rule: ir.Rule) -> bool:
    """A PoC for one finding takes a step for false that gave another. A row of `for each` keeps nothing."""
    in_rows = [run.step for repeat in rule.repeats if repeat.loop.each for run in runs_of(repeat)]
    special = [step for step in rule.steps if step.findings or (step.loop and step.loop.each)]
    return not any(each.name == capture.name for step in (*in_rows, *special) for each in step.captures)
