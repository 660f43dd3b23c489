"""Making changed copies of expressions and steps, with constants folded again."""

from collections.abc import Callable, Mapping
from operator import is_not
from typing import assert_never

from policyql import effort
from policyql.ir import build
from policyql.ir.expressions import (
    Arithmetic,
    Call,
    Compare,
    Concat,
    Constant,
    Expression,
    Logic,
    Member,
    Not,
    Search,
    Variable,
)
from policyql.ir.rule import Change as Change
from policyql.ir.rule import Condition, Match, Run, Step
from policyql.ir.walk import operands_of, request_expressions


def rewrite(expression: Expression, change: Change) -> Expression:
    """Applies `change` to every node, operands first."""
    if old := operands_of(expression):
        effort.spend(96 * len(old))
        new = [rewrite(operand, change) for operand in old]
        if any(map(is_not, old, new)):
            expression = _rebuild(expression, new)
    return change(expression)


def substitute(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """Replaces variables by name."""
    return rewrite(expression, lambda e: values.get(e.name, e) if isinstance(e, Variable) else e)


def map_step(step: Step, change: Change) -> Step:
    """Applies `change` to each root expression of the request and of the clauses."""
    clauses = tuple(
        clause.replace(condition=change(clause.condition))
        if isinstance(clause, Match)
        else clause.replace(value=change(clause.value))
        for clause in step.clauses
    )
    return step.replace(request=step.request.map(change), clauses=clauses)


def map_step_and_rows(step: Step, change: Change) -> Step:
    """As `map_step`, and also to the values of its `for`."""
    step = map_step(step, change)
    if step.loop is None:
        return step
    rows = tuple(tuple(map(change, row)) for row in step.loop.rows)
    return step.replace(loop=step.loop.replace(rows=rows))


def map_steps(condition: Condition, change: Callable[[Step], Step]) -> Condition:
    """The same condition over changed steps."""
    if isinstance(condition, Run):
        return condition.replace(step=change(condition.step))
    return condition.replace(operands=tuple(map_steps(operand, change) for operand in condition.operands))


def attempts(step: Step) -> list[Step]:
    """One step with no loop for each row of `for`; a step without `for` is its own only attempt."""
    if step.loop is None:
        return [step]
    names = [variable.name for variable in step.loop.variables]

    def attempt(values: Mapping[str, Expression]) -> Step:
        effort.spend(operations=4 + len(step.clauses) + len(request_expressions(step.request)))
        return map_step(step, lambda expression: substitute(expression, values)).replace(loop=None)

    return [attempt(dict(zip(names, row, strict=True))) for row in step.loop.rows]


def _rebuild(expression: Expression, operands: list[Expression]) -> Expression:
    span = expression.span
    match expression:
        case Constant() | Variable():
            return expression
        case Call():
            return build.call(expression.function, operands, span)
        case Concat():
            return build.concat(operands, span)
        case Arithmetic():
            return build.arithmetic(expression.operator, operands[0], operands[1], span)
        case Compare():
            return build.compare(expression.operator, operands[0], operands[1], span)
        case Member():
            return build.member(operands[0], operands[1:], span)
        case Search():
            return build.search(expression.operator, operands[0], operands[1], span)
        case Not():
            return build.negation(operands[0], span)
        case Logic():
            return build.logic(expression.operator, operands, span)
        case _:
            assert_never(expression)
