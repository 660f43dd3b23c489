"""Where each step stands in the condition, which decides who reports and how captures are kept."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, assert_never

from policyql import ir
from policyql.analysis.findings import may_give_no_name
from policyql.ir.walk import clause_expressions, request_expressions, step_expressions, variables_in


class EarlierStep(NamedTuple):
    """A step with findings, on the way to a later step."""

    step: ir.Step
    # Whether every way to the later step leads through its success.
    is_certain: bool


class Standing(NamedTuple):
    """What follows from a part's place in the condition. The defaults are those of the whole condition."""

    # If it holds, the rule has fired. In a negated loop, that is so only on the last row.
    decides: bool = True
    # The rule may still fire after it has failed. Its captures must then stay unset.
    may_be_bypassed: bool = False
    # The groups with a `for` around it, outermost first.
    groups: tuple[ir.Repeat, ...] = ()
    # The steps whose findings are given if the rule fires by way of it.
    earlier: tuple[EarlierStep, ...] = ()
    # Whether it can be reached without meeting a finding.
    may_be_nameless: bool = True


class Leaf(NamedTuple):
    """A step as an operand of the rule's condition."""

    run: ir.Run
    standing: Standing

    @property
    def loops(self) -> list[ir.Loop]:
        """All that repeat the step, outermost first."""
        own = self.run.step.loop
        return [*(group.loop for group in self.standing.groups), *([own] if own else [])]


class Usage(NamedTuple):
    """Which names the rule's steps capture, read, send and report."""

    # How many steps capture each name.
    captured: Counter[str]
    # Read anywhere in a step.
    read: set[str]
    # Read by a request, or by a `for` that feeds one.
    sent: set[str]
    # Shown in a finding.
    reported: set[str]
    # The captures that a clean-up uses, and those that a `for` walks.
    cleaned: set[str]
    walked: set[str]


def leaves_of(condition: ir.Condition) -> Iterator[Leaf]:
    """Gives the condition's steps in the order in which they first run.

    In `(a or b) and c`, only `c` decides, and only `a` may be bypassed.
    """
    return _leaves(condition, Standing())


def _leaves(condition: ir.Condition, standing: Standing) -> Iterator[Leaf]:
    match condition:
        case ir.Run():
            yield Leaf(condition, standing)
        case ir.Repeat():
            # Whatever fails in one row, another row may hold.
            inner = standing._replace(may_be_bypassed=True, groups=(*standing.groups, condition))
            yield from _leaves(condition.body, inner)
        case ir.Branch() if condition.operator == "or":
            for operand in condition.operands[:-1]:
                yield from _leaves(operand, standing._replace(may_be_bypassed=True))
            yield from _leaves(condition.operands[-1], standing)
        case ir.Branch():
            for operand in condition.operands[:-1]:
                yield from _leaves(operand, standing._replace(decides=False))
                standing = standing._replace(
                    earlier=(*standing.earlier, *_with_findings(operand, is_certain=True)),
                    may_be_nameless=standing.may_be_nameless and may_give_no_name(operand),
                )
            yield from _leaves(condition.operands[-1], standing)
        case _:
            assert_never(condition)


def _with_findings(condition: ir.Condition, is_certain: bool) -> Iterator[EarlierStep]:
    """The steps with findings that may have matched, once the condition has held."""
    match condition:
        case ir.Run():
            if condition.step.findings:
                yield EarlierStep(condition.step, is_certain)
        case ir.Repeat():
            yield from _with_findings(condition.body, is_certain)
        case ir.Branch():
            for operand in condition.operands:
                yield from _with_findings(operand, is_certain and condition.operator == "and")
        case _:
            assert_never(condition)


def usage_of(rule: ir.Rule) -> Usage:
    """Collects the uses of names over all of the rule's steps."""
    steps, loops = rule.all_steps, rule.loops
    cells = [value for loop in loops for row in loop.rows for value in row]
    requests = [value for step in steps for value in request_expressions(step.request)]
    cleanups = [value for step in rule.cleanups for value in request_expressions(step.request)]
    return Usage(
        captured=Counter(capture.name for step in steps for capture in step.captures),
        read=_names([*cells, *(value for step in steps for value in step_expressions(step))]),
        sent=_names([*requests, *cells]),
        reported={variable.name for variable in rule.all_reported},
        cleaned={variable.name for variable in variables_in(*cleanups) if variable.kind == "capture"},
        walked=_names([loop.walked for loop in loops if isinstance(loop.walked, ir.Variable)]),
    )


def read_elsewhere(rule: ir.Rule) -> set[str]:
    """The names that are read anywhere but in the clauses of a step that captures them."""
    names = _names([value for loop in rule.loops for row in loop.rows for value in row])
    for step in rule.all_steps:
        names |= _names(request_expressions(step.request))
        names |= _names(clause_expressions(step)) - {capture.name for capture in step.captures}
    return names


def cleaned_captures(leaf: Leaf, usage: Usage) -> list[ir.Capture]:
    """The step's captures that a clean-up can see. Those of `for each` end with their row."""
    if leaf.run.negated or any(loop.each for loop in leaf.loops):
        return []
    return [capture for capture in leaf.run.step.captures if capture.name in usage.cleaned]


def _names(expressions: list[ir.Expression]) -> set[str]:
    return {variable.name for variable in variables_in(*expressions)}
