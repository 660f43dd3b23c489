"""A rule as one formula over the tests of all its steps, and the ways to make one test decide it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, assert_never

from policyql import ir
from policyql.analysis.findings import finding_values
from policyql.ir import build
from policyql.ir.rewrite import map_step_and_rows, substitute
from policyql.source import NOWHERE

_MAY_BE_EMPTY = (ir.Type.STRING, ir.Type.LIST)


class StepTerm(NamedTuple):
    """An expression, and the position of the step whose response it reads."""

    expression: ir.Expression
    step: int

    def part(self, expression: ir.Expression) -> StepTerm:
        return StepTerm(expression, self.step)


class Junction(NamedTuple):
    operator: str
    operands: tuple[Goal, ...]
    # The clause or the finding that it stands for.
    origin: ir.Clause | ir.Finding | None = None


class Negation(NamedTuple):
    operand: Goal


Goal: TypeAlias = StepTerm | Junction | Negation
Demand: TypeAlias = tuple[Goal, bool]
# The values that loops have given to their variables.
Bindings: TypeAlias = Mapping[str, ir.Expression]


class Pivot(NamedTuple):
    """In the `context`, the rule fires, or gives the `finding`, exactly if `test` is `fires_when`."""

    test: StepTerm
    fires_when: bool = True
    context: tuple[Demand, ...] = ()
    clause: ir.Clause | None = None
    finding: ir.Finding | None = None
    # That the step's other findings do not hold. One finding may imply another, so this can be too much.
    alone: tuple[Demand, ...] = ()


class OptionalCapture(NamedTuple):
    name: str
    is_filled: StepTerm
    # The step or the finding that has it.
    owner: Goal


class RuleFormula:
    """Each `for` is fixed at one row: `row` modulo the number of its rows. A walk is at its first item.

    Raises `TooLargeError` if the captures of a finding cannot be written out.
    """

    def __init__(self, rule: ir.Rule, row: int = 0) -> None:
        self.rule, self.row = rule, row
        # The rule's steps, with the values of that row written into them.
        self.steps: list[ir.Step] = []
        # For each step, that it matches.
        self.matches: list[Goal] = []
        # For each step, the captures that it may see. Steps on different sides of an `or` can give one name.
        self.captures: list[Mapping[str, tuple[StepTerm, ...]]] = []
        self.findings: list[Junction] = []
        # The operands of every `each(…)`.
        self.parts_of_each: list[Goal] = []
        self.optional_captures: list[OptionalCapture] = []
        self._seen: dict[str, tuple[StepTerm, ...]] = {}
        self.root = self._condition(rule.condition, {})

    def row_of(self, loop: ir.Loop) -> int:
        return self.row % len(loop.rows)

    def goal(self, term: StepTerm) -> Goal:
        """A boolean expression, taken apart down to its tests."""
        match term.expression:
            case ir.Variable(name, "capture") if len(sources := self.captures[term.step][name]) == 1:
                return self.goal(sources[0])
            case ir.Logic(operator, operands):
                return Junction(operator, tuple(self.goal(term.part(each)) for each in operands))
            case ir.Not(operand):
                return Negation(self.goal(term.part(operand)))
            case ir.Member(subject, options, span):
                tests = (term.part(ir.Compare("==", subject, option, span)) for option in options)
                return Junction("or", tuple(tests))
        return term

    def _condition(self, condition: ir.Condition, bindings: Bindings) -> Goal:
        match condition:
            case ir.Branch():
                operands = tuple(self._condition(each, bindings) for each in condition.operands)
                self.parts_of_each += operands if condition.each else ()
                return Junction(condition.operator, operands)
            case ir.Repeat():
                bindings, has_items = self._enter(condition.loop, bindings)
                return Junction("and", (*has_items, self._condition(condition.body, bindings)))
            case ir.Run():
                bindings, has_items = self._enter(condition.step.loop, bindings)
                matches = self._step(with_bindings(condition.step, bindings))
                return Junction("and", (*has_items, Negation(matches) if condition.negated else matches))
            case _:
                assert_never(condition)

    def _enter(self, loop: ir.Loop | None, bindings: Bindings) -> tuple[Bindings, list[Goal]]:
        """The bindings inside the loop, and for a walk the goal that its list is not empty."""
        if loop is None:
            return bindings, []
        if loop.walked is None:
            return row_bindings(loop, self.row_of(loop), bindings), []
        items, position = substitute(loop.walked, bindings), len(self.steps)
        # The item becomes a capture, under a name that no rule can write.
        item = walked_item(loop)
        self._seen[item.name] = (StepTerm(ir.Item(items, loop.span), position),)
        has_items = StepTerm(build.is_filled(items, loop.span), position)
        return {**bindings, loop.variables[0].name: item}, [has_items]

    def _step(self, step: ir.Step) -> Goal:
        position = len(self.steps)
        own = {capture.name: (StepTerm(capture.value, position),) for capture in step.captures}
        self.steps.append(step)
        self.captures.append(self._seen | own)
        self._seen |= {name: self._seen.get(name, ()) + sources for name, sources in own.items()}
        goals = list(self._clauses(step.clauses, position, {}))
        if step.findings:
            goals.append(Junction("or", tuple(self._finding(each, position) for each in step.findings)))
        self.matches.append(matches := Junction("and", tuple(goals)))
        self._note_optional(step.clauses, position, {}, matches)
        return matches

    def _finding(self, finding: ir.Finding, position: int) -> Goal:
        values = finding_values(finding)
        holds = Junction("and", tuple(self._clauses(finding.clauses, position, values)), finding)
        self.findings.append(holds)
        self._note_optional(finding.clauses, position, values, holds)
        return holds

    def _clauses(self, clauses: Sequence[ir.Clause], position: int, values: Bindings) -> Iterator[Goal]:
        for clause in clauses:
            if isinstance(clause, ir.Match):
                test = substitute(clause.condition, values) if values else clause.condition
            elif clause.must_be_filled:
                test = build.is_filled(values.get(clause.name, clause.value), clause.span)
            else:
                continue
            yield Junction("and", (self.goal(StepTerm(test, position)),), clause)

    def _note_optional(
        self, clauses: Sequence[ir.Clause], position: int, values: Bindings, owner: Goal
    ) -> None:
        for each in clauses:
            if isinstance(each, ir.Capture) and each.optional and each.value.type in _MAY_BE_EMPTY:
                is_filled = build.is_filled(values.get(each.name, each.value), each.span)
                self.optional_captures.append(
                    OptionalCapture(each.name, StepTerm(is_filled, position), owner)
                )


def walked_item(loop: ir.Loop) -> ir.Variable:
    return ir.Variable(f"first {loop.variables[0].name}", "capture", ir.Type.STRING, loop.span)


def row_bindings(loop: ir.Loop, row: int, outer: Bindings) -> Bindings:
    """What the variables stand for inside one row of a loop."""
    values = (walked_item(loop),) if loop.walked else loop.rows[row]
    own = {name.name: substitute(value, outer) for name, value in zip(loop.variables, values, strict=True)}
    return {**outer, **own}


def with_bindings(step: ir.Step, bindings: Bindings) -> ir.Step:
    """One attempt of a step, with no loop."""
    if not bindings:
        return step
    return map_step_and_rows(step.replace(loop=None), partial(substitute, values=bindings))


def pivots(goal: Goal) -> Iterator[Pivot]:
    """One for each test: its siblings are true under `and`, and false under `or`."""
    placeholder = StepTerm(build.boolean(True, NOWHERE), 0)
    return _pivots(goal, Pivot(placeholder))


def _pivots(goal: Goal, above: Pivot) -> Iterator[Pivot]:
    if isinstance(goal, StepTerm):
        if not isinstance(goal.expression, ir.Constant):
            yield above._replace(test=goal)
    elif isinstance(goal, Negation):
        yield from _pivots(goal.operand, above._replace(fires_when=not above.fires_when))
    else:
        if isinstance(goal.origin, ir.Finding):
            above = above._replace(finding=goal.origin)
        elif goal.origin:
            above = above._replace(clause=goal.origin)
        for operand in goal.operands:
            siblings = tuple(
                [(other, goal.operator == "and") for other in goal.operands if other is not operand]
            )
            if isinstance(operand, Junction) and isinstance(operand.origin, ir.Finding):
                yield from _pivots(operand, above._replace(alone=siblings))
            else:
                yield from _pivots(operand, above._replace(context=above.context + siblings))


def demands_to_reach(goal: Goal, part: Goal) -> tuple[Demand, ...] | None:
    """What must hold for `part`, which is a step or a finding, to decide `goal`. None if it is no part."""
    if goal is part:
        return ()
    if isinstance(goal, StepTerm):
        return None
    if isinstance(goal, Negation):
        return demands_to_reach(goal.operand, part)
    for operand in goal.operands:
        if (inner := demands_to_reach(operand, part)) is not None:
            is_finding = isinstance(operand, Junction) and isinstance(operand.origin, ir.Finding)
            others = () if is_finding else (each for each in goal.operands if each is not operand)
            return (*((other, goal.operator == "and") for other in others), *inner)
    return None
