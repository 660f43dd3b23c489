"""Pairs the answers that were found with the requests that the rule will send."""

from collections.abc import Iterator
from functools import partial
from typing import assert_never

from policyql import ir
from policyql.evaluator import Answer, Message, Scan, TcpMessage
from policyql.evaluator.client import Client
from policyql.ir.rewrite import substitute
from policyql.ir.rule import runs_of
from policyql.testing.solver.drafts import ResponseDraft
from policyql.testing.solver.goals import Bindings, RuleFormula, row_bindings
from policyql.testing.solver.playbook import NOT_FOUND, Playbook, PlaybookLine
from policyql.testing.solver.stage import Staging

# Of the requests that are not the formula's own, so many get a line.
_MOST_OTHER_ROWS = 60


def playbook_of(stage: Staging, scan: Scan, in_sequence: bool, on_every_row: bool) -> Playbook:
    """Has a line even for a step that the rule would skip."""
    lines: list[PlaybookLine] = []
    answered: list[PlaybookLine] = []
    for position, request, is_own in requests_of(stage.formula):
        draft = stage.drafts[position] if is_own or on_every_row else None
        own_lines: list[PlaybookLine] = []
        Client(partial(_note, own_lines, draft), scan).fetch(request, stage.scope(position))
        lines += own_lines
        answered += own_lines if draft else ()
    if not in_sequence:
        by_request = {_unlimited(line.request): line for line in (*lines, *sorted(answered, key=_richness))}
        lines = list(by_request.values())
    has_more_rows = any(len(loop.rows) > _MOST_OTHER_ROWS for loop in stage.formula.rule.loops)
    return Playbook(lines, lines[-1].answer if on_every_row and has_more_rows and lines else NOT_FOUND)


def _note(lines: list[PlaybookLine], draft: ResponseDraft | None, message: Message) -> Answer | None:
    """Only a dialogue is answered, so that it goes on. A redirect is not to be followed."""
    answer = draft.answer() if draft else NOT_FOUND
    is_dialogue = isinstance(message, TcpMessage) and message.turn > 0
    if draft and isinstance(message, TcpMessage) and is_dialogue:
        is_last = message.turn == len(messages := draft.messages())
        answer = (answer if is_last else Answer())._replace(body=messages[message.turn - 1])
    lines.append(PlaybookLine(message, answer))
    return answer if is_dialogue else None


def _unlimited(request: Message) -> Message:
    return request._replace(timeout=None)._replace(wait=0)


def _richness(line: PlaybookLine) -> tuple[int, bool]:
    return richness(line.answer)


def richness(answer: Answer) -> tuple[int, bool]:
    return len(answer.body) + len(answer.headers) + answer.delay, answer.status not in (200, 404)


def requests_of(formula: RuleFormula) -> Iterator[tuple[int, ir.Request, bool]]:
    """In order: the position of a step, its request for one row, and whether that is the formula's row."""
    positions = {run.step.name: position for position, run in enumerate(runs_of(formula.rule.condition))}
    others = 0

    def rows(loop: ir.Loop | None, outer: Bindings, is_own: bool) -> Iterator[tuple[Bindings, bool]]:
        if loop is None:
            yield outer, is_own
            return
        for row in range(len(loop.rows)):
            is_own_row = is_own and row == formula.row_of(loop)
            if is_own_row or others < _MOST_OTHER_ROWS:
                yield row_bindings(loop, row, outer), is_own_row

    def visit(
        condition: ir.Condition, outer: Bindings, is_own: bool
    ) -> Iterator[tuple[int, ir.Request, bool]]:
        nonlocal others
        match condition:
            case ir.Branch():
                for operand in condition.operands:
                    yield from visit(operand, outer, is_own)
            case ir.Repeat():
                for bindings, is_own_row in rows(condition.loop, outer, is_own):
                    yield from visit(condition.body, bindings, is_own_row)
            case ir.Run(step):
                for bindings, is_own_row in rows(step.loop, outer, is_own):
                    others += 0 if is_own_row else 1
                    request = (
                        step.request.map(partial(substitute, values=bindings)) if bindings else step.request
                    )
                    yield positions[step.name], request, is_own_row
            case _:
                assert_never(condition)

    return visit(formula.rule.condition, {}, True)
