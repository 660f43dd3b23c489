"""One response in the making for each step, and the values that a rule's expressions have on them."""

from collections.abc import Iterator, Mapping
from typing import Any

from policyql import ir
from policyql.evaluator.responses import LATENCY, Response, as_received
from policyql.evaluator.values import Environment
from policyql.testing.solver.drafts import ResponseDraft
from policyql.testing.solver.goals import Goal, Negation, RuleFormula, StepTerm


class Staging:
    def __init__(self, formula: RuleFormula, opening: Environment) -> None:
        self.formula = formula
        self.drafts = [ResponseDraft() for _ in formula.steps]
        self._opening = opening
        self._responses: dict[int, Response] = {}

    def edit(self, step: int) -> ResponseDraft:
        self._responses.pop(step, None)
        return self.drafts[step]

    def scope(self, step: int) -> Environment:
        def lookup(name: str, argument: bytes) -> ir.Value:
            value = self._response(step).read(name, argument)
            return self._opening.lookup(name, argument) if value is None else value

        return Environment(_Variables(self, self.formula.captures[step], self._opening.variables), lookup)

    def value(self, term: StepTerm) -> Any:
        return self.scope(term.step).value(term.expression)

    def holds(self, goal: Goal) -> bool:
        if isinstance(goal, StepTerm):
            return bool(self.value(goal))
        if isinstance(goal, Negation):
            return not self.holds(goal.operand)
        return (all if goal.operator == "and" else any)(map(self.holds, goal.operands))

    def _response(self, step: int) -> Response:
        if step not in self._responses:
            method = getattr(self.formula.steps[step].request, "method", "")
            answer = as_received(self.drafts[step].answer(), method)
            self._responses[step] = Response(answer, answer.delay + LATENCY, frozenset(answer.callbacks))
        return self._responses[step]


class _Variables(Mapping[str, ir.Value]):
    """A capture is worked out when it is read, since the responses keep changing."""

    def __init__(
        self, stage: Staging, captures: Mapping[str, StepTerm], fixed: Mapping[str, ir.Value]
    ) -> None:
        self._stage, self._captures, self._fixed = stage, captures, fixed

    def __getitem__(self, name: str) -> ir.Value:
        return self._fixed[name] if name in self._fixed else self._stage.value(self._captures[name])

    def __iter__(self) -> Iterator[str]:
        return iter({*self._fixed, *self._captures})

    def __len__(self) -> int:
        return sum(1 for _ in self)
