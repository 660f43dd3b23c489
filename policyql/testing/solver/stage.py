"""One response in the making for each step, and the values that a rule's expressions have on them."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from policyql import ir
from policyql.evaluator import Scan, TcpMessage, carries_callback
from policyql.evaluator.callbacks import callback_request
from policyql.evaluator.responses import LATENCY, Response, as_received
from policyql.evaluator.scan import opening_scope
from policyql.evaluator.values import Environment
from policyql.testing.solver.drafts import Pieces, ResponseDraft
from policyql.testing.solver.goals import Goal, Negation, RuleFormula, StepTerm


class Staging:
    """With `shares_answers`, steps that send the same request have one draft between them."""

    def __init__(self, formula: RuleFormula, scan: Scan, shares_answers: bool = False) -> None:
        self.formula = formula
        by_request: dict[Hashable, ResponseDraft] = {}
        self.drafts = [
            by_request.setdefault(
                _sent(step.request) if shares_answers else position, ResponseDraft(step.request)
            )
            for position, step in enumerate(formula.steps)
        ]
        self.has_handshakes = any(draft.handshake for draft in self.drafts)
        self.edited: set[ResponseDraft] = set()
        # The tests that were left as close to their other outcome as they can be.
        self.forced: set[StepTerm] = set()
        self._scan = scan
        self._opening = opening_scope(formula.rule, scan)
        self._responses: dict[ResponseDraft, Response] = {}
        self._matched: dict[int, bool] = {}
        self._items: dict[Hashable, Pieces] = {}
        self._captured: dict[tuple[int, int], ir.Value] = {}

    def edit(self, step: int) -> ResponseDraft:
        draft = self.drafts[step]
        self.edited.add(draft)
        self._responses.pop(draft, None)
        self._matched.clear()
        self._captured.clear()
        return draft

    def calling_back(self, step: int, variant: int) -> list[ResponseDraft]:
        """To edit: the last answer up to this step whose request has the callback host, or else all."""
        carriers = [position for position in range(step + 1) if self._carries_callback(position)]
        return list(map(self.edit, carriers if variant else carriers[-1:]))

    def spread_callbacks(self) -> None:
        """A server that calls back does so for each answered request that has the callback host."""
        caller = next((draft for draft in reversed(self.drafts) if draft.callbacks), None)
        for position, draft in enumerate(self.drafts if caller else ()):
            if caller and draft in self.edited and not draft.callbacks and self._carries_callback(position):
                self.edit(position).callbacks = caller.callbacks
                draft.callback_body = caller.callback_body

    def items_of(self, items: StepTerm) -> Pieces:
        """What has been placed in a list, or in one value."""
        items = self.resolved(items)
        return self._items.setdefault((self.drafts[items.step], items.expression), {})

    def resolved(self, term: StepTerm) -> StepTerm:
        """A capture's expression. Of several steps that have the name, the first that matches gives it."""
        while isinstance(term.expression, ir.Variable) and term.expression.kind == "capture":
            term = self._source(self.formula.captures[term.step][term.expression.name])
        return term

    def scope(self, step: int) -> Environment:
        def lookup(name: str, argument: bytes) -> ir.Value:
            response = self._with_callbacks(step) if name.startswith("call") else self._response(step)
            value = response.read(name, argument)
            return self._opening.lookup(name, argument) if value is None else value

        variables = _Variables(self, self.formula.captures[step], self._opening.variables)
        return Environment(variables, lookup, received=self._response(step).received)

    def value(self, term: StepTerm) -> Any:
        if isinstance(term.expression, ir.Item):
            return next(iter(self.value(term.part(term.expression.items))), b"")
        return self.scope(term.step).value(term.expression)

    def captured(self, sources: tuple[StepTerm, ...]) -> ir.Value:
        source = self._source(sources)
        key = source.step, id(source.expression)
        if key not in self._captured:
            self._captured[key] = self.value(source)
        return self._captured[key]

    def holds(self, goal: Goal) -> bool:
        if isinstance(goal, StepTerm):
            return bool(self.value(goal))
        if isinstance(goal, Negation):
            return not self.holds(goal.operand)
        return (all if goal.operator == "and" else any)(map(self.holds, goal.operands))

    def _source(self, sources: tuple[StepTerm, ...]) -> StepTerm:
        if len(sources) == 1:
            return sources[0]
        return next((source for source in sources if self._matches(source.step)), sources[0])

    def _matches(self, step: int) -> bool:
        if step not in self._matched:
            self._matched[step] = self.holds(self.formula.matches[step])
        return self._matched[step]

    def _response(self, step: int) -> Response:
        draft = self.drafts[step]
        if draft not in self._responses:
            request = self.formula.steps[step].request
            answer = as_received(draft.answer(), getattr(request, "method", ""))
            received = tuple(draft.messages()) if isinstance(request, ir.TcpRequest) else ()
            self._responses[draft] = Response(answer, answer.delay + LATENCY, received=received)
        return self._responses[draft]

    def _with_callbacks(self, step: int) -> Response:
        """A step also sees the callbacks that earlier requests caused."""
        answers = [self._response(position).answer for position in range(step + 1)]
        host = self._scan.callback_host
        requests = (
            callback_request(host, each.callback_body) for each in answers if "http" in each.callbacks
        )
        protocols = frozenset(protocol for each in answers for protocol in each.callbacks)
        return self._response(step)._replace(callbacks=protocols, callback_request=next(requests, b""))

    def _carries_callback(self, step: int) -> bool:
        texts = map(self.scope(step).value, self.formula.steps[step].request.expressions())
        return carries_callback(TcpMessage(b"\n".join(texts)), self._scan.callback_host)


def _sent(request: ir.Request) -> Hashable:
    """Equal for requests that a server cannot tell apart."""
    if isinstance(request, ir.HttpRequest):
        return request.method, request.path, request.headers, request.body
    if isinstance(request, ir.TcpRequest):
        return request.sends, request.reads
    return request.min_version, request.max_version


class _Variables(Mapping[str, ir.Value]):
    """A capture is worked out when it is read, since the responses keep changing."""

    def __init__(
        self, stage: Staging, captures: Mapping[str, tuple[StepTerm, ...]], fixed: Mapping[str, ir.Value]
    ) -> None:
        self._stage, self._captures, self._fixed = stage, captures, fixed

    def __getitem__(self, name: str) -> ir.Value:
        return self._fixed[name] if name in self._fixed else self._stage.captured(self._captures[name])

    def __iter__(self) -> Iterator[str]:
        return iter({*self._fixed, *self._captures})

    def __len__(self) -> int:
        return sum(1 for _ in self)
