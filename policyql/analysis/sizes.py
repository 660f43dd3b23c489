"""How large a typed rule is, for charging effort before a stage reads it."""

from collections import Counter
from collections.abc import Iterator

from policyql import limits
from policyql.ir.expressions import Expression
from policyql.ir.rule import Condition, Loop, Repeat, Rule, Run, Step, runs_of
from policyql.ir.walk import (
    clause_expressions,
    constant_size,
    operands_of,
    request_expressions,
    step_expressions,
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


def attempt_counts(rule: Rule) -> Iterator[tuple[Step, int]]:
    """Each step, with the number of rows that its own loop and those around it are written with."""

    def visit(condition: Condition, outer: int) -> Iterator[tuple[Step, int]]:
        if isinstance(condition, Run):
            yield condition.step, outer * (len(condition.step.loop.rows) if condition.step.loop else 1)
        elif isinstance(condition, Repeat):
            yield from visit(condition.body, outer * len(condition.loop.rows))
        else:
            for operand in condition.operands:
                yield from visit(operand, outer)

    yield from visit(rule.condition, 1)
    yield from ((step, 1) for step in rule.cleanups)


def most_requests(rule: Rule) -> int:
    """How many requests a rule can send, not counting redirects."""

    def rows(loop: Loop | None) -> int:
        return 1 if loop is None else limits.WALKED_ITEMS if loop.walked else len(loop.rows)

    def visit(condition: Condition) -> int:
        if isinstance(condition, Run):
            return rows(condition.step.loop)
        if isinstance(condition, Repeat):
            return rows(condition.loop) * visit(condition.body)
        return sum(map(visit, condition.operands))

    return visit(rule.condition) + len(rule.cleanups)


def unrolled_text_size(rule: Rule) -> int:
    """The bytes of constant text outside tests, once each row of a `for` has a step of its own."""
    size = text_size(*(let.value for let in rule.lets))
    for step, attempts in attempt_counts(rule):
        rounds = attempts // len(step.loop.rows) if step.loop else attempts
        size += rounds * _unrolled_text_size(step)
    for repeat in rule.repeats:
        roots = [root for run in runs_of(repeat.body) for root in step_expressions(run.step)]
        size += _inserted_size(repeat.loop, roots)
    return size


def _unrolled_text_size(step: Step) -> int:
    roots = [*request_expressions(step.request), *clause_expressions(step)]
    if step.loop is None:
        return text_size(*roots)
    return len(step.loop.rows) * text_size(*roots) + _inserted_size(step.loop, roots)


def _inserted_size(loop: Loop, roots: list[Expression]) -> int:
    uses = Counter(variable.name for variable in variables_in(*roots))
    columns = zip(loop.variables, zip(*loop.rows, strict=True), strict=True)
    return sum(max(uses[variable.name], 1) * text_size(*column) for variable, column in columns)
