"""Where each step stands in the condition, which decides who reports and how captures are kept."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.ir.walk import request_expressions, step_expressions, variables_in


class Leaf(NamedTuple):
    run: ir.Run
    # If it holds, the rule has fired. Only such a step has visible matchers, so there is one finding.
    decides: bool
    # The rule may still fire after it has failed. nuclei exports a failed step's captures too.
    may_be_passed: bool


class Usage(NamedTuple):
    """Facts about capture names."""

    captured: Counter[str]
    read: set[str]
    # Read by a request, or by a `for` that feeds one.
    sent: set[str]
    reported: list[str]


def leaves_of(condition: ir.Condition, decides: bool = True, may_be_passed: bool = False) -> Iterator[Leaf]:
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
