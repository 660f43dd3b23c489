"""Fixes a rule's random values, so that a real scanner and a test's server agree on them."""

from policyql import ir
from policyql.evaluator.scan import drawn
from policyql.ir.rewrite import Change, map_condition, map_step, substitute


def pin_random(rule: ir.Rule, seed: int = 0) -> ir.Rule:
    """The rule, tests included, with each random value replaced by the one that a scan with `seed` draws."""
    constants: dict[str, ir.Expression] = {}
    reported = {name.name for name in rule.all_reported}
    lets = []
    for let in rule.lets:
        value = substitute(drawn(let, seed), constants)
        if isinstance(value, ir.Constant):
            constants[let.name] = value
        if let.name not in constants or let.name in reported:
            lets.append(let.replace(value=value))

    def change(expression: ir.Expression) -> ir.Expression:
        return substitute(expression, constants)

    tests = tuple(_change_test(test, change) for test in rule.tests)
    condition = map_condition(rule.condition, change)
    cleanups = tuple(map_step(step, change) for step in rule.cleanups)
    return rule.replace(lets=tuple(lets), condition=condition, tests=tests, cleanups=cleanups)


def _change_test(test: ir.Test, change: Change) -> ir.Test:
    replies = tuple(_change_reply(reply, change) for reply in test.replies)
    return test.replace(replies=replies, expects=tuple(map(change, test.expects)))


def _change_reply(reply: ir.Reply, change: Change) -> ir.Reply:
    fields = {
        name: getattr(reply, name) for name in ("path", "when", "status", "body", "delay", "callback_body")
    }
    headers = tuple(header.replace(value=change(header.value)) for header in reply.headers)
    return reply.replace(headers=headers, **{name: change(value) for name, value in fields.items() if value})
