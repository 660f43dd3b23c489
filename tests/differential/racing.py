"""What to expect of a template that sends the rows of a `parallel` step at once."""

import re

from policyql import ir
from policyql.evaluator import HttpMessage
from policyql.evaluator.messages import without_headers
from tests.harness.scanners import in_order


def races(rule, output):
    """Only a block with no flow sends rows at once. Any other template must keep their order."""
    step = rule.condition.step if isinstance(rule.condition, ir.Run) else None
    is_permitted = step and step.loop and step.loop.at_once != 1
    return bool(
        is_permitted and re.search(r"(?m)^ +payloads:", output) and not re.search("(?m)^flow:", output)
    )


def rules_of_rows(rule):
    run, loop = rule.condition, rule.condition.step.loop
    steps = [run.step.replace(loop=loop.replace(rows=(row,))) for row in loop.rows]
    return [rule.replace(condition=run.replace(step=step)) for step in steps]


def expected_of_race(rule, rows, actual, printed):
    """`rows` has the evaluator's observation of each row alone, and `printed` is what all files printed.

    Every row must be sent, unless a plain `for` has a match. Then any matching row may be the one named, and
    the others may be sent or not.
    """
    matching = [row for row in rows if row.printed]
    needed = rows
    if matching and not rule.condition.step.loop.each:
        named = [row for row in matching if in_order(row.printed) == in_order(printed)]
        needed = (named or matching)[:1]
    return rows[0]._replace(
        printed=tuple(finding for row in needed for finding in row.printed),
        requests=[message for row in needed for message in row.requests],
        spare_requests=[m for row in rows if all(row is not each for each in needed) for m in row.requests],
    )


def without_cookies(observation):
    """A row may or may not get the cookies that another was given."""

    def changed(message):
        if isinstance(message, HttpMessage):
            return message._replace(headers=without_headers(message.headers, "cookie"))
        return message

    return observation._replace(requests=list(map(changed, observation.requests)))
