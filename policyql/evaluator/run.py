"""Runs a rule: its condition, its steps, their clauses, and at last its clean-ups.

A part of the condition gives None if it is false. Otherwise it gives the findings that it has met, so those
of a branch that fails later are dropped with it. In `(a and b) or c`, the findings of `a` count only if `b`
matches too. A rule that fires and has met none gives one finding with no name.
"""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, assert_never

from policyql import effort, ir, limits
from policyql.analysis.lookups import awaits_lookup
from policyql.evaluator.client import Client
from policyql.evaluator.messages import Server
from policyql.evaluator.metering import metered
from policyql.evaluator.responses import Response
from policyql.evaluator.scan import Scan, missing_inputs, opening_scope
from policyql.evaluator.trace import (
    Attempt,
    FindingTrace,
    Found,
    Judgement,
    Outcome,
    StepTrace,
    captured_values,
)
from policyql.evaluator.values import Environment, Seen
from policyql.ir.walk import variables_in

Values: TypeAlias = Mapping[str, ir.Value]


def evaluate(
    rule: ir.Rule, server: Server, scan: Scan | None = None, *, explains_silence: bool = True
) -> Outcome:
    """Time is simulated: nothing here sleeps. Raises `EvaluationError` if a value grows too large.

    Without `explains_silence`, the trace of a rule that does not fire may end at the first false clause.
    """
    scan = scan or Scan()
    if missing := missing_inputs(rule, scan):
        return Outcome([], [], {}, missing)
    opening = opening_scope(rule, scan)
    cut_short = () if explains_silence else _vital_steps(rule.condition)
    runner = _Runner(rule, Client(metered(server, rule), scan), opening, cut_short)
    met = runner.visit(rule.condition, {})
    findings = [] if met is None else [_found(rule, each) for each in runner.settled(met)]
    runner.clean_up()
    return Outcome(findings, runner.steps, opening.variables)


def _vital_steps(condition: ir.Condition) -> Collection[str]:
    """The names of some steps whose one attempt must match for the rule to fire."""
    parts: Sequence[ir.Condition] = [condition]
    if isinstance(condition, ir.Branch) and condition.operator == "and":
        parts = condition.operands
    return {run.step.name for run in parts if isinstance(run, ir.Run) and not (run.negated or run.step.loop)}


class _Met(NamedTuple):
    """A finding on the way to the verdict."""

    finding: ir.Finding | None
    own_values: Values
    # What the rule itself reports. None until the rule, a row of `for each` or a part of `each` has held.
    rule_values: Values | None = None


def _found(rule: ir.Rule, met: _Met) -> Found:
    finding = met.finding
    info = finding.info(rule.info) if finding else rule.info
    values = {**(met.rule_values or {}), **met.own_values}
    shown = {name: value for name, value in values.items() if value not in (b"", ())}
    bare = rule.bare + finding.bare if finding else rule.bare
    name = finding.name if finding and finding.name else None
    return Found(name, info.name, info.severity, shown, bare, rule.meta)


class _Runner:
    def __init__(
        self, rule: ir.Rule, client: Client, opening: Environment, cut_short: Collection[str]
    ) -> None:
        self._rule = rule
        self._client = client
        # The steps that are judged only up to their first false clause.
        self._cut_short = cut_short
        self._lookup = opening.lookup
        # The inputs, the lets, and the captures of the steps that have matched.
        self._variables = dict(opening.variables)
        self.steps: list[StepTrace] = []

    def visit(self, condition: ir.Condition, outer_row: Values) -> list[_Met] | None:
        """`outer_row` has the variables of the enclosing groups' loops."""
        match condition:
            case ir.Run():
                return self._run(condition, outer_row)
            case ir.Branch(each=True):
                return self._each_of((operand, outer_row) for operand in condition.operands)
            case ir.Branch() if condition.operator == "or":
                results = (self.visit(operand, outer_row) for operand in condition.operands)
                return next((met for met in results if met is not None), None)
            case ir.Branch():
                return _all_of(self.visit(operand, outer_row) for operand in condition.operands)
            case ir.Repeat():
                return self._repeat(condition, outer_row)
            case _:
                assert_never(condition)

    def settled(self, met: list[_Met]) -> list[_Met]:
        """The findings of what has just held, each with the values that the rule reports at this moment."""
        effort.spend(operations=len(met) * (1 + len(self._rule.reported)))
        values = _pick(self._rule.reported, self._variables)
        return [
            each._replace(rule_values=values) if each.rule_values is None else each
            for each in met or [_Met(None, {})]
        ]

    def clean_up(self) -> None:
        if not self._rule.cleanups or not any(
            attempt.exchanges for step in self.steps for attempt in step.attempts
        ):
            return
        for step in self._rule.cleanups:
            is_ready = all(name.name in self._variables for name in variables_in(*step.request.expressions()))
            attempts = [self._attempt(step, {}, {})[0]] if is_ready else []
            self.steps.append(StepTrace(ir.Run(step, False, step.span), attempts, True, is_cleanup=True))

    def _repeat(self, repeat: ir.Repeat, outer_row: Values) -> list[_Met] | None:
        rows = ({**outer_row, **row} for row in self._rows(repeat.loop, outer_row))
        if repeat.loop.each:
            return self._each_of((repeat.body, row) for row in rows)
        results = (self.visit(repeat.body, row) for row in rows)
        if repeat.negated:
            return _all_of(results)
        return next((each for each in results if each is not None), None)

    def _each_of(self, parts: Iterator[tuple[ir.Condition, Values]]) -> list[_Met] | None:
        """Runs every part with its row. Each gives its own findings, and its captures end with it."""
        met = []
        for part, row in parts:
            before = self._copy_of_variables()
            if (in_part := self.visit(part, row)) is not None:
                met += self.settled(in_part)
            self._variables = before
        return met or None

    def _run(self, run: ir.Run, outer_row: Values) -> list[_Met] | None:
        step, attempts = run.step, []
        tries_each = step.loop is not None and step.loop.each
        met: list[_Met] = []
        for row in self._rows(step.loop, outer_row):
            attempt, in_attempt = self._attempt(step, row, outer_row)
            attempts.append(attempt)
            if tries_each and attempt.matched:
                before = self._copy_of_variables()
                self._variables |= captured_values(attempt.judgements)
                met += self.settled(in_attempt)
                self._variables = before
            # Under `not`, one unanswered attempt already makes the step false.
            elif attempt.matched or (run.negated and attempt.unanswered):
                met = in_attempt
                break
        if run.negated:
            holds = bool(attempts) and not attempts[-1].unanswered and not attempts[-1].matched
        else:
            holds = any(attempt.matched for attempt in attempts)
            if holds and not tries_each:
                self._variables |= captured_values(attempts[-1].judgements)
        self.steps.append(StepTrace(run, attempts, holds, outer_row))
        return met if holds else None

    def _copy_of_variables(self) -> dict[str, ir.Value]:
        effort.spend(4 * len(self._variables))
        return dict(self._variables)

    def _rows(self, loop: ir.Loop | None, outer_row: Values) -> Iterator[Values]:
        if loop is None:
            yield {}
            return
        # A row never changes what the loop's values read: those names were set before it.
        environment = Environment(ChainMap(dict(outer_row), self._variables), self._lookup)
        names = [variable.name for variable in loop.variables]
        if items := loop.walked:
            yield from ({names[0]: item} for item in environment.value(items)[: limits.WALKED_ITEMS])
        else:
            yield from (dict(zip(names, map(environment.value, row), strict=True)) for row in loop.rows)

    def _attempt(self, step: ir.Step, row: Values, outer_row: Values) -> tuple[Attempt, list[_Met]]:
        """Also gives the findings whose own clauses held."""
        variables = ChainMap({**outer_row, **row}, self._variables)
        exchanges, response = self._client.fetch(step.request, Environment(variables, self._lookup))
        if isinstance(response, Response) and response.callback_query and awaits_lookup(step):
            response = response._replace(callback_request=response.callback_query)
        if isinstance(response, str):
            return Attempt(row, exchanges, response, []), []
        stops_early = step.name in self._cut_short
        judgements = self._judge(step.clauses, variables, response, stops_early)
        if stops_early and judgements and not judgements[-1].held:
            return Attempt(row, exchanges, "", judgements), []
        traces, met = [], []
        for finding in step.findings:
            own_variables = variables.new_child()
            traces.append(FindingTrace(finding, self._judge(finding.clauses, own_variables, response)))
            if traces[-1].held:
                met.append(_Met(finding, _pick(finding.reported, own_variables)))
        return Attempt(row, exchanges, "", judgements, traces), met

    def _judge(
        self,
        clauses: Sequence[ir.Clause],
        variables: ChainMap[str, ir.Value],
        response: Response,
        stops_early: bool = False,
    ) -> list[Judgement]:
        """Adds the captures to `variables`. Unless it `stops_early`, all are judged, for the trace."""

        def read(name: str, argument: bytes) -> ir.Value:
            value = response.read(name, argument)
            return self._lookup(name, argument) if value is None else value

        effort.spend()
        environment = Environment(variables, read, received=response.received)
        judgements = []
        for clause in clauses:
            seen: Seen = []
            if isinstance(clause, ir.Match):
                held = value = environment.value(clause.condition, seen)
            else:
                variables[clause.name] = value = environment.value(clause.value, seen)
                held = not clause.must_be_filled or len(value) > 0
            judgements.append(Judgement(clause, held, value, seen))
            if stops_early and not held:
                break
        return judgements


def _all_of(results: Iterator[list[_Met] | None]) -> list[_Met] | None:
    """Stops at the first part that is false. With no part at all, nothing was shown, so it is false too."""
    met: list[_Met] | None = None
    for result in results:
        if result is None:
            return None
        met = result if met is None else met + result
    return met


def _pick(names: Sequence[ir.Variable], variables: Values) -> Values:
    return {each.name: variables[each.name] for each in names if each.name in variables}
