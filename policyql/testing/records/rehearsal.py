"""Runs a rule on edited answers, and says what an edit has to keep."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

from policyql import ir
from policyql.evaluator import Answer, Attempt, HttpMessage, Message, Outcome, Scan, evaluate
from policyql.evaluator.messages import without_headers
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.walk import variables_in

# A capture keeps its length up to here, so that its look-alike does not turn up elsewhere by chance.
_CAPTURE_BYTES = 64
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def rehearse(rule: ir.Rule, answers: Sequence[Answer | None], scan: Scan) -> Outcome:
    """The answers are given in order, whatever is asked."""
    remaining = iter(answers)
    return evaluate(rule, lambda _: next(remaining, None), scan)


def fits_a_reply(name: str, value: bytes) -> bool:
    """Whether a test can write this header."""
    return bool(_HEADER_NAME.fullmatch(name)) and not re.search(HEADER_CONTROLS, value)


def attempts_of(outcome: Outcome) -> Iterator[Attempt]:
    return (attempt for step in outcome.steps for attempt in step.attempts)


def course(outcome: Outcome) -> object:
    """What a replay has to keep: the verdict, what is reported, and how each clause came out."""
    clauses = [[judgement.held for judgement in attempt.judgements] for attempt in attempts_of(outcome)]
    return outcome.fired, list(outcome.reported), clauses


def detailed_course(outcome: Outcome) -> object:
    """Also each test inside a clause, so that a near miss stays one, and which requests are the same."""
    judgements = [judgement for attempt in attempts_of(outcome) for judgement in attempt.judgements]
    tests = [[value for _, value in each.seen if isinstance(value, bool)] for each in judgements]
    lengths = [min(len(each.value), _CAPTURE_BYTES) for each in judgements if isinstance(each.value, bytes)]
    hops = [len(attempt.exchanges) for attempt in attempts_of(outcome)]
    requests = _first_equal(map(_as_a_test_sees, outcome.requests))
    return course(outcome), tests, lengths, hops, requests, versions_read(outcome)


def versions_read(outcome: Outcome) -> list[bytes]:
    """The dotted numbers that `version()` found in the answers. They are what such a test is about."""
    seen = (pair for attempt in attempts_of(outcome) for each in attempt.judgements for pair in each.seen)
    return [
        value
        for call, value in seen
        if isinstance(call, ir.Call) and call.function == "version"
        if isinstance(value, bytes) and b"." in value
        if all(name.kind == "capture" for name in variables_in(call))
    ]


def _as_a_test_sees(request: Message) -> Hashable:
    if not isinstance(request, HttpMessage):
        return request.data
    return request.method, request.target, without_headers(request.headers, "referer"), request.body


def _first_equal(values: Iterable[Hashable]) -> list[int]:
    """For each value, the position at which it first occurs."""
    first: dict[Hashable, int] = {}
    return [first.setdefault(value, position) for position, value in enumerate(values)]
