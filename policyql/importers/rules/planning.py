"""Splits the condition of a request sequence into the `match` conditions of a rule's steps.

A scanner sends every request of a sequence, and reports if its matchers hold after any of them. A rule
stops as soon as its condition is decided, and a step sees only its own response and earlier captures.

    http:
      - raw:
          - "GET /login HTTP/1.1\\n\\n"
          - "GET /admin HTTP/1.1\\n\\n"
        matchers:
          - type: dsl
            dsl:
              - status_code_1 == 200 && contains(body_2, "Users")

The matcher is false after the first response, which has no `body_2`. So only the second verdict can hold,
and each of its conjuncts goes to the earliest step that can evaluate it:

    http login {
      GET "/login"
      match status == 200
    }
    http admin {
      GET "/admin"
      match body contains "Users"
    }

Where several verdicts can hold, independent requests become the operands of an `or`, or of `each` if
the scanner reports them all. Failing that, every request is sent, and a bool capture carries an early
success to the last step.
"""

from bisect import bisect_left
from collections.abc import Container, Sequence
from operator import attrgetter
from typing import NamedTuple

from policyql.importers.refusal import unsupported_flow
from policyql.importers.rules.draft import (
    Condition,
    DraftFinding,
    DraftLoop,
    DraftStep,
    RuleDraft,
    branch,
    sent_values,
    steps_of,
)
from policyql.importers.rules.findings import merged
from policyql.importers.values import terms
from policyql.importers.values.kinds import CaptureTerm, Term
from policyql.importers.values.terms import FALSE, STRING, TRUE, all_of, any_of, operands_of
from policyql.source import Span

# How deep the `if_else` that picks a row's payload may be.
_MOST_CHOICES = 16
_SKIPPED_ON_A_MISS = "this request is skipped once an earlier response rules out a match"
_SENT_WITHOUT_VALUE = ("this request is sent even if a value for it was not found", "the value is then empty")
_SENT_AFTER_CALLBACK = (
    "this request is sent even if an earlier one has caused the callback",
    "a rule awaits a callback only in its last step",
)


class JudgedStep(NamedTuple):
    """A step, with the condition under which the scanner reports after its response."""

    step: DraftStep
    # What must hold for the scanner to send this request at all.
    sendable: Term
    verdict: Term
    # Whether the scanner sends no more once the verdict holds.
    stops: bool = False
    # If there are any, one of them holds whenever the verdict does.
    findings: tuple[DraftFinding, ...] = ()
    # Whether the step only repeats the request before it, to judge one of its redirects.
    is_hop: bool = False
    # Whether the scanner gives a finding for it even after an earlier response has matched.
    reports_again: bool = False


def plan(
    attempts: Sequence[JudgedStep],
    draft: RuleDraft,
    required: Sequence[DraftStep] = (),
    send_all: bool = False,
) -> Condition:
    """Adds conditions to the steps, and returns how they are joined. Some verdict must be possible.

    `required` has the earlier steps that the rule needs in any case, which may take on conditions. With
    `send_all`, a success does not end the sequence, because later steps depend on all of it.
    """
    own_tests = {step: set(step.conditions) for step in required if step.loop}
    condition = _plan(attempts, draft, required, send_all)
    for step, tests in own_tests.items():
        if not tests.issuperset(step.conditions):
            message = (
                "later rows are sent even if one has matched, as long as it lacks what a later step needs"
            )
            draft.note_risk(step.request.span, message, "if another row has that")
    return condition


def _plan(
    attempts: Sequence[JudgedStep], draft: RuleDraft, required: Sequence[DraftStep], send_all: bool
) -> Condition:
    written, attempts = attempts, _without_subsumed(attempts)
    # What an earlier verdict implies has just been dropped, and would have been reported again.
    may_report_each = all(old.verdict == new.verdict for old, new in zip(written, attempts, strict=True))
    _note_early_callback(attempts, draft)
    if not send_all:
        attempts = _without_idle_tail(attempts, draft)
    deciding = [index for index, attempt in enumerate(attempts) if attempt.verdict is not FALSE]
    certain = _conjuncts(_requirement(attempts[deciding[-1]]))
    for attempt in attempts:
        if attempt.verdict is FALSE:
            note_preparation(attempt, certain, draft)
        else:
            attempt.step.findings = list(attempt.findings)
    if len(deciding) == 1:
        has_later_requests = deciding[0] < len(attempts) - 1
        if has_later_requests and attempts[deciding[0]].verdict.awaits_callback:
            draft.note(attempts[-1].step.request.span, *_SENT_AFTER_CALLBACK)
        rows = [attempt for attempt in written if attempt.step.evidence and attempt.verdict.awaits_callback]
        if len(rows) > 1 and not any(row.step.loop for row in rows):
            _show_payloads([row.step for row in rows], [row.verdict for row in rows], draft)
        _note_lost_findings(written, draft)
        return _chain(attempts, _requirement(attempts[deciding[0]]), required, draft)
    # No step can follow an `each`.
    each = may_report_each and deciding[-1] == len(attempts) - 1
    alternatives = None if send_all else _as_alternatives(attempts, deciding, required, draft, each)
    _note_lost_findings([one for one in written if one.is_hop] if alternatives and each else written, draft)
    return alternatives or _with_running_verdict(attempts, deciding, required, draft)


def independent_parts(runs: Sequence[list[JudgedStep]]) -> list[list[JudgedStep]]:
    """Joins runs of steps into as many parts as can each decide alone, with no response of an earlier one.

    Planned apart, a part that needs a running verdict does not draw the others into it.
    """
    attempts = [attempt for run in runs for attempt in run]
    if len(runs) == 1 or not attempts or attempts[-1].verdict is FALSE:
        return [attempts]
    if any(attempt.verdict.awaits_callback for attempt in attempts):
        return [attempts]
    parts: list[list[JudgedStep]] = [[]]
    needed: set[int] = set()
    for run in filter(None, reversed(runs)):
        is_read_later = any(attempts[0].step.number <= number <= run[-1].step.number for number in needed)
        if parts[0] and run[-1].verdict is not FALSE and not is_read_later:
            parts.insert(0, [])
        parts[0][:0] = run
        needed |= _outside_reads(run)
    return parts


def _note_lost_findings(attempts: Sequence[JudgedStep], draft: RuleDraft) -> None:
    if lost := next((attempt for attempt in attempts if attempt.reports_again), None):
        note_one_finding(lost.step.request.span, draft)


def note_one_finding(span: Span, draft: RuleDraft) -> None:
    message = "this request gives no finding of its own once an earlier one has matched"
    draft.note_finding(span, message, "in number, if several responses match")


def _note_skipped(step: DraftStep, draft: RuleDraft) -> None:
    draft.note(step.request.span, "this request is skipped once an earlier one has matched")


def without_each(condition: Condition, draft: RuleDraft) -> Condition:
    """With `or` in place of `each`, for a part that other steps follow."""
    if isinstance(condition, DraftStep):
        return condition
    operands = [without_each(operand, draft) for operand in condition.operands]
    if condition.operator != "each":
        return branch(condition.operator, operands)
    for step in steps_of(condition)[-1:]:
        note_one_finding(step.request.span, draft)
        _note_skipped(step, draft)
    return branch("or", operands)


def _note_early_callback(attempts: Sequence[JudgedStep], draft: RuleDraft) -> None:
    """The scanner reports a callback even if it never gets to the end of the sequence."""
    if not any(attempt.verdict.awaits_callback for attempt in attempts):
        return
    cause = next((attempt for attempt in attempts if _names_callback_host(attempt.step)), attempts[-1])
    for attempt in attempts:
        if attempt.step.number > cause.step.number and attempt.sendable != cause.sendable:
            message = "this request needs a value, but an earlier one may already cause the callback"
            draft.note_risk(attempt.step.request.span, message, "if the value is not found")
            return


def _names_callback_host(step: DraftStep) -> bool:
    return any(terms.mentions(value, "callback_host") for value in step.request.values)


def note_preparation(attempt: JudgedStep, certain: Container[Term], draft: RuleDraft) -> None:
    """Tells how a request that decides nothing differs once it is a step."""
    span = attempt.step.request.span
    draft.note_unanswered(span)
    if any(guard not in certain for guard in operands_of("and", attempt.sendable)):
        draft.note(span, *_SENT_WITHOUT_VALUE)


def _requirement(attempt: JudgedStep) -> Term:
    return all_of([attempt.sendable, attempt.verdict])


def _conjuncts(condition: Term) -> dict[Term, None]:
    """The conjuncts, as an ordered set."""
    return dict.fromkeys(operands_of("and", condition))


def _without_subsumed(attempts: Sequence[JudgedStep]) -> list[JudgedStep]:
    """Drops each disjunct of a verdict that implies a disjunct of an earlier verdict."""
    if len(attempts) == 1:
        return list(attempts)
    # The conjuncts of each earlier disjunct, indexed by one of them.
    earlier: dict[Term | None, list[frozenset[Term]]] = {}
    judged: set[tuple[Term, Term]] = set()
    kept = []
    for attempt in attempts:
        guards, fresh = operands_of("and", attempt.sendable), {}
        for disjunct in operands_of("or", attempt.verdict):
            if (attempt.sendable, disjunct) in judged:
                continue
            judged.add((attempt.sendable, disjunct))
            needs = frozenset((*guards, *operands_of("and", disjunct)))
            is_subsumed = any(seen <= needs for need in (None, *needs) for seen in earlier.get(need, ()))
            if not is_subsumed:
                fresh[disjunct] = needs
        for needs in fresh.values():
            earlier.setdefault(max(needs, key=attrgetter("last_step"), default=None), []).append(needs)
        kept.append(attempt._replace(verdict=any_of(fresh)))
    return kept


def _without_idle_tail(attempts: list[JudgedStep], draft: RuleDraft) -> list[JudgedStep]:
    """Requests after the verdict often clean up, so they stay, unless they may lack a value."""
    last = max(index for index, attempt in enumerate(attempts) if attempt.verdict is not FALSE)
    certain = _conjuncts(_requirement(attempts[last]))
    for index in range(last + 1, len(attempts)):
        if not _conjuncts(attempts[index].sendable).keys() <= certain.keys():
            for attempt in attempts[index:]:
                draft.note(
                    attempt.step.request.span, "this request is left out: the result is known before it"
                )
            return attempts[:index]
    return attempts


def _chain(
    attempts: Sequence[JudgedStep], requirement: Term, required: Sequence[DraftStep], draft: RuleDraft
) -> Condition:
    steps = [attempt.step for attempt in attempts]
    _place(requirement, [*required, *steps], steps, draft)
    return branch("and", steps)


def _place(
    requirement: Term, needed: Sequence[DraftStep], own: Sequence[DraftStep], draft: RuleDraft
) -> None:
    """Tests each part of the requirement in the earliest needed step that can know it. `own` are the last."""
    may_skip = False
    for part in operands_of("and", requirement):
        holder = own[-1]
        if not part.awaits_callback:
            holder = needed[bisect_left(needed, part.last_step or own[0].number, key=attrgetter("number"))]
        holder.conditions.append(part)
        # Where the very next request lacks a value, the scanner stops as well.
        latest_harmless = own[-1].number if part.direct else own[-1].number - 1
        may_skip = may_skip or holder.number < latest_harmless
    if may_skip:
        draft.note(own[-1].request.span, _SKIPPED_ON_A_MISS)


def _as_alternatives(
    attempts: list[JudgedStep],
    deciding: list[int],
    required: Sequence[DraftStep],
    draft: RuleDraft,
    each: bool,
) -> Condition | None:
    """`shared and (first or second) and tail`, if no alternative needs another's response.

    With `each`, those that the scanner reports again become the operands of an `each`.
    """
    if any(attempts[index].verdict.awaits_callback for index in deciding):
        return None
    # Each group is one alternative: a deciding request, after those that prepare for it.
    groups = [attempts[start + 1 : end + 1] for start, end in zip([-1, *deciding], deciding, strict=False)]
    tail = attempts[deciding[-1] + 1 :]
    # The latest step that a later alternative, or the tail, reads outside itself.
    last_shared = max(max(_outside_reads(group), default=0) for group in (*groups[1:], tail))
    shared = [attempt for attempt in groups[0][:-1] if attempt.step.number <= last_shared]
    groups[0] = groups[0][len(shared) :]
    if groups[0][0].step.number <= last_shared:
        return None
    needs = [_conjuncts(_requirement(group[-1])) for group in groups]
    before = [*required, *(attempt.step for attempt in shared)]
    # What every alternative needs, and the steps before them can test.
    common = [part for part in needs[0] if before and part.last_step <= before[-1].number]
    common = [part for part in common if all(part in other for other in needs[1:])]
    # An alternative is sent without any test, so it must not lack a value that a chain would wait for.
    unmet = [
        guard
        for index, group in enumerate(groups[1:], 1)
        for guard in operands_of("and", group[0].sendable)
        if guard not in common and not all(guard in parts for parts in needs[:index])
    ]
    if unmet and not any(attempt.step.loop for attempt in attempts):
        return None
    options = [
        _chain(group, all_of(part for part in parts if part not in common), (), draft)
        for group, parts in zip(groups, needs, strict=True)
    ]
    choice = _choice([group[-1] for group in groups], options, each, draft)
    if any(guard not in common and guard.reads for guard in operands_of("and", groups[0][0].sendable)):
        draft.note(groups[0][0].step.request.span, *_SENT_WITHOUT_VALUE)
    for group in groups[1:] if unmet else []:
        draft.note(group[0].step.request.span, *_SENT_WITHOUT_VALUE)
    _place(all_of(common), before, before[-1:], draft)
    # The scanner too stops for want of a value, but for no other test.
    if not set(common).issubset(operands_of("and", groups[0][0].sendable)):
        draft.note(groups[0][0].step.request.span, _SKIPPED_ON_A_MISS)
    first, last = ([attempt.step for attempt in part] for part in (shared, tail))
    return branch("and", [*first, choice, *last])


def _choice(judged: list[JudgedStep], options: list[Condition], each: bool, draft: RuleDraft) -> Condition:
    """`each(a or b, c)`, if only `c` is reported after an earlier match. `judged` end the options."""
    runs = [[options[0]]]
    for attempt, option in zip(judged[1:], options[1:], strict=True):
        if each and attempt.reports_again and not attempt.is_hop:
            runs.append([option])
        else:
            runs[-1].append(option)
    if skipped := next((run[1] for run in runs if len(run) > 1), None):
        _note_skipped(steps_of(skipped)[0], draft)
    return branch("each", [branch("or", run) for run in runs])


def _outside_reads(attempts: Sequence[JudgedStep]) -> set[int]:
    """The other steps on which these depend."""
    reads: set[int] = set()
    for step, sendable, verdict, _, findings, *_ in attempts:
        said = [term for finding in findings for term in (finding.condition, *finding.values)]
        shown = [*step.evidence, *step.values, *said]
        for term in (sendable, verdict, *sent_values(step.request, step.loop), *shown):
            reads |= term.depends
    return reads - {attempt.step.number for attempt in attempts}


def _with_running_verdict(
    attempts: list[JudgedStep], deciding: list[int], required: Sequence[DraftStep], draft: RuleDraft
) -> Condition:
    """Every request is sent, and a bool capture carries an early success to the last step."""
    needs = {index: _conjuncts(_requirement(attempts[index])) for index in deciding}
    common = [part for part in needs[deciding[0]] if all(part in other for other in needs.values())]
    settled = set(common)
    succeeded = FALSE
    # For each deciding step, whether it or an earlier one has matched.
    successes = []
    for index in range(deciding[0], deciding[-1] + 1):
        step, sendable, *_ = attempts[index]
        guards = [guard for guard in operands_of("and", sendable) if guard not in settled]
        may_lack_value = index > deciding[0] and bool(guards)
        if may_lack_value and _needed_from_here_on(guards, needs, index):
            # The scanner stops here without these values, so only an earlier success lets the rule go on.
            attempts[index - 1].step.conditions.append(any_of([succeeded, all_of(guards)]))
            settled.update(guards)
        if may_lack_value:
            draft.note(step.request.span, *_SENT_WITHOUT_VALUE)
        if index not in deciding:
            continue
        succeeded = any_of([succeeded, all_of(part for part in needs[index] if part not in settled)])
        can_be_captured = succeeded is not TRUE and not succeeded.awaits_callback
        if index < deciding[-1] and can_be_captured:
            succeeded = terms.capture("", succeeded, step.number, step.request.span)
        successes.append(succeeded)
    for attempt in attempts[:-1]:
        if attempt.step.loop:
            message = "a later request depends on which of several alternatives was tried"
            raise unsupported_flow(attempt.step.request.span, message)
    if all_of([*common, succeeded]).awaits_callback:
        draft.note(attempts[-1].step.request.span, *_SENT_AFTER_CALLBACK)
    if attempts[deciding[0]].stops:
        message = "this request and those after it are sent even if an earlier one has matched"
        draft.note_risk(attempts[deciding[0] + 1].step.request.span, message, "on a server that drops one")
    if succeeded is not TRUE:
        draft.note_unanswered(attempts[-1].step.request.span)
    _show_payloads([attempts[index].step for index in deciding], successes, draft)
    _gather_findings(attempts, deciding, draft)
    if loop := attempts[-1].step.loop:
        _end_with_loop(attempts[-1].step, loop, draft)
    return _chain(attempts, all_of([*common, succeeded]), required, draft)


def _end_with_loop(step: DraftStep, loop: DraftLoop, draft: RuleDraft) -> None:
    """An early success would hold for every row, and for none of an empty list."""
    if loop.each:
        step.loop = loop._replace(each=False)
        draft.note_finding(
            loop.span, "the values are tried only until one matches", "in number, if several do"
        )
    if loop.walked:
        message = "an earlier response that matches counts only if this loop has a value to send"
        draft.note_risk(loop.span, message, "if none is found")


def _show_payloads(steps: list[DraftStep], successes: list[Term], draft: RuleDraft) -> None:
    """Shows the payloads that all rows share, and for the others those of the first row that has matched."""

    def shown(term: Term) -> object:
        return (term.value, term.args[0]) if isinstance(term, CaptureTerm) else term

    rows = [set(map(shown, step.evidence)) for step in steps]
    common = set.intersection(*rows)
    differing = [[term for term in step.evidence if shown(term) not in common] for step in steps]
    chosen = _of_first_success(differing, successes, steps[-1]) if any(differing) else []
    if chosen is None:
        message = "the payloads that differ by row are not shown: the rule cannot tell which has matched"
        draft.note_finding(steps[0].request.span, message, "wherever it is printed")
    steps[0].evidence = [term for term in steps[0].evidence if shown(term) in common]
    for step in steps[1:]:
        step.evidence = []
    steps[-1].evidence += chosen or []


def _of_first_success(rows: list[list[Term]], successes: list[Term], last: DraftStep) -> list[Term] | None:
    """For each payload, a capture such as `if_else(login_matched, "ann", "bob")`, if that can be had."""
    cells = [term for row in rows for term in row]
    are_fixed = all(isinstance(each, CaptureTerm) and not each.args[0].depends for each in cells)
    if not are_fixed or any(each.awaits_callback for each in successes[:-1]):
        return None
    names = {tuple(map(terms.name_of, row)) for row in rows}
    if len(names) > 1 or any(each.type is not STRING for each in cells):
        return None
    captures = []
    for column in zip(*rows, strict=True):
        values = [each.args[0] for each in column]
        # A success stays true, so of several steps with one value only the last need be asked.
        changes = [index for index in range(len(values) - 1) if values[index] != values[index + 1]]
        if len(changes) > _MOST_CHOICES:
            return None
        value, span = values[-1], column[0].span
        for index in reversed(changes):
            value = terms.call("if_else", span, successes[index], values[index], value)
        captures.append(terms.capture(terms.name_of(column[0]), value, last.number, span))
    return captures


def _gather_findings(attempts: list[JudgedStep], deciding: list[int], draft: RuleDraft) -> None:
    """Under a running verdict only the last step knows which responses matched, so it gives all findings."""
    judged = [attempts[index] for index in deciding]
    last = attempts[-1].step
    shown = [frozenset(attempt.step.values) for attempt in judged]
    has_findings = any(attempt.findings for attempt in judged)
    has_named_values = any(finding.values for attempt in judged for finding in attempt.findings)
    is_own = len(set(shown)) > 1
    if is_own and not has_named_values and all(map(_can_hide_values, judged)):
        for attempt in judged:
            attempt.step.values = [_if_matched(value, attempt) for value in attempt.step.values]
    elif is_own or has_named_values:
        message = "the evidence is taken from every response, and not only from one that matches"
        draft.note_finding(last.request.span, message, "if a response that does not match has some")
    gathered = []
    for attempt in judged if has_findings else ():
        attempt.step.findings = []
        nameless = DraftFinding("", TRUE, (), attempt.step.request.span)
        for finding in attempt.findings or (nameless,):
            condition = all_of([_requirement(attempt), finding.condition]) if finding.name else TRUE
            gathered.append(finding._replace(condition=condition))
    last.findings = merged(gathered)


def _can_hide_values(attempt: JudgedStep) -> bool:
    are_texts = all(isinstance(each, CaptureTerm) and each.type is STRING for each in attempt.step.values)
    return are_texts and not attempt.verdict.awaits_callback and not attempt.step.loop


def _if_matched(value: Term, attempt: JudgedStep) -> Term:
    """Evidence that is empty, and so is not shown, unless its own response matches."""
    number = attempt.step.number
    text = value.args[0] if value.last_step == number else value
    shown = terms.call("if_else", value.span, _requirement(attempt), text, terms.EMPTY)
    return terms.capture(terms.name_of(value), shown, number, value.span)


def _needed_from_here_on(guards: list[Term], needs: dict[int, dict[Term, None]], start: int) -> bool:
    return all(guard in parts for index, parts in needs.items() if index >= start for guard in guards)
