"""What a server is to show, and the search for servers that show it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import EvaluationError, Outcome, Scan, evaluate
from policyql.ir import build
from policyql.ir.walk import clause_expressions, parts_of, subexpressions, variables_in
from policyql.testing.solver import lists
from policyql.testing.solver.goals import Demand, Pivot, RuleFormula, StepTerm
from policyql.testing.solver.placing import reads_response
from policyql.testing.solver.playbook import Playbook
from policyql.testing.solver.scripting import playbook_of
from policyql.testing.solver.search import Solver
from policyql.testing.solver.stage import Staging

_VARIANTS = 4
_MOST_ALSO_MISSED = 24


class Aim(NamedTuple):
    """That the rule `fires` or not, because of the `pivot` if there is one.

    If the pivot is in a finding, it is that finding which is given or not.
    """

    fires: bool = True
    pivot: Pivot | None = None
    # Further demands, and those that are dropped if they cannot be met.
    demands: tuple[Demand, ...] = ()
    wishes: tuple[Demand, ...] = ()
    # The optional captures to fill where that is possible, by name. None stands for all.
    filled: Collection[str] | None = None
    # How many items a captured list is to have at least, where that is possible.
    items: int = 1
    # Whether each row of a loop gets the answer, and not just the formula's own.
    on_every_row: bool = False
    # Of these, those that decide anyway are brought as close to the other outcome as the pivot is.
    also_missed: Sequence[Pivot] = ()


class Solved(NamedTuple):
    stage: Staging
    playbook: Playbook
    outcome: Outcome


def solutions(formula: RuleFormula, aim: Aim, scan: Scan, in_sequence: bool) -> Iterator[Solved]:
    """Servers that meet the aim on the evaluator, the most wanted first.

    Only if requests come `in_sequence` can two that are alike get different answers.
    """
    pivot = aim.pivot
    wanted = (
        [*pivot.context, (pivot.test, pivot.fires_when == aim.fires)]
        if pivot
        else [(formula.root, aim.fires)]
    )
    demands = [*aim.demands, *wanted]
    for asked in [[*demands, *pivot.alone], demands] if pivot and pivot.alone else [demands]:
        for variant in range(_VARIANTS):
            # A value may grow too large, or be handed down through hundreds of captures.
            with suppress(EvaluationError, RecursionError):
                stage = Staging(formula, scan, shares_answers=not in_sequence)
                if _steer(stage, aim, asked, variant) and (solved := _tried(stage, aim, scan, in_sequence)):
                    yield solved


def _steer(stage: Staging, aim: Aim, demands: Sequence[Demand], variant: int) -> bool:
    solver = Solver(stage, variant)
    grants_wishes = variant < _VARIANTS - 1
    if grants_wishes:
        solver.meet(aim.wishes)
    if not solver.meet(demands) and variant > 0:
        return False
    if aim.pivot:
        solver.force(aim.pivot.test, aim.pivot.fires_when == aim.fires)
        stage.forced.add(aim.pivot.test)
    if grants_wishes:
        for other in islice(filter(partial(_misses, stage), aim.also_missed), _MOST_ALSO_MISSED):
            if other.test not in stage.forced:
                solver.force(other.test, not other.fires_when)
                stage.forced.add(other.test)
        solver.meet(list(_fillings(stage, aim)))
        _lengthen_lists(stage, aim.items, variant)
        stage.spread_callbacks()
    if not solver.meet(demands):
        return False
    http = (at for at, step in enumerate(stage.formula.steps) if isinstance(step.request, ir.HttpRequest))
    _leave_out(stage, [at for at in http if stage.drafts[at] not in stage.edited], demands)
    return True


def _misses(stage: Staging, pivot: Pivot) -> bool:
    demands = ((pivot.test, not pivot.fires_when), *pivot.context)
    return all(stage.holds(goal) == truth for goal, truth in demands)


def _fillings(stage: Staging, aim: Aim) -> Iterator[Demand]:
    """That the captures of what matches have values, and that a captured path starts with a slash."""
    for name, is_filled, owner in stage.formula.optional_captures:
        is_near = aim.pivot is not None and aim.pivot.test.step == is_filled.step and not aim.pivot.finding
        if (aim.filled is None or name in aim.filled) and (is_near or stage.holds(owner)):
            yield is_filled, True
    for position, step in enumerate(stage.formula.steps):
        if isinstance(step.request, ir.HttpRequest) and reads_response(
            start := parts_of(step.request.path)[0]
        ):
            is_path = build.search("startswith", start, build.text(b"/", start.span), start.span)
            if stage.value(StepTerm(start, position)):
                yield StepTerm(is_path, position), True


def _lengthen_lists(stage: Staging, length: int, variant: int) -> None:
    for position, step in enumerate(stage.formula.steps if length > 1 else ()):
        for items in list_sources(step):
            if 0 < len(stage.value(term := StepTerm(items, position))) < length:
                lists.set_count(stage, term, length, variant)


def list_sources(step: ir.Step) -> list[ir.Expression]:
    """The calls by which a step reads a list straight from its answer."""
    calls = (each for each in subexpressions(*clause_expressions(step)) if isinstance(each, ir.Call))
    own_names = {
        each.name for finding in step.findings for each in finding.clauses if isinstance(each, ir.Capture)
    }
    return [
        call
        for call in dict.fromkeys(calls)
        if call.type is ir.Type.LIST and own_names.isdisjoint(each.name for each in variables_in(call))
    ]


def _leave_out(stage: Staging, positions: Sequence[int], demands: Sequence[Demand]) -> None:
    """These answers become a 404, as far as that spoils nothing. It is found out by halving."""
    for position in positions:
        stage.edit(position).status = 404
    if not positions or all(stage.holds(goal) == truth for goal, truth in demands):
        return
    for position in positions:
        stage.edit(position).status = 200
    if middle := len(positions) // 2:
        _leave_out(stage, positions[:middle], demands)
        _leave_out(stage, positions[middle:], demands)


def _tried(stage: Staging, aim: Aim, scan: Scan, in_sequence: bool) -> Solved | None:
    """The formula knows one row of each loop, and no redirect, so the evaluator has the last word."""
    rule = stage.formula.rule
    for on_every_row in (aim.on_every_row, not aim.on_every_row) if rule.loops else (False,):
        playbook = playbook_of(stage, scan, in_sequence, on_every_row)
        outcome = evaluate(rule, playbook.server(), scan)
        if is_met(aim, outcome):
            return Solved(stage, playbook, outcome)
    return None


def is_met(aim: Aim, outcome: Outcome) -> bool:
    if aim.pivot and aim.pivot.finding:
        return any(found.name == aim.pivot.finding.name for found in outcome.findings) == aim.fires
    return outcome.fired == aim.fires
