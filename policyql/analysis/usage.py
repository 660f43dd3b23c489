"""Where each step stands in the condition, which decides who reports and how captures are kept."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.ir.walk import request_expressions, step_expressions, variables_in


class Leaf(NamedTuple):
    """A step as an operand of the rule's condition, with what its place there implies."""

    run: ir.Run
    # If it holds, the rule has fired.
    decides: bool
    # The rule may still fire after it has failed. Its captures must then stay unset.
    may_be_bypassed: bool


class Usage(NamedTuple):
    """Which names the rule's steps capture, read, send and report."""

    # How many steps capture each name.
    captured: Counter[str]
    # Read anywhere in a step.
    read: set[str]
    # Read by a request, or by a `for` that feeds one.
    sent: set[str]
    # Shown in the finding, in order and once each.
    reported: list[str]


def leaves_of(condition: ir.Condition, decides: bool = True, may_be_bypassed: bool = False) -> Iterator[Leaf]:
    """Gives the condition's steps in the order in which they run.

    In `(a or b) and c`, only `c` decides, and only `a` may be bypassed.
    """
    if isinstance(condition, ir.Run):
        yield Leaf(condition, decides, may_be_bypassed)
        return
    *earlier, last = condition.operands
    is_or = condition.operator == "or"
    for operand in earlier:
        yield from leaves_of(operand, decides and is_or, may_be_bypassed or is_or)
    yield from leaves_of(last, decides, may_be_bypassed)


def usage_of(rule: ir.Rule) -> Usage:
    """Collects the uses of names over all of the rule's steps."""
    steps = rule.steps
    sent = [value for step in steps for value in request_expressions(step.request)]
    sent += [value for step in steps if step.loop for row in step.loop.rows for value in row]
    return Usage(
        captured=Counter(capture.name for step in steps for capture in step.captures),
        read={variable.name for step in steps for variable in variables_in(*step_expressions(step))},
        sent={variable.name for variable in variables_in(*sent)},
        reported=list(dict.fromkeys(variable.name for variable in rule.reported)),
    )
