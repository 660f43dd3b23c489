"""How two runs on one server differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from policyql.comparison.findings import Printed, finding_differences, from_evaluator
from policyql.comparison.pairs import Side
from policyql.comparison.requests import spelt
from policyql.evaluator import Message, Outcome, Scan, evaluate
from policyql.testing.solver import Playbook
from policyql.testing.spelling import escaped

VERDICT = "verdict"
REQUEST, SKIPPED, ADDED, ORDER = "request", "request skipped", "request added", "order of requests"
ABOUT_REQUESTS = (REQUEST, SKIPPED, ADDED, ORDER)
# These are the same on every server, and no test can ask for them.
ABOUT_LABELS = ("severity", "classification", "metadata")
_CONTEXT_BYTES = 40


class Run(NamedTuple):
    """What one version did on one server."""

    findings: Sequence[Printed]
    # For each of its files. The files of one rule repeat each other's requests.
    requests: Sequence[Sequence[Message]]
    # Why it did not run.
    error: str = ""


class Difference(NamedTuple):
    kind: str
    old: str
    new: str
    # A few words on the server that showed it.
    server: str = ""
    # The notes of an import that tell of it.
    announced_by: tuple[str, ...] = ()


def outcomes_of(side: Side, playbook: Playbook, scan: Scan) -> list[Outcome]:
    return [evaluate(rule, playbook.server(), scan, explains_silence=False) for rule in side.rules]


def evaluated(side: Side, playbook: Playbook, scan: Scan) -> Run:
    outcomes = outcomes_of(side, playbook, scan)
    findings = [
        from_evaluator(found, rule)
        for rule, outcome in zip(side.rules, outcomes, strict=True)
        for found in outcome.findings
    ]
    return Run(findings, [outcome.requests for outcome in outcomes])


def differences(old: Run, new: Run, in_sequence: bool = True) -> list[Difference]:
    """Requests that differ come first, as they are the likely cause of the rest."""
    requests = list(_request_differences(old, new, in_sequence))
    if bool(old.findings) != bool(new.findings):
        # Where one version stops earlier, that follows from the verdict.
        causes = [each for each in requests if each.kind == REQUEST]
        return [*causes, Difference(VERDICT, _verdict(old), _verdict(new))]
    return [*requests, *(Difference(*each) for each in finding_differences(old.findings, new.findings))]


def _verdict(run: Run) -> str:
    return "fires" if run.findings else "silent"


def _request_differences(old: Run, new: Run, in_sequence: bool) -> Iterator[Difference]:
    if old.requests == new.requests:
        return
    before, after = ([list(map(spelt, of_file)) for of_file in run.requests] for run in (old, new))
    sent_before, sent_after = (
        reduce(or_, map(Counter, files), Counter[bytes]()) for files in (before, after)
    )
    skipped, added = list(sent_before - sent_after), list(sent_after - sent_before)
    if skipped and added:
        yield Difference(REQUEST, _contrasted(skipped[0], added[0]), _contrasted(added[0], skipped[0]))
    elif skipped:
        # An import may skip some requests, but never all.
        yield Difference(SKIPPED if sent_after else REQUEST, _first_line(skipped[0]), "not sent")
    elif added:
        yield Difference(ADDED, "not sent", _first_line(added[0]))
    elif in_sequence and len(before) == len(after) == 1 and before != after:
        first, other = next(pair for pair in zip(before[0], after[0], strict=True) if pair[0] != pair[1])
        yield Difference(ORDER, f"{_contrasted(first, other)} first", f"{_contrasted(other, first)} first")


def _first_line(request: bytes) -> str:
    return escaped(request.partition(b"\n")[0])


def _contrasted(request: bytes, other: bytes) -> str:
    """The request line, and the first line that the other request lacks, from where it begins to differ."""
    first, *lines = request.split(b"\n")
    other_first, *other_lines = other.split(b"\n")
    if first != other_first:
        return _from_difference(first, other_first)
    own = [line for line in lines if line and line not in other_lines]
    theirs = next((line for line in other_lines if line and line not in lines), b"")
    if own:
        return f'{escaped(first)} with "{_from_difference(own[0], theirs)}"'
    return f'{escaped(first)} without "{escaped(theirs)}"' if theirs else escaped(first)


def _from_difference(line: bytes, other: bytes) -> str:
    shared = next((at for at, (a, b) in enumerate(zip(line, other, strict=False)) if a != b), None)
    start = (min(len(line), len(other)) if shared is None else shared) - _CONTEXT_BYTES
    return "…" + escaped(line[start:]) if start > _CONTEXT_BYTES else escaped(line)
