"""Notes on what a rule's tests leave out. They fail nothing.

A clause or a finding is untested if every test still passes once it is taken out. A note is about text as
it is written: all the uses of a definition count as one, and so do all the rows of a group.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

from policyql import effort, ir
from policyql.diagnostics import Report, quoted
from policyql.evaluator import Attempt, EvaluationError
from policyql.evaluator.messages import first_header
from policyql.functions.http import REDIRECT_STATUSES
from policyql.ir import build
from policyql.ir.rewrite import map_steps
from policyql.ir.walk import constant_text
from policyql.source import Span
from policyql.testing.places import place_of
from policyql.testing.playing import Play, play

# What a test can depend on.
TestablePart: TypeAlias = ir.Match | ir.Finding

# Each trial runs the whole rule again. Past this many, a part that decided a step counts as tested.
_TRIALS = 100
# Of the clauses that alone stopped a step in one test, so many are taken out to see what follows.
_NEAR_MISSES = 3


def note_gaps(
    rule: ir.Rule, plays: list[Play], all_passed: bool, allowed: Collection[str], report: Report
) -> None:
    if "unused-reply" not in allowed:
        _note_unused_replies(rule, plays, report)
    if plays and all_passed and "untested-clause" not in allowed:
        _note_untested_parts(rule, plays, report)


def _note_unused_replies(rule: ir.Rule, plays: list[Play], report: Report) -> None:
    """A reply that several tests share through a definition is in use if one of them needs it."""
    used = {_written_at(reply.span, report) for played in plays for reply in played.used if reply.span.file}
    help = "check its method, path and `when`, and that the rule gets this far; otherwise remove it"
    for played in plays:
        for reply in needless_replies(rule, played):
            if _written_at(reply.span, report) not in used:
                message = f"no request of test {quoted(played.test.name)} got this reply"
                _note_once("unused-reply", reply.span, message, help, report)


def needless_replies(rule: ir.Rule, played: Play) -> list[ir.Reply]:
    """Those that no request got, apart from the ones that make a near miss near.

    To test a clause of the first step in `a and b`, a server must have the answer for `b` too.
    """
    unused = [reply for reply in played.unused if not _is_behind_redirect(reply, played)]
    if not unused or not played.passed or played.test.fires:
        return unused
    attempts = (attempt for step in played.outcome.steps for attempt in step.attempts)
    missed = {
        id(part): part for attempt in attempts for part in _deciding(attempt) if isinstance(part, ir.Match)
    }
    for clause in list(missed.values())[:_NEAR_MISSES]:
        with suppress(EvaluationError):
            weakened = play(without_parts(rule, [clause]), played.test, played.read_file)
            if not weakened.passed:
                unused = [reply for reply in unused if not any(reply is each for each in weakened.used)]
    return unused


def _is_behind_redirect(reply: ir.Reply, played: Play) -> bool:
    """Such a reply is there to show that the rule does not follow the redirect to it."""
    answers = (
        answer for _, answer in played.outcome.exchanges if answer and answer.status in REDIRECT_STATUSES
    )
    return constant_text(reply.path) in {
        first_header(each.headers, "Location") or None for each in answers
    } - {None}


def _note_untested_parts(rule: ir.Rule, plays: list[Play], report: Report) -> None:
    trials = _Trials(rule, plays, report)
    for run in rule.runs:
        for clause in filter(trials.is_untested, _matches(run.step)):
            kind = "fires" if run.negated else "silent"
            help = f"add a `{kind}` test whose server satisfies the rest of this step, but not this clause"
            _note_clause(clause, help, report)
        for finding in run.step.findings:
            if trials.is_untested(finding):
                message = f"every test would still pass without the finding {quoted(finding.name)}"
                help = "add a `fires` test whose server gives it, and name it in `findings:`"
                _note_once("untested-clause", finding.span, message, help, report)
                continue
            for clause in filter(trials.is_untested, _matches(finding)):
                help = "add a test whose server fails only this clause: `silent`, or with `findings:`"
                _note_clause(clause, help, report)


class _Trials:
    """Takes parts out of a rule, and runs the tests that may notice."""

    def __init__(self, rule: ir.Rule, plays: list[Play], report: Report) -> None:
        self._rule, self._plays, self._report = rule, plays, report
        self._spent = 0
        self._copies: dict[Hashable, list[TestablePart]] = defaultdict(list)
        for part in testable_parts(rule):
            self._copies[_written_at(part.span, report)].append(part)
        # By the id of a part, the positions of the tests in which it made a difference to an attempt.
        self._decided: dict[int, set[int]] = defaultdict(set)
        for position, played in enumerate(plays):
            for attempt in (attempt for step in played.outcome.steps for attempt in step.attempts):
                for deciding in _deciding(attempt):
                    self._decided[id(deciding)].add(position)

    def is_untested(self, part: TestablePart) -> bool:
        """Of the copies that a definition makes of a part, only the first that is asked about can be."""
        copies = self._copies.pop(_written_at(part.span, self._report), [])
        if not copies:
            return False
        affected = sorted({position for copy in copies for position in self._decided[id(copy)]})
        self._spent += len(affected)
        return not affected or (self._spent <= _TRIALS and self._pass_without(copies, affected))

    def _pass_without(self, parts: Sequence[TestablePart], positions: Sequence[int]) -> bool:
        weakened = without_parts(self._rule, parts)
        plays = (self._plays[position] for position in positions)
        try:
            return all(play(weakened, played.test, played.read_file).passed for played in plays)
        except EvaluationError:
            return False


def without_parts(rule: ir.Rule, parts: Sequence[TestablePart]) -> ir.Rule:
    ids = set(map(id, parts))
    return rule.replace(condition=map_steps(rule.condition, lambda step: _without(ids, step)))


def testable_parts(rule: ir.Rule) -> Iterator[TestablePart]:
    for step in rule.steps:
        yield from _matches(step)
        for finding in step.findings:
            yield finding
            yield from _matches(finding)


def _matches(owner: ir.Step | ir.Finding) -> list[ir.Match]:
    """Those that the author wrote."""
    return [each for each in owner.clauses if isinstance(each, ir.Match) and not _is_implied(each, owner)]


def _is_implied(match: ir.Match, owner: ir.Step | ir.Finding) -> bool:
    """The wait that `callback_request` implies, or the test that `finding ""` holds alone."""
    condition = match.condition
    is_wait = isinstance(condition, ir.Call) and condition.function == "called_back"
    is_nameless = isinstance(owner, ir.Finding) and not owner.name and match.span == owner.span
    return match.span == condition.span and (is_wait or is_nameless)


def _deciding(attempt: Attempt) -> Iterator[ir.Clause | ir.Finding]:
    """The findings that held, and each clause that was the only false one of its step or finding."""
    if attempt.matched:
        yield from (each.finding for each in attempt.findings if each.held)
    for judgements in (attempt.judgements, *(each.judgements for each in attempt.findings)):
        false = [judgement.clause for judgement in judgements if not judgement.held]
        if len(false) == 1:
            yield false[0]


def _without(ids: Collection[int], step: ir.Step) -> ir.Step:
    def kept(clauses: Sequence[ir.Clause]) -> tuple[ir.Clause, ...]:
        effort.spend(8 * len(clauses), operations=0)
        return tuple(clause for clause in clauses if id(clause) not in ids)

    def weakened(finding: ir.Finding) -> ir.Finding:
        # A step that lost its last finding would match more often, so the finding stays and never holds.
        never = ir.Match(build.boolean(False, finding.span), finding.span)
        return finding.replace(clauses=(never,) if id(finding) in ids else kept(finding.clauses))

    return step.replace(clauses=kept(step.clauses), findings=tuple(map(weakened, step.findings)))


def _written_at(span: Span, report: Report) -> Hashable:
    """Equal for all the uses of one piece of a definition."""
    if span.file and report.sources.knows(span):
        return report.sources.source_of(span).name, span.in_file(0)
    return span


def _note_clause(clause: ir.Match, help: str, report: Report) -> None:
    message = "every test would still pass without this clause"
    _note_once("untested-clause", clause.span, message, help, report)


def _note_once(code: str, span: Span, message: str, help: str, report: Report) -> None:
    """Says nothing if another use of the same definition, by any rule of the file, has this note."""
    if not report.sources.knows(span):
        return
    if span.file:
        earlier = (label for found in report.diagnostics if found.code == code for label in found.related)
        if place_of(span, report.sources) in [(label.file, label.line, label.column) for label in earlier]:
            return
    report.note(code, span, message, help)
