"""What happened when a rule ran."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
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

    clause: ir.Clause
    held: bool
    value: ir.Value
    seen: Seen


def captured_values(judgements: list[Judgement]) -> dict[str, ir.Value]:
    """The value of each `capture` among these clauses, by name."""
    return {each.clause.name: each.value for each in judgements if isinstance(each.clause, ir.Capture)}


class FindingTrace(NamedTuple):
    """A `finding` block, judged on one answer."""

    finding: ir.Finding
    judgements: list[Judgement]

    @property
    def held(self) -> bool:
        """Whether the finding's own clauses held, whatever those of its step did."""
        return all(judgement.held for judgement in self.judgements)


class Attempt(NamedTuple):
    """One try of a step: a row of its `for`, the request with its redirects, and every clause."""

    row: Mapping[str, ir.Value]
    exchanges: list[Exchange]
    # Why there is no response to judge; empty if there is one.
    unanswered: str
    judgements: list[Judgement]
    findings: Sequence[FindingTrace] = ()

    @property
    def matched(self) -> bool:
        if self.unanswered or not all(judgement.held for judgement in self.judgements):
            return False
        return not self.findings or any(finding.held for finding in self.findings)

    @property
    def all_judgements(self) -> list[Judgement]:
        """Those of the step, and then those of its findings."""
        return [*self.judgements, *(each for finding in self.findings for each in finding.judgements)]


class StepTrace(NamedTuple):
    """A step that was reached; one in a group with a `for` may be reached many times.

    `holds` is its value in the condition, after any `not`. There is no attempt if its `for` walked an empty
    list, or if it is a clean-up that lacked a capture.
    """

    run: ir.Run
    attempts: list[Attempt]
    holds: bool
    # The variables of the enclosing groups' loops.
    row: Mapping[str, ir.Value] = MappingProxyType({})
    is_cleanup: bool = False


class Found(NamedTuple):
    """One finding, as a scanner prints it."""

    # None unless it comes from a `finding` block.
    name: str | None
    title: str
    severity: str
    # The reported values that are set and not empty.
    reported: Mapping[str, ir.Value]
    bare: tuple[str, ...] = ()
    # The reported names that are shown as meta and not as evidence, each with its key.
    meta_keys: tuple[tuple[str, str], ...] = ()

    @property
    def meta(self) -> dict[str, bytes]:
        """The text under each key."""
        return {
            key: texts_of(self.reported[name])[0] for name, key in self.meta_keys if name in self.reported
        }

    @property
    def evidence(self) -> list[bytes]:
        """Such as `release=3.1`: a text for each value and each item of a list, without repeats."""
        in_meta = dict(self.meta_keys)
        texts = (
            text if name in self.bare else name.encode() + b"=" + text
            for name, value in self.reported.items()
            if name not in in_meta
            for text in texts_of(value)
        )
        return list(dict.fromkeys(texts))


def texts_of(value: ir.Value) -> tuple[bytes, ...]:
    """How a finding shows a value. A duration is in milliseconds."""
    if isinstance(value, tuple):
        return value
    return (value if isinstance(value, bytes) else str(value).lower().encode(),)


class Outcome(NamedTuple):
    findings: list[Found]
    steps: list[StepTrace]
    # The inputs and lets.
    variables: Mapping[str, ir.Value]
    # Inputs with no value. If there is one, nothing was sent.
    missing_inputs: tuple[str, ...] = ()

    @property
    def fired(self) -> bool:
        return bool(self.findings)

    @property
    def reported(self) -> Mapping[str, ir.Value]:
        """What the first finding reports."""
        return self.findings[0].reported if self.findings else {}

    @property
    def exchanges(self) -> list[Exchange]:
        return [each for step in self.steps for attempt in step.attempts for each in attempt.exchanges]

    @property
    def requests(self) -> list[Message]:
        """All that was sent, in order, redirects included."""
        return [exchange.request for exchange in self.exchanges]
