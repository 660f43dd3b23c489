"""What to expect of a template that sends the rows of a `parallel` step at once."""

from collections import Counter
from functools import reduce
from itertools import islice, product
from operator import and_

import yaml

from policyql.evaluator import HttpMessage
from policyql.evaluator.messages import without_headers
from policyql.ir.rewrite import map_steps
from tests.harness.scanners import in_order

_MOST_ORDERS = 64


def racing_steps(rule, output):
    """Only rows of payloads are sent at once. Any other template must keep their order."""
    permitted = [step for step in rule.steps if step.loop and step.loop.at_once != 1]
    if not permitted or "payloads:" not in output:
        return []
    blocks = yaml.safe_load(output).get("http", [])
    # Without a flow, the blocks have no ids and are in the order of the steps.
    named = {block.get("id") or rule.steps[position].name: block for position, block in enumerate(blocks)}

    def has_rows(block):
        return block.get("threads") != 1 and any(len(rows) > 1 for rows in block.get("payloads", {}).values())

    return [step for step in permitted if has_rows(named.get(step.name, {}))]


def possible_orders(rule, steps):
    """The rule with each row in front, for every racing loop that stops at a match."""
    stopping = [step for step in steps if not step.loop.each]

    def reordered(step, firsts):
        if step.name not in firsts:
            return step
        rows, first = step.loop.rows, firsts[step.name]
        return step.replace(loop=step.loop.replace(rows=rows[first:] + rows[:first]))

    choices = islice(product(*(range(len(step.loop.rows)) for step in stopping)), _MOST_ORDERS)
    fronts = [{step.name: first for step, first in zip(stopping, each, strict=True)} for each in choices]
    return [
        rule.replace(condition=map_steps(rule.condition, lambda step, firsts=firsts: reordered(step, firsts)))
        for firsts in fronts
    ]


def expected_of_race(orders, printed, is_repeated):
    """`orders` has the evaluator's observation of each order, and `printed` is what all files printed.

    Every row must be sent, unless a plain `for` has a match. Then any matching row may be the one named, and
    the others may be sent or not. In a step that `is_repeated` by a group, another row may win each time.
    """
    named = [each for each in orders if in_order(each.printed) == in_order(printed)]
    if not named and is_repeated and _mixes_orders(orders, printed):
        always = reduce(and_, (Counter(each.requests) for each in orders))
        spare = [message for each in orders for message in each.requests]
        return orders[0]._replace(printed=printed, requests=list(always.elements()), spare_requests=spare)
    expected = min(named or orders, key=lambda each: len(each.requests))
    others = [each for each in orders if each is not expected and each.printed]
    return expected._replace(spare_requests=[message for each in others for message in each.requests])


def _mixes_orders(orders, printed):
    """Whether some order gives each finding, and one order gives them all but for their meta."""

    def without_meta(findings):
        return in_order([finding._replace(meta=()) for finding in findings])

    possible = [finding for each in orders for finding in each.printed]
    has_same_rest = any(without_meta(each.printed) == without_meta(printed) for each in orders)
    return has_same_rest and all(finding in possible for finding in printed)


def without_cookies(observation):
    """A row may or may not get the cookies that another was given."""

    def changed(message):
        if isinstance(message, HttpMessage):
            return message._replace(headers=without_headers(message.headers, "cookie"))
        return message

    return observation._replace(requests=list(map(changed, observation.requests)))
