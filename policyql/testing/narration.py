"""Tells what happened when a rule ran. Whatever a server sent, the lines are short and safe to print.

    row user = "root":                          a row of a group's `for`
      step submit: matched                      a step that was reached
        > POST /login                           an attempt: what was sent, and what came back
        < 302 to /home, 0 bytes
        true   line 9: match status == 302      each clause
                 status = 302                   the values that it saw
        finding weak-login: holds               each finding, and then its own clauses

Of many rows, attempts or findings only a few are shown: the first, the last, and those that matched.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TypeVar, assert_never

from policyql import effort, ir
from policyql.diagnostics.render import count, printable
from policyql.evaluator import (
    Answer,
    Attempt,
    Exchange,
    Found,
    HttpMessage,
    Judgement,
    Message,
    Outcome,
    StepTrace,
    TcpMessage,
    TlsMessage,
)
from policyql.evaluator.messages import first_header
from policyql.evaluator.trace import FindingTrace
from policyql.source import Source, SourceMap
from policyql.testing.places import line_of
from policyql.testing.spelling import escaped, show, spell
from policyql.testing.values_seen import narrate_values

T = TypeVar("T")

# Of a long loop: so many from its start, and at most as many again that matched.
_ROWS_SHOWN = 4
_FINDINGS_SHOWN = 12
_INDENT = "  "
_VALUES_INDENT = " " * 9


def narrate(outcome: Outcome, source: Source | SourceMap, focus: Collection[str] = ()) -> list[str]:
    """Each step that was reached, with its requests, its clauses and the values that they saw.

    Where a step has too many findings to show, those named in `focus` come first.
    """
    lines = [f"nothing was sent: the input `{name}` has no value" for name in outcome.missing_inputs]
    return [*lines, *_Narrator(source, focus).steps(outcome.steps)]


def narrate_findings(findings: Sequence[Found]) -> list[str]:
    """A line for each finding that was given, with its severity and evidence."""
    lines = []
    for found in findings[:_FINDINGS_SHOWN]:
        name = "a finding" if found.name is None else f"finding {printable(found.name)}"
        values = f": {_named_values(found.reported)}" if found.reported else ""
        lines.append(f"gave {name} ({found.severity}){values}")
    if len(findings) > _FINDINGS_SHOWN:
        lines.append(f"… and {count(len(findings) - _FINDINGS_SHOWN, 'more finding')}")
    return lines


def request_line(message: Message) -> str:
    match message:
        case HttpMessage():
            return f"{message.method} {escaped(message.target)}"
        case TcpMessage():
            connection = f"{'tls' if message.tls else 'tcp'} port {message.port}"
            sent = f'sent "{escaped(message.data)}"'
            if not message.turn:
                return f"{connection}, {sent}"
            return f"{connection}, turn {message.turn}, {sent if message.data else 'sent nothing'}"
        case TlsMessage():
            return f"handshake on port {message.port}, TLS {message.min_version} to {message.max_version}"
        case _:
            assert_never(message)


class _Narrator:
    def __init__(self, source: Source | SourceMap, focus: Collection[str]) -> None:
        self._source = source
        self._focus = focus

    def steps(self, steps: Sequence[StepTrace]) -> Iterator[str]:
        for is_in_group, stretch in groupby(steps, lambda step: bool(step.row)):
            if is_in_group:
                # Two rows may have equal values, so they are told apart by identity.
                rows = [list(row) for _, row in groupby(stretch, lambda step: id(step.row))]
                yield from _abridged(rows, "row", self._row, stands_out=lambda row: row[-1].holds)
            else:
                yield from (line for step in stretch for line in self._step(step))

    def _row(self, steps: Sequence[StepTrace]) -> Iterator[str]:
        yield f"row {_named_values(steps[0].row)}:"
        for step in steps:
            yield from _indented(self._step(step))

    def _step(self, step: StepTrace) -> Iterator[str]:
        yield f"{'clean-up' if step.is_cleanup else 'step'} {step.run.step.name}: {_verdict(step)}"
        yield from _indented(
            _abridged(step.attempts, "attempt", self._attempt, stands_out=lambda attempt: attempt.matched)
        )

    def _attempt(self, attempt: Attempt) -> Iterator[str]:
        for exchange in attempt.exchanges:
            yield from _exchange(exchange, attempt.exchanges[0].request)
        if attempt.unanswered:
            yield f"< {printable(attempt.unanswered)}"
        shown: set[str] = set()
        yield from self._clauses(attempt.judgements, shown)
        findings = self._most_telling(attempt.findings)
        for each in findings:
            yield f"finding {printable(each.finding.name)}: {_finding_verdict(each, attempt)}"
            yield from _indented(self._clauses(each.judgements, set(shown)))
        if len(findings) < len(attempt.findings):
            yield f"… and {count(len(attempt.findings) - len(findings), 'more finding')}"

    def _most_telling(self, findings: Sequence[FindingTrace]) -> Sequence[FindingTrace]:
        if len(findings) <= _FINDINGS_SHOWN:
            return findings
        ranked = sorted(findings, key=lambda each: (each.finding.name not in self._focus, not each.held))
        return ranked[:_FINDINGS_SHOWN]

    def _clauses(self, judgements: Sequence[Judgement], shown: set[str]) -> Iterator[str]:
        for clause, held, value, seen in judgements:
            if isinstance(clause, ir.Match):
                root, text = clause.condition, f"match {spell(clause.condition)}"
            else:
                keyword = "read" if isinstance(clause.value, ir.Received) else "capture"
                root, text = clause.value, f"{keyword} {clause.name} = {show(value, clause.value.type)}"
                text += "" if held else f", from {spell(root)}"
            yield f"{show(held, ir.Type.BOOL):5}  {printable(line_of(clause.span, self._source))}: {text}"
            if isinstance(clause, ir.Match) or not held:
                yield from narrate_values(root, seen, shown, _VALUES_INDENT)


def _abridged(
    items: Sequence[T], noun: str, tell: Callable[[T], Iterable[str]], stands_out: Callable[[T], bool]
) -> Iterator[str]:
    """Tells the first few items, a few that stand out and the last, and counts those in between."""
    effort.spend(operations=len(items) // 8)
    between = range(_ROWS_SHOWN, len(items) - 1)
    standing_out = [position for position in between if stands_out(items[position])][:_ROWS_SHOWN]
    left_out = 0
    for position, item in enumerate(items):
        if position in between and position not in standing_out:
            left_out += 1
            continue
        if left_out:
            yield f"… {count(left_out, f'more {noun}')}, and then:"
            left_out = 0
        yield from tell(item)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (_INDENT + line for line in lines)


def _named_values(values: Mapping[str, ir.Value]) -> str:
    return ", ".join(f"{name} = {show(value, limit=60)}" for name, value in values.items())


def _verdict(step: StepTrace) -> str:
    if step.is_cleanup:
        if not step.attempts:
            return "left out, because a capture that it uses is not set"
        return "unanswered" if step.attempts[-1].unanswered else "sent"
    verdict = _match_verdict(step)
    if step.run.negated:
        verdict += f", so `not {step.run.step.name}` is {show(step.holds, ir.Type.BOOL)}"
    return verdict


def _match_verdict(step: StepTrace) -> str:
    attempts, loop = step.attempts, step.run.step.loop
    if not attempts:
        return "sent nothing, because its list is empty"
    matches = sum(attempt.matched for attempt in attempts)
    if matches:
        return f"matched in {matches} of {count(len(attempts), 'row')}" if loop and loop.each else "matched"
    # Under `not`, the attempt that ended the loop decides alone.
    deciding = attempts[-1:] if step.run.negated else attempts
    return "unanswered" if all(attempt.unanswered for attempt in deciding) else "did not match"


def _finding_verdict(finding: FindingTrace, attempt: Attempt) -> str:
    if not finding.held:
        return "does not hold"
    return "holds" if attempt.matched else "does not hold, because a clause of its step is false"


def _exchange(exchange: Exchange, first: Message) -> Iterator[str]:
    """`first` is the request with which the attempt began."""
    request, answer = exchange
    if isinstance(request, HttpMessage):
        yield from _http_request(request, first)
    else:
        yield f"> {request_line(request)}"
    if answer:
        yield f"< {_answer_line(request, answer)}"


def _http_request(request: HttpMessage, first: Message) -> Iterator[str]:
    has_moved = isinstance(first, HttpMessage) and first.origin != request.origin
    yield f"> {request_line(request)}" + (f" on {printable(request.origin)}" if has_moved else "")
    for name, value in request.headers:
        is_usual_host = name == "Host" and request.origin.encode().endswith(b"//" + value)
        if not is_usual_host:
            yield f"  {name}: {escaped(value)}"
    if request.body:
        yield f'  "{escaped(request.body)}"'


def _answer_line(request: Message, answer: Answer) -> str:
    size = count(len(answer.body), "byte")
    if handshake := answer.handshake:
        version, subject = escaped(handshake.tls_version), show(handshake.cert_subject)
        return f"TLS {version}, {escaped(handshake.cipher)}, certificate for {subject}"
    if isinstance(request, TcpMessage):
        return f"{size}: {show(answer.body)}" if request.turn and answer.body else size
    location = answer.status // 100 == 3 and first_header(answer.headers, "Location")
    details = [
        f"{answer.status} to {escaped(location)}" if location else str(answer.status),
        escaped(first_header(answer.headers, "Content-Type"), 60),
        size,
        f"after {show(answer.delay, ir.Type.DURATION)}" if answer.delay else "",
    ]
    return ", ".join(filter(None, details))
