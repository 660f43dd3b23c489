"""A rule as one formula over the tests of all its steps, and the ways to make one test decide it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from policyql import ir
from policyql.ir.rewrite import attempts


class StepTerm(NamedTuple):
    """An expression, and the position of the step whose response it reads."""

    expression: ir.Expression
    step: int

    def part(self, expression: ir.Expression) -> StepTerm:
        return StepTerm(expression, self.step)


class Junction(NamedTuple):
    operator: str
    operands: tuple[Goal, ...]


class Negation(NamedTuple):
    operand: Goal


Goal: TypeAlias = StepTerm | Junction | Negation
Demand: TypeAlias = tuple[Goal, bool]


class Pivot(NamedTuple):
    """While the `context` holds, the rule fires exactly if `test` is `fires_when`."""

    test: StepTerm
    fires_when: bool
    context: tuple[Demand, ...]


class RuleFormula:
    """Each `for` is fixed at one row: `row` modulo the number of its rows."""

    def __init__(self, rule: ir.Rule, row: int = 0) -> None:
        self.rows = [attempts(step) for step in rule.steps]
        self.steps = [rows[row % len(rows)] for rows in self.rows]
        # For each step, the captures that it may see.
        self.captures: list[Mapping[str, StepTerm]] = []
        seen: dict[str, StepTerm] = {}
        for index, step in enumerate(self.steps):
            seen = seen | {capture.name: StepTerm(capture.value, index) for capture in step.captures}
            self.captures.append(seen)
        self.root = self._condition(rule.condition, iter(range(len(self.steps))))

    def optional_captures(self) -> list[StepTerm]:
        """For each, the test that it is filled."""
        return [
            _is_filled(StepTerm(capture.value, index))
            for index, step in enumerate(self.steps)
            for capture in step.captures
            if capture.optional and capture.value.type is ir.Type.STRING
        ]

    def resolved(self, term: StepTerm) -> StepTerm:
        while isinstance(term.expression, ir.Variable) and term.expression.kind == "capture":
            term = self.captures[term.step][term.expression.name]
        return term

    def _condition(self, condition: ir.Condition, positions: Iterator[int]) -> Goal:
        if isinstance(condition, ir.Branch):
            return Junction(
                condition.operator, tuple(self._condition(o, positions) for o in condition.operands)
            )
        index = next(positions)
        goals: list[Goal] = []
        for clause in self.steps[index].clauses:
            if isinstance(clause, ir.Match):
                goals.append(self._expression(StepTerm(clause.condition, index)))
            elif not clause.optional and clause.value.type is ir.Type.STRING:
                goals.append(_is_filled(StepTerm(clause.value, index)))
        matched = Junction("and", tuple(goals))
        return Negation(matched) if condition.negated else matched

    def _expression(self, term: StepTerm) -> Goal:
        term = self.resolved(term)
        match term.expression:
            case ir.Logic(operator, operands):
                return Junction(operator, tuple(self._expression(term.part(each)) for each in operands))
            case ir.Not(operand):
                return Negation(self._expression(term.part(operand)))
            case ir.Member(subject, options, span):
                tests = (term.part(ir.Compare("==", subject, option, span)) for option in options)
                return Junction("or", tuple(tests))
        return term


def pivots(goal: Goal, fires_when: bool = True, context: tuple[Demand, ...] = ()) -> Iterator[Pivot]:
    """One for each test: its siblings are true under `and`, and false under `or`."""
    if isinstance(goal, StepTerm):
        yield Pivot(goal, fires_when, context)
    elif isinstance(goal, Negation):
        yield from pivots(goal.operand, not fires_when, context)
    else:
        for operand in goal.operands:
            siblings = ((other, goal.operator == "and") for other in goal.operands if other is not operand)
            yield from pivots(operand, fires_when, (*context, *siblings))


def _is_filled(term: StepTerm) -> StepTerm:
    span = term.expression.span
    return term.part(ir.Compare("!=", term.expression, ir.Constant(b"", ir.Type.STRING, span), span))
