"""Runs a rule: its condition, its steps and their clauses."""

from collections import ChainMap
from collections.abc import Iterator, Mapping

from policyql import ir
from policyql.evaluator.http.client import Client
from policyql.evaluator.messages import Server
from policyql.evaluator.metering import metered
from policyql.evaluator.responses import Response
from policyql.evaluator.scan import Scan, missing_inputs, opening_scope
from policyql.evaluator.trace import Attempt, Judgement, Outcome, StepTrace
from policyql.evaluator.values import Environment, Seen


def evaluate(rule: ir.Rule, server: Server, scan: Scan | None = None) -> Outcome:
    """Time is simulated: nothing here sleeps. Raises `EvaluationError` if a value grows too large."""
    scan = scan or Scan()
    if missing := missing_inputs(rule, scan):
        return Outcome(False, {}, [], {}, missing)
    opening = opening_scope(rule, scan)
    runner = _Runner(Client(metered(server, rule), scan), opening)
    fired = runner.holds(rule.condition)
    shown = [(name.name, runner.captures.get(name.name, b"")) for name in rule.reported] if fired else []
    return Outcome(
        fired, {name: value for name, value in shown if value != b""}, runner.steps, opening.variables
    )


class _Runner:
    def __init__(self, client: Client, opening: Environment) -> None:
        self._client = client
        self._lookup = opening.lookup
        self._variables = dict(opening.variables)
        self.captures: dict[str, ir.Value] = {}
        self.steps: list[StepTrace] = []

    def holds(self, condition: ir.Condition) -> bool:
        if isinstance(condition, ir.Branch):
            decide = all if condition.operator == "and" else any
            return decide(self.holds(operand) for operand in condition.operands)
        attempts = []
        for row in self._rows(condition.step):
            attempt = self._attempt(condition.step, row)
            attempts.append(attempt)
            # Under `not`, one unanswered attempt already makes the step false.
            if attempt.matched or (condition.negated and attempt.unanswered):
                break
        last = attempts[-1]
        holds = not last.unanswered and last.matched != condition.negated
        if holds and not condition.negated:
            found = {j.clause.name: j.value for j in last.judgements if isinstance(j.clause, ir.Capture)}
            self.captures |= found
            self._variables |= found
        self.steps.append(StepTrace(condition, attempts, holds))
        return holds

    def _rows(self, step: ir.Step) -> Iterator[Mapping[str, ir.Value]]:
        if step.loop is None:
            yield {}
            return
        scope = Environment(self._variables, self._lookup)
        for row in step.loop.rows:
            yield {
                name.name: scope.value(value) for name, value in zip(step.loop.variables, row, strict=True)
            }

    def _attempt(self, step: ir.Step, row: Mapping[str, ir.Value]) -> Attempt:
        variables = ChainMap(dict(row), self._variables)
        exchanges, response = self._client.fetch(step.request, Environment(variables, self._lookup))
        if isinstance(response, str):
            return Attempt(row, exchanges, response, [])
        scope = Environment(variables, lambda name, argument: self._read(response, name, argument))
        judgements = []
        # Clauses after a false one are judged too. That changes nothing, and the trace shows them.
        for clause in step.clauses:
            seen: Seen = []
            if isinstance(clause, ir.Match):
                held = value = scope.value(clause.condition, seen)
            else:
                variables[clause.name] = value = scope.value(clause.value, seen)
                held = not clause.must_be_filled or value != b""
            judgements.append(Judgement(clause, held, value, seen))
        return Attempt(row, exchanges, "", judgements)

    def _read(self, response: Response, name: str, argument: bytes) -> ir.Value:
        value = response.read(name, argument)
        return self._lookup(name, argument) if value is None else value
