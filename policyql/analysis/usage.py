"""Where each step stands in the condition, which decides who reports and how captures are kept."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.ir.walk import request_expressions, step_expressions, variables_in


class Leaf(NamedTuple):
    run: ir.Run
    # If it holds, the rule has fired.
    decides: bool
    # The rule may still fire after it has failed. Its captures must then stay unset.
    may_be_passed: bool


class Usage(NamedTuple):
    """Facts about capture names."""

    # How many steps capture each name.
    captured: Counter[str]
    # Read anywhere in a step.
    read: set[str]
    # Read by a request, or by a `for` that feeds one.
    sent: set[str]
    reported: list[str]


def leaves_of(condition: ir.Condition, decides: bool = True, may_be_passed: bool = False) -> Iterator[Leaf]:
    """Left to right. In `(a or b) and c`, only `c` decides, and only `a` may be passed."""
    if isinstance(condition, ir.Run):
        yield Leaf(condition, decides, may_be_passed)
        return
    *earlier, last = condition.operands
    is_or = condition.operator == "or"
    for operand in earlier:
        yield from leaves_of(operand, decides and is_or, may_be_passed or is_or)
    yield from leaves_of(last, decides, may_be_passed)


def usage_of(rule: ir.Rule) -> Usage:
    steps = rule.steps
    sent = [value for step in steps for value in request_expressions(step.request)]
    sent += [value for step in steps if step.loop for row in step.loop.rows for value in row]
    return Usage(
        Counter(capture.name for step in steps for capture in step.captures),
        {variable.name for step in steps for variable in variables_in(*step_expressions(step))},
        {variable.name for variable in variables_in(*sent)},
        list(dict.fromkeys(variable.name for variable in rule.reported)),
    )
