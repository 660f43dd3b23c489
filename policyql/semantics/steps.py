"""Checks one step: its loop, its request and its clauses."""

from collections.abc import Mapping, Sequence

from policyql import ir, limits
from policyql.diagnostics import quoted
from policyql.diagnostics.render import count
from policyql.functions.steps import STEP_KINDS
from policyql.ir import Type
from policyql.ir.walk import clause_expressions, constant_size, subexpressions
from policyql.semantics.blocks import Block
from policyql.semantics.expressions import Typer
from policyql.semantics.mismatches import report_wrong_type
from policyql.semantics.requests import REQUEST_CHECKERS
from policyql.semantics.scope import IN_REQUEST, Binding, Scope, in_clause
from policyql.syntax import nodes

_BYTES_PER_NODE = 16
_CLAUSES = (nodes.Match, nodes.Capture)


def check_step(step: nodes.Step, scope: Scope) -> tuple[ir.Step | None, Mapping[str, Binding]]:
    """Returns the step and its captures. The scope is left as it was found."""
    scope.step = step.name.text
    defined_before = len(scope.bindings)
    sender = Typer(scope, IN_REQUEST)
    loop = step.loop and _check_loop(step.loop, sender)
    kind = STEP_KINDS[step.kind]
    own_items, check_request = REQUEST_CHECKERS[kind.name]
    block = Block(step.items, kind.phrase, (*own_items, *_CLAUSES), kind.fields, scope)
    request = check_request(step, block, sender, loop)
    reader = Typer(scope, in_clause(kind))
    clauses = [_check_clause(item, reader) for item in step.items if isinstance(item, _CLAUSES)]
    own = [scope.visible.pop(binding.name.text) for binding in scope.bindings[defined_before:]]
    scope.step = ""
    typed = request and ir.Step(step.name.text, request, tuple(filter(None, clauses)), loop, step.name.span)
    if typed and loop:
        parts = subexpressions(*typed.request.expressions(), *clause_expressions(typed))
        scope.spend(len(loop.rows) * (constant_size(*parts) + _BYTES_PER_NODE * len(parts)), loop.span)
    return typed, {binding.name.text: binding for binding in own if binding.kind == "capture"}


def _check_clause(clause: nodes.Match | nodes.Capture, typer: Typer) -> ir.Match | ir.Capture | None:
    if isinstance(clause, nodes.Match):
        condition = typer.expect(clause.condition, Type.BOOL, "what follows `match`")
        return condition and ir.Match(condition, clause.span)
    name, value = clause.name, typer.infer(clause.value)
    binding = typer.scope.define(
        name, "capture", value and ir.Variable(name.text, "capture", value.type, name.span)
    )
    binding.has_control = value is not None and typer.scope.has_control(value)
    return value and ir.Capture(name.text, value, clause.optional, clause.span)


def _check_loop(loop: nodes.Loop, typer: Typer) -> ir.Loop | None:
    errors_before = typer.report.error_count
    written = typer.items(loop.values, "`for`")
    if len(written) > limits.LOOP_VALUES:
        message = f"`for` has {len(written):,} values, and the limit is {limits.LOOP_VALUES:,}"
        typer.report.error("loop-too-large", loop.span, message, "split the list over several rules")
        written = ()
    rows = [row for item in written if (row := _check_row(item, loop.names, typer))]
    variables = []
    for position, name in enumerate(loop.names):
        column = [row[position] for row in rows]
        variable = ir.Variable(name.text, "loop", column[0].type, name.span) if column else None
        for value in column:
            if value.type is not column[0].type:
                message = f"{quoted(name.text)} is first `{column[0].type}`, but this value is `{value.type}`"
                report_wrong_type(value, column[0].type, message, typer.report)
        has_control = any(map(typer.scope.has_control, column))
        typer.scope.define(name, "loop", variable).has_control = has_control
        variables += [variable] if variable else []
    failed = typer.report.error_count > errors_before or len(rows) < len(written)
    return None if failed else ir.Loop(tuple(variables), tuple(rows), loop.span)


def _check_row(
    item: nodes.Expression, names: Sequence[nodes.Name], typer: Typer
) -> tuple[ir.Expression, ...]:
    cells = item.items if isinstance(item, nodes.ListOf) else (item,)
    if len(cells) != len(names):
        message = f"`for` names {count(len(names), 'variable')}, but this gives {count(len(cells), 'value')}"
        help = (
            'give each variable one value in every row, as in `for user, secret in [["a", "b"], ["c", "d"]]`'
        )
        typer.report.error("bad-loop", item.span, message, help)
        return ()
    values = tuple(filter(None, map(typer.infer, cells)))
    return values if len(values) == len(cells) else ()
