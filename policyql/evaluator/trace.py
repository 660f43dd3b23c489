"""What happened when a rule ran."""

from collections.abc import Mapping
from typing import NamedTuple

from policyql import ir
from policyql.evaluator.messages import Answer, Message
from policyql.evaluator.values import Seen


class Exchange(NamedTuple):
    """A request that went out. `answer` is None if none came in time."""

    request: Message
    answer: Answer | None


class Judgement(NamedTuple):
    """A clause, whether it let its step match, its value, and the values of its parts."""

    clause: ir.Match | ir.Capture
    held: bool
    value: ir.Value
    seen: Seen


class Attempt(NamedTuple):
    """One try of a step: a row of its `for`, the request with its redirects, and every clause."""

    row: Mapping[str, ir.Value]
    exchanges: list[Exchange]
    # Why there is no response to judge; empty if there is one.
    unanswered: str
    judgements: list[Judgement]

    @property
    def matched(self) -> bool:
        return not self.unanswered and all(judgement.held for judgement in self.judgements)


class StepTrace(NamedTuple):
    """A step that was reached. `holds` is its value in the condition, after any `not`."""

    run: ir.Run
    attempts: list[Attempt]
    holds: bool


class Outcome(NamedTuple):
    fired: bool
    # The reported captures that are set and not empty; nothing unless the rule fired.
    reported: Mapping[str, ir.Value]
    steps: list[StepTrace]
    # The inputs and lets.
    variables: Mapping[str, ir.Value]
    # Inputs with no value. If there is one, nothing was sent.
    missing_inputs: tuple[str, ...] = ()

    @property
    def exchanges(self) -> list[Exchange]:
        return [each for step in self.steps for attempt in step.attempts for each in attempt.exchanges]

    @property
    def requests(self) -> list[Message]:
        """All that was sent, in order, redirects included."""
        return [exchange.request for exchange in self.exchanges]
