"""Decides which PoCs a rule becomes, and what each of them calls.

A PoC gives one finding or none, and its top-level expression learns only whether each call was true. So there
is one PoC for each way in which the rule can give a finding. For `a or b`, where `a` has the findings `x` and
`y`, and `b` has `z`:

    x:  a[x]            `a`, with the clauses of `x` added
    y:  a[y]
    z:  !a && b[z]      the rule reaches `b` only if `a` fails

A `for` is an `or` of its rows. A name with `#` in it is one that the planner made; no author can write it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple, TypeAlias, assert_never

from policyql import effort, ir
from policyql.analysis.findings import may_give_several
from policyql.ir.rewrite import attempts, map_step_and_rows, map_steps, rename_captures, repetitions
from policyql.ir.walk import calls_to, step_expressions, variables_in
from policyql.node import Node, node


@node
class AllOf(Node):
    """Runs its parts until one is false."""

    parts: tuple[Plan, ...]


@node
class AnyOf(Node):
    """Runs its parts until one is true."""

    parts: tuple[Plan, ...]


@node
class EachOf(Node):
    """The rows of a `for each`, or the operands of `each`. Runs all its parts, and is true if one is."""

    parts: tuple[Plan, ...]


@node
class Fails(Node):
    """True if its part is false, for whatever reason. `not step` differs: it needs an answer."""

    part: Plan


@node
class Regardless(Node):
    """Runs its part, and is true."""

    part: Plan


Plan: TypeAlias = ir.Run | AllOf | AnyOf | EachOf | Fails | Regardless


class Way(NamedTuple):
    """One PoC."""

    plan: Plan
    # None for the finding that has no name.
    finding: ir.Finding | None


def ways_of(rule: ir.Rule) -> Iterator[Way]:
    """Lazily, since a short rule can have very many."""
    planner = _Planner()
    whole = planner.expand(map_steps(rule.condition, planner.with_keys))
    if not may_give_several(rule):
        yield Way(whole, None)
        return
    for key, finding in {None: None, **planner.findings}.items():
        yield from (Way(plan, finding) for plan in planner.giving(key, whole))


def written_name(name: str) -> str:
    """The author's name for a capture."""
    return name.partition("#")[0]


def runs_in(plan: Plan) -> list[ir.Run]:
    match plan:
        case ir.Run():
            return [plan]
        case AllOf() | AnyOf() | EachOf():
            return [run for part in plan.parts for run in runs_in(part)]
        case Fails() | Regardless():
            return runs_in(plan.part)
        case _:
            assert_never(plan)


def all_of(parts: Sequence[Plan]) -> Plan:
    flat = [each for part in parts for each in (part.parts if isinstance(part, AllOf) else [part])]
    return flat[0] if len(flat) == 1 else AllOf(tuple(flat))


def _any_of(parts: Sequence[Plan]) -> Plan:
    return parts[0] if len(parts) == 1 else AnyOf(tuple(parts))


# Tells one `finding` block from all others, also of the same name. None is the finding that has no name.
_Key: TypeAlias = str | None


class _Planner:
    def __init__(self) -> None:
        self.findings: dict[_Key, ir.Finding] = {}
        self._numbers = count(1)

    def with_keys(self, step: ir.Step) -> ir.Step:
        """Each finding's name becomes its key, and its captures get names that nothing else has."""
        keyed = []
        for finding in step.findings:
            key = str(next(self._numbers))
            names = {each.name: f"{each.name}#f" for each in finding.clauses if isinstance(each, ir.Capture)}
            clauses = _renamed(step.replace(clauses=finding.clauses, findings=()), names).clauses
            reported = tuple(each.replace(name=names.get(each.name, each.name)) for each in finding.reported)
            self.findings[key] = finding.replace(reported=reported)
            keyed.append(finding.replace(name=key, clauses=clauses))
        return step.replace(findings=tuple(keyed)) if keyed else step

    def expand(self, condition: ir.Condition) -> Plan:
        """Writes out the rows of groups, and those of any step whose rows give different findings."""
        match condition:
            case ir.Run(step) if step.loop and (step.loop.each or step.findings):
                rows: tuple[Plan, ...] = tuple(condition.replace(step=each) for each in attempts(step))
                return EachOf(rows) if step.loop.each else _any_of(rows)
            case ir.Run():
                return condition
            case ir.Branch(each=True):
                return EachOf(tuple(map(self.expand, condition.operands)))
            case ir.Branch():
                parts = list(map(self.expand, condition.operands))
                return all_of(parts) if condition.operator == "and" else _any_of(parts)
            case ir.Repeat():
                rows = tuple(self._with_own_captures(self.expand(row)) for row in repetitions(condition))
                if condition.loop.each:
                    return EachOf(rows)
                return all_of(rows) if condition.negated else _any_of(rows)
            case _:
                assert_never(condition)

    def giving(self, key: _Key, plan: Plan) -> Iterator[Plan]:
        """Plans of which as many are true as `plan` gives findings of this key."""
        if not _may_give(key, plan):
            return
        match plan:
            case ir.Run(step):
                own = [clause for each in step.findings if each.name == key for clause in each.clauses]
                yield plan.replace(step=step.replace(clauses=(*step.clauses, *own), findings=()))
            case AllOf():
                yield from map(all_of, self._giving_in_turn(key, plan.parts))
            case AnyOf():
                yield from self._giving_at_first_success(key, plan.parts)
            case EachOf():
                yield from self._giving_in_any_row(key, plan.parts)
            case Fails() | Regardless():
                raise ValueError("an expanded condition holds neither")
            case _:
                assert_never(plan)

    def _giving_in_turn(self, key: _Key, parts: Sequence[Plan]) -> Iterator[list[Plan]]:
        """Each combination of the parts' own ways. A named finding is in just one of them."""
        for position, part in enumerate(parts):
            if _may_give(key, part) and not _is_ordinary(part):
                for way in self.giving(key, part):
                    for rest in self._giving_in_turn(key, parts[position + 1 :]):
                        yield [*parts[:position], way, *rest]
                return
        yield list(parts)

    def _giving_at_first_success(self, key: _Key, options: Sequence[Plan]) -> Iterator[Plan]:
        """Neighbours that give the finding whenever they hold share a PoC."""
        failed: list[Plan] = []
        position = 0
        while position < len(options):
            end = position
            while end < len(options) and _always_gives(key, options[end]):
                end += 1
            tried = options[position : max(end, position + 1)]
            if end > position:
                ways = iter([_any_of([way for option in tried for way in self.giving(key, option)])])
            else:
                ways = self.giving(key, options[position])
            for way in ways:
                yield all_of([Fails(_any_of(list(map(self._as_test, failed)))), way]) if failed else way
            failed += tried
            position += len(tried)

    def _giving_in_any_row(self, key: _Key, rows: Sequence[Plan]) -> Iterator[Plan]:
        """A row is sent the cookies of those before it, and sees their callbacks, so they are run again."""
        is_independent = not any(_depends_on_history(run.step) for row in rows for run in runs_in(row))
        before: list[Plan] = []
        for row in rows:
            yield from (all_of([*before, way]) for way in self.giving(key, row))
            if not is_independent:
                before.append(Regardless(self._for_effect(row)))

    def _for_effect(self, row: Plan) -> Plan:
        """Sends what the row sends."""
        if isinstance(row, ir.Run) and row.step.loop is None:
            return row.replace(step=row.step.replace(clauses=(), findings=()))
        return self._hiding_captures(row)

    def _as_test(self, plan: Plan) -> Plan:
        """For a part that has to fail. What a failed row of `for each` captured is forgotten."""
        match plan:
            case EachOf():
                return AnyOf(tuple(map(self._hiding_captures, plan.parts)))
            case AllOf() | AnyOf():
                return plan.replace(parts=tuple(map(self._as_test, plan.parts)))
        return plan

    def _hiding_captures(self, plan: Plan) -> Plan:
        captured = [capture.name for run in runs_in(plan) for capture in run.step.captures]
        return _map_plan(plan, partial(_renamed, names=self._new_names(captured)))

    def _with_own_captures(self, row: Plan) -> Plan:
        """A capture that passes between the steps of a row gets a name for that row alone.

        What a request derives from a capture is computed in every rule that sets it. With one name for all
        rows, the PoC would grow with the square of their number.
        """
        steps = [run.step for run in runs_in(row)]
        captured = {capture.name for step in steps for capture in step.captures}
        names = self._new_names(sorted(captured & names_read(steps)))

        def change(step: ir.Step) -> ir.Step:
            copies = [
                ir.Capture(c.name, ir.Variable(names[c.name], "capture", c.value.type, c.span), True, c.span)
                for c in step.captures
                if c.name in names
            ]
            renamed = _renamed(step, names)
            return renamed.replace(clauses=(*renamed.clauses, *copies))

        return _map_plan(row, change) if names else row

    def _new_names(self, names: Sequence[str]) -> dict[str, str]:
        return {name: f"{written_name(name)}#{next(self._numbers)}" for name in names}


def names_read(steps: Sequence[ir.Step]) -> set[str]:
    """The names that these steps read, apart from each step's own captures."""
    names: set[str] = set()
    for step in steps:
        own = {capture.name for capture in step.captures}
        names |= {variable.name for variable in variables_in(*step_expressions(step))} - own
    return names


def _may_give(key: _Key, plan: Plan) -> bool:
    effort.spend(32, operations=0)
    match plan:
        case ir.Run(step):
            return not step.findings if key is None else any(each.name == key for each in step.findings)
        case AllOf() if key is None:
            return all(_may_give(key, part) for part in plan.parts)
        case AllOf() | AnyOf() | EachOf():
            return any(_may_give(key, part) for part in plan.parts)
    return False


def _always_gives(key: _Key, plan: Plan) -> bool:
    """Whether the plan gives this finding, and just once, whenever it is true."""
    match plan:
        case ir.Run(step):
            return [each.name for each in step.findings] == ([] if key is None else [key])
        case AllOf() if key is not None:
            return any(_always_gives(key, part) for part in plan.parts)
        case AllOf() | AnyOf():
            return all(_always_gives(key, part) for part in plan.parts)
    return False


def _is_ordinary(plan: Plan) -> bool:
    """Whether it has no findings, `for each` or `each`."""
    return _always_gives(None, plan)


def _depends_on_history(step: ir.Step) -> bool:
    request = step.request
    sends_cookies = isinstance(request, ir.HttpRequest) and request.cookies and not request.verbatim
    return sends_cookies or bool(calls_to(("called_back",), *step_expressions(step)))


def _map_plan(plan: Plan, change: Callable[[ir.Step], ir.Step]) -> Plan:
    match plan:
        case ir.Run():
            return plan.replace(step=change(plan.step))
        case AllOf() | AnyOf() | EachOf():
            return plan.replace(parts=tuple(_map_plan(part, change) for part in plan.parts))
        case Fails() | Regardless():
            return plan.replace(part=_map_plan(plan.part, change))
        case _:
            assert_never(plan)


def _renamed(step: ir.Step, names: Mapping[str, str]) -> ir.Step:
    """With other names for captures, both where the step makes them and where it reads them."""
    step = map_step_and_rows(step, partial(rename_captures, names=names))
    clauses = (
        each.replace(name=names.get(each.name, each.name)) if isinstance(each, ir.Capture) else each
        for each in step.clauses
    )
    return step.replace(clauses=tuple(clauses))
