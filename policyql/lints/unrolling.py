"""A rule's condition with its loops written out, as far as bounded work allows.

    steps s for p in ["/a", "/b"] { http one { … }  http two { … } }

becomes `Rows(Joined(one, two), Joined(one, two))`, with "/a" in the first pair and "/b" in the second. The
copies keep their steps' names, so a lint that speaks once for each step speaks once for all rows.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, assert_never

from policyql import ir
from policyql.ir.build import TooLargeError
from policyql.ir.rewrite import map_steps, rename_captures, repetitions
from policyql.lints.attempts import SampledAttempt, attempts_of
from policyql.lints.samples import World
from policyql.source import Span

# Work on a loop stays within this multiple of its size as written.
_COPIES = 48


class Tried(NamedTuple):
    """A step, with an attempt for each row of its own `for`."""

    run: ir.Run
    attempts: list[SampledAttempt]


class Joined(NamedTuple):
    operator: Literal["and", "or"]
    parts: list["Unrolled"]
    span: Span


class Rows(NamedTuple):
    """A group's body for each row. One must hold; under `not`, all."""

    needs_all: bool
    parts: list["Unrolled"]


class Walked(NamedTuple):
    """A step or group that runs for each item of a captured list. One sample `item` stands for them all."""

    item: ir.Variable
    items: ir.Expression
    body: "Unrolled"


Unrolled: TypeAlias = Tried | Joined | Rows | Walked


def unroll(condition: ir.Condition, samples: World) -> Unrolled:
    return _unroll(map_steps(condition, _with_distinct_captures), samples, _COPIES)


def attempts_in(part: Unrolled) -> Iterator[SampledAttempt]:
    """In the order in which they run."""
    if isinstance(part, Tried):
        yield from part.attempts
    else:
        for inner in [part.body] if isinstance(part, Walked) else part.parts:
            yield from attempts_in(inner)


def _unroll(condition: ir.Condition, samples: World, copies: int) -> Unrolled:
    match condition:
        case ir.Branch():
            parts = [_unroll(operand, samples, copies) for operand in condition.operands]
            return Joined(condition.operator, parts, condition.span)
        case ir.Run(ir.Step(loop=ir.Loop(walked=items) as loop) as step) if items:
            item, sampled = _over_one_item(loop)
            run = condition.replace(step=step.replace(loop=sampled))
            return Walked(item, items, _unroll(run, samples, copies))
        case ir.Run():
            return Tried(condition, list(attempts_of(condition, samples, copies)))
        case ir.Repeat(loop=ir.Loop(walked=items) as loop) if items:
            item, sampled = _over_one_item(loop)
            return Walked(item, items, _unroll(condition.replace(loop=sampled), samples, copies))
        case ir.Repeat():
            return Rows(condition.negated, list(_rows_of(condition, samples, copies)))
        case _:
            assert_never(condition)


def _rows_of(repeat: ir.Repeat, samples: World, copies: int) -> Iterator[Unrolled]:
    rows = repeat.loop.rows[:copies]
    for number, row in enumerate(rows):
        try:
            [body] = repetitions(repeat.replace(loop=repeat.loop.replace(rows=(row,))))
        except TooLargeError:
            continue
        # Inner loops are examined fully in the first row. The other rows share one allowance.
        yield _unroll(body, samples, copies // len(rows) if number else copies)


def _over_one_item(loop: ir.Loop) -> tuple[ir.Variable, ir.Loop]:
    """The item comes from a response, so it is taken for a capture, under a name that no other has."""
    [variable] = loop.variables
    item = variable.replace(name=f"{variable.name}@{loop.span.start}", kind="capture")
    return item, loop.replace(rows=((item,),))


def _with_distinct_captures(step: ir.Step) -> ir.Step:
    """Two findings may capture one name. Renaming lets the lints keep one table of captures."""
    if not step.findings:
        return step
    return step.replace(findings=tuple(map(_renamed, step.findings)))


def _renamed(finding: ir.Finding) -> ir.Finding:
    captured = [clause.name for clause in finding.clauses if isinstance(clause, ir.Capture)]
    names = {name: f"{name}@{finding.name}" for name in captured}
    clauses = (
        clause.replace(condition=rename_captures(clause.condition, names))
        if isinstance(clause, ir.Match)
        else clause.replace(name=names[clause.name], value=rename_captures(clause.value, names))
        for clause in finding.clauses
    )
    return finding.replace(clauses=tuple(clauses)) if names else finding
