"""How large a typed rule is, for charging effort before a stage reads it."""

from collections import Counter

from policyql.ir.expressions import Expression
from policyql.ir.rule import Rule, Step
from policyql.ir.walk import (
    clause_expressions,
    constant_size,
    operands_of,
    request_expressions,
    subexpressions,
    variables_in,
)


def text_size(*roots: Expression) -> int:
    """The bytes of constant text, counting each use."""
    return constant_size(*subexpressions(*roots))


def nested_size(*roots: Expression) -> int:
    """The work of a walk from every node. A node counts as often as it is deep."""
    size, depth, level = 0, 1, list(roots)
    while level:
        size += depth * len(level)
        depth, level = depth + 1, [operand for part in level for operand in operands_of(part)]
    return size


def unrolled_text_size(rule: Rule) -> int:
    """The bytes of constant text outside tests, once each row of a `for` has a step of its own."""
    return text_size(*(let.value for let in rule.lets)) + sum(map(_unrolled_text_size, rule.steps))


def _unrolled_text_size(step: Step) -> int:
    roots = [*request_expressions(step.request), *clause_expressions(step)]
    if step.loop is None:
        return text_size(*roots)
    uses = Counter(variable.name for variable in variables_in(*roots))
    columns = zip(step.loop.variables, zip(*step.loop.rows, strict=True), strict=True)
    inserted = sum(max(uses[variable.name], 1) * text_size(*column) for variable, column in columns)
    return len(step.loop.rows) * text_size(*roots) + inserted
