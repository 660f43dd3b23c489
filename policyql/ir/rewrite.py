"""Making changed copies of expressions and steps, with constants folded again."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import is_not
from typing import Literal, assert_never

from policyql import effort
from policyql.ir import build
from policyql.ir.expressions import (
    Arithmetic,
    Call,
    Compare,
    Concat,
    Constant,
    Expression,
    Item,
    Logic,
    Member,
    Not,
    Quantified,
    Received,
    Search,
    Variable,
)
from policyql.ir.rule import Branch, Clause, Condition, Loop, Match, Repeat, Run, Step, runs_of
from policyql.ir.rule import Change as Change
from policyql.ir.walk import operands_of, request_expressions
from policyql.source import Span


def rewrite(expression: Expression, change: Change) -> Expression:
    """Applies `change` to every node, operands first."""
    if old := operands_of(expression):
        effort.spend(96 * len(old))
        new = [rewrite(operand, change) for operand in old]
        if any(map(is_not, old, new)):
            expression = with_operands(expression, new)
    return change(expression)


def substitute(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """Replaces variables by name."""
    return rewrite(expression, lambda e: values.get(e.name, e) if isinstance(e, Variable) else e)


def rename_captures(expression: Expression, names: Mapping[str, str]) -> Expression:
    """Reads each capture that is a key of `names` by its new name."""

    def rename(part: Expression) -> Expression:
        if isinstance(part, Variable) and part.kind == "capture" and part.name in names:
            return part.replace(name=names[part.name])
        return part

    return rewrite(expression, rename)


def quantified(
    quantifier: Literal["any", "all"], items: Expression, test: Expression, span: Span
) -> Expression:
    """Builds a `Quantified`, or for a constant list one test for each item."""
    if not (isinstance(items, Constant) and isinstance(items.value, tuple)):
        return Quantified(quantifier, items, test, span)
    tests = [with_item(test, build.text(item, span)) for item in items.value]
    return build.logic("or" if quantifier == "any" else "and", tests, span)


def with_item(test: Expression, item: Expression) -> Expression:
    """The test of a `Quantified`, applied to one value."""
    return rewrite(test, lambda part: item if isinstance(part, Item) else part)


def map_step(step: Step, change: Change) -> Step:
    """Applies `change` to each root expression of the request, the clauses and the findings."""
    findings = tuple(each.replace(clauses=_map_clauses(each.clauses, change)) for each in step.findings)
    clauses = _map_clauses(step.clauses, change)
    return step.replace(request=step.request.map(change), clauses=clauses, findings=findings)


def _map_clauses(clauses: tuple[Clause, ...], change: Change) -> tuple[Clause, ...]:
    return tuple(
        clause.replace(condition=change(clause.condition))
        if isinstance(clause, Match)
        else clause.replace(value=change(clause.value))
        for clause in clauses
    )


def _map_loop(loop: Loop, change: Change) -> Loop:
    return loop.replace(rows=tuple(tuple(map(change, row)) for row in loop.rows))


def map_step_and_rows(step: Step, change: Change) -> Step:
    """As `map_step`, and also to the values of its `for`."""
    step = map_step(step, change)
    return step if step.loop is None else step.replace(loop=_map_loop(step.loop, change))


def map_steps(condition: Condition, change: Callable[[Step], Step]) -> Condition:
    """The same condition over changed steps."""
    match condition:
        case Run():
            return condition.replace(step=change(condition.step))
        case Branch():
            return condition.replace(operands=tuple(map_steps(each, change) for each in condition.operands))
        case Repeat():
            return condition.replace(body=map_steps(condition.body, change))
        case _:
            assert_never(condition)


def map_condition(condition: Condition, change: Change) -> Condition:
    """Applies `change` to every root expression of a condition: its steps' and its loops'."""
    match condition:
        case Run():
            return condition.replace(step=map_step_and_rows(condition.step, change))
        case Branch():
            return condition.replace(operands=tuple(map_condition(o, change) for o in condition.operands))
        case Repeat():
            body = map_condition(condition.body, change)
            return condition.replace(loop=_map_loop(condition.loop, change), body=body)
        case _:
            assert_never(condition)


def repetitions(repeat: Repeat) -> Iterator[Condition]:
    """The body of a group for each row. From the second on, the steps' names end in `__2`, `__3` and so on.

    Over a captured list there is one row, in which the variable has become an `Item`.
    """
    names = [variable.name for variable in repeat.loop.variables]
    for number, row in enumerate(repeat.loop.rows, 1):
        effort.spend(operations=8 * len(runs_of(repeat.body)))
        body = map_condition(repeat.body, partial(substitute, values=dict(zip(names, row, strict=True))))
        yield map_steps(body, partial(_numbered, number=number)) if number > 1 else body


def _numbered(step: Step, number: int) -> Step:
    return step.replace(name=f"{step.name}__{number}")


def unrolled(condition: Condition) -> Condition:
    """With each `Repeat` written out as a `Branch`, which keeps the verdict and the requests.

    It does not keep the further findings of `for each`, nor a walk over a captured list.
    """
    match condition:
        case Run():
            return condition
        case Branch():
            operands = map(unrolled, condition.operands)
            return build.branch(condition.operator, operands, condition.span, condition.each)
        case Repeat():
            rows = repetitions(condition.replace(body=unrolled(condition.body)))
            return build.branch("and" if condition.negated else "or", rows, condition.span)
        case _:
            assert_never(condition)


def attempts(step: Step) -> list[Step]:
    """One step with no loop for each row of `for`; a step without `for` is its own only attempt."""
    if step.loop is None:
        return [step]
    names = [variable.name for variable in step.loop.variables]

    def attempt(values: Mapping[str, Expression]) -> Step:
        effort.spend(operations=4 + len(step.clauses) + len(request_expressions(step.request)))
        return map_step(step, lambda expression: substitute(expression, values)).replace(loop=None)

    return [attempt(dict(zip(names, row, strict=True))) for row in step.loop.rows]


def with_operands(expression: Expression, operands: list[Expression]) -> Expression:
    """The same kind of expression over other operands, folded again."""
    span = expression.span
    match expression:
        case Constant() | Variable() | Received():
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
        case Item():
            return Item(operands[0], span)
        case Quantified():
            return quantified(expression.quantifier, operands[0], operands[1], span)
        case _:
            assert_never(expression)
