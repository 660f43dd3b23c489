"""Runs a rule on edited answers, and says what an edit has to keep.

A recording shrinks a real answer by trial. It cuts a header or a piece of the body, calls `rehearse`, and
keeps the cut if the run's course is still the same. With `match body contains "acme" or status == 500`,
cutting "acme" changes how a test comes out, so that cut is undone.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import assert_never

from policyql import ir
from policyql.evaluator import (
    Answer,
    Attempt,
    HttpMessage,
    Message,
    Outcome,
    Scan,
    TcpMessage,
    TlsMessage,
    evaluate,
)
from policyql.evaluator.messages import without_headers
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.walk import variables_in

# A capture keeps its length up to here, so that its look-alike does not turn up elsewhere by chance.
_CAPTURE_BYTES = 64
# A captured list keeps so many items, so that it still looks like a list.
_LIST_ITEMS = 3
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def rehearse(rule: ir.Rule, answers: Sequence[Answer | None], scan: Scan) -> Outcome:
    """The answers are given in order, whatever is asked."""
    remaining = iter(answers)
    return evaluate(rule, lambda _: next(remaining, None), scan)


def rehearse_with_memory(rule: ir.Rule, answers: Sequence[Answer | None], scan: Scan) -> Outcome:
    """As `rehearse`, but a request that comes again gets its first answer again, as it would in a test.

    A login page with a new token for each visit thus always has the first, and every login sends that one.
    """
    remaining = iter(answers)
    given: dict[Hashable, Answer | None] = {}
    return evaluate(
        rule, lambda request: given.setdefault(as_a_test_sees(request), next(remaining, None)), scan
    )


def step_with_two_answers(outcome: Outcome) -> ir.Step | None:
    """The last step that repeated a request, as far as a test can tell, and got another answer to it."""
    given: dict[Hashable, Answer | None] = {}
    found = None
    for trace in outcome.steps:
        for request, answer in (exchange for attempt in trace.attempts for exchange in attempt.exchanges):
            if given.setdefault(as_a_test_sees(request), answer) != answer:
                found = trace.run.step
    return found


def fits_a_reply(name: str, value: bytes) -> bool:
    """Whether a test can write this header."""
    return bool(_HEADER_NAME.fullmatch(name)) and not re.search(HEADER_CONTROLS, value)


def attempts_of(outcome: Outcome) -> Iterator[Attempt]:
    return (attempt for step in outcome.steps for attempt in step.attempts)


def course(outcome: Outcome) -> object:
    """What a replay has to keep: the findings, the names that they report, and how each clause came out."""
    findings = [(found.name, list(found.reported)) for found in outcome.findings]
    clauses = [[judgement.held for judgement in attempt.all_judgements] for attempt in attempts_of(outcome)]
    return findings, clauses


def detailed_course(outcome: Outcome) -> object:
    """Also each test inside a clause, so that a near miss stays one."""
    judgements = [judgement for attempt in attempts_of(outcome) for judgement in attempt.all_judgements]
    tests = [[value for _, value in each.seen if isinstance(value, bool)] for each in judgements]
    sizes = [_size(each.value) for each in judgements if not _is_whole_message(each.clause)]
    hops = [len(attempt.exchanges) for attempt in attempts_of(outcome)]
    return course(outcome), tests, sizes, hops, versions_read(outcome)


def first_askings(outcome: Outcome) -> list[int]:
    """For each request, the position of the first that no reply can tell from it."""
    first: dict[Hashable, int] = {}
    return [first.setdefault(as_a_test_sees(each), at) for at, each in enumerate(outcome.requests)]


def _size(value: ir.Value) -> int | None:
    if isinstance(value, tuple):
        return min(len(value), _LIST_ITEMS)
    return min(len(value), _CAPTURE_BYTES) if isinstance(value, bytes) else None


def _is_whole_message(clause: ir.Clause) -> bool:
    """What a `read` names is a whole answer, and may shrink as a body does."""
    return isinstance(clause, ir.Capture) and isinstance(clause.value, ir.Received)


def versions_read(outcome: Outcome) -> list[bytes]:
    """The dotted numbers that `version()` found in the answers. They are what such a test is about."""
    seen = (pair for attempt in attempts_of(outcome) for each in attempt.all_judgements for pair in each.seen)
    return [
        value
        for call, value in seen
        if isinstance(call, ir.Call) and call.function == "version"
        if isinstance(value, bytes) and b"." in value
        if all(name.kind == "capture" for name in variables_in(call))
    ]


def as_a_test_sees(request: Message) -> Hashable:
    """Equal for two requests that no reply can tell apart."""
    match request:
        case HttpMessage():
            return request.method, request.target, without_headers(request.headers, "referer"), request.body
        case TcpMessage():
            return request.turn, request.data
        case TlsMessage():
            return request.min_version, request.max_version
        case _:
            assert_never(request)
