"""Keeps the decoys quick for rules with long loops. A decoy asks only whether the rule fires.

Most decoys give every request the same answer. Against those, a `for` over 1,000 paths needs only its first
row, unless a clause or a header reads the path. A walk over a captured list cannot be shortened in advance,
so it is stopped after a number of requests.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import count
from typing import assert_never

from policyql import effort, ir
from policyql.analysis.sizes import attempt_counts
from policyql.evaluator import Answer, Message, Server, TcpMessage
from policyql.ir.rule import runs_of
from policyql.ir.walk import clause_expressions, rule_expressions, variables_in

# Two walks of the greatest length, one inside the other, would send 2,550 requests to each decoy.
_WALKED_REQUESTS = 500
# A decoy redirects a request once at most.
_HOPS = 2


class WalkTooLong(Exception):
    """The rule has sent a decoy all the requests that it may, and has not fired."""


def for_the_verdict(rule: ir.Rule) -> ir.Rule:
    """The rule without what cannot change whether it fires: clean-ups, and the rows after a first finding."""
    condition = _map_loops(rule.condition, lambda loop, _: loop.replace(each=False))
    return rule.replace(condition=condition, cleanups=())


def with_distinct_rows(rule: ir.Rule) -> ir.Rule:
    """For a decoy that does not listen, rows of a `for` that differ only in path or body fare alike."""
    if not rule.loops:
        return rule
    captures_read = {each.name for each in variables_in(*rule_expressions(rule)) if each.kind == "capture"}

    def distinct(loop: ir.Loop, body: ir.Condition) -> ir.Loop:
        deciding = {each.name for each in variables_in(*_deciding_expressions(body, captures_read))}
        columns = [position for position, each in enumerate(loop.variables) if each.name in deciding]
        effort.spend(16 * len(loop.rows) * (1 + len(columns)))
        rows: dict[object, tuple[ir.Expression, ...]] = {}
        for row in loop.rows:
            rows.setdefault(tuple(row[position] for position in columns), row)
        return loop.replace(rows=tuple(rows.values()))

    return rule.replace(condition=_map_loops(rule.condition, distinct))


def with_walks_limited(server: Server, rule: ir.Rule) -> Server:
    """The same server, which raises `WalkTooLong` once the lists in its own pages have led too far."""
    if not any(loop.walked for loop in rule.loops):
        return server
    limit = _WALKED_REQUESTS + _HOPS * sum(attempts for _, attempts in attempt_counts(rule))
    requests = count(1)

    def serve(message: Message) -> Answer | None:
        goes_on_talking = isinstance(message, TcpMessage) and message.turn > 1
        if not goes_on_talking and next(requests) > limit:
            raise WalkTooLong(f"silent for {limit:,} requests; the rest of its lists was not walked")
        return server(message)

    return serve


def _map_loops(condition: ir.Condition, change: Callable[[ir.Loop, ir.Condition], ir.Loop]) -> ir.Condition:
    """`change` gets each loop, and what that loop repeats."""
    match condition:
        case ir.Run(step):
            if step.loop is None:
                return condition
            repeated = condition.replace(step=step.replace(loop=None))
            return condition.replace(step=step.replace(loop=change(step.loop, repeated)))
        case ir.Branch():
            return condition.replace(operands=tuple(_map_loops(each, change) for each in condition.operands))
        case ir.Repeat():
            loop = change(condition.loop, condition.body)
            return condition.replace(loop=loop, body=_map_loops(condition.body, change))
        case _:
            assert_never(condition)


def _deciding_expressions(body: ir.Condition, captures_read: Collection[str]) -> Sequence[ir.Expression]:
    """What can change the verdict when every request gets the same answer."""
    roots: list[ir.Expression] = []

    def note_rows(loop: ir.Loop, _: ir.Condition) -> ir.Loop:
        roots.extend(value for row in loop.rows for value in row)
        return loop

    _map_loops(body, note_rows)
    for run in runs_of(body):
        step = run.step
        if isinstance(step.request, ir.HttpRequest):
            # A header's value can keep a request from being sent.
            roots += [header.value for header in step.request.headers]
        clauses = tuple(each for each in step.clauses if not _is_only_reported(each, captures_read))
        roots += clause_expressions(step.replace(clauses=clauses))
    return roots


def _is_only_reported(clause: ir.Clause, captures_read: Collection[str]) -> bool:
    """True of the capture through which `report` shows a loop's variable."""
    if not isinstance(clause, ir.Capture) or clause.must_be_filled:
        return False
    is_loop_variable = isinstance(clause.value, ir.Variable) and clause.value.name == clause.name
    return is_loop_variable and clause.name not in captures_read
