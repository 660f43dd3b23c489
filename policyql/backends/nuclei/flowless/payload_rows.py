"""The `payloads:` of a block with no flow: its meta evidence, and a `for` whose variables are all among that.

    http login for user in ["admin", "root"] {          body: "user={{user}}"
      POST "/login"  body: "user=" + user               stop-at-first-match: true
    }                                                   payloads: {user: [admin, root]}
    report meta(user)                                   threads: 1

nuclei prints every payload, so a loop with a variable that the rule does not show cannot take this form.
"""

from collections import ChainMap, Counter
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslPlace,
    DslScope,
    TemplateVariables,
    TooLongError,
    from_text,
)
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.requests import fields, payloads
from policyql.backends.nuclei.requests.fields import Piece
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.ir import build
from policyql.ir.rewrite import substitute
from policyql.ir.walk import clause_expressions, parts_of, variables_in

_READABLE = (ir.Type.STRING, ir.Type.INT)


class PayloadRows(NamedTuple):
    # Empty for a rule with no meta evidence.
    fields: Document
    # How the request reads the variables of the step's `for`, if the payloads stand for that.
    row: dict[str, DslBinding]


def payload_rows(prepared: PreparedRule, run: ir.Run) -> PayloadRows | None:
    """None if only a flow can show the meta evidence."""
    loop, lets = run.step.loop, {let.name: let.value for let in prepared.shown_lets}
    # The values of each key, and the key of each of the loop's variables.
    columns: dict[str, list[ir.Expression]] = {}
    keys: dict[str, str] = {}
    for key, variable, by_step in prepared.meta:
        if variable.kind != "capture":
            columns[key] = [lets[variable.name]]
        elif loop and run.step.name in by_step:
            position = [each.name for each in loop.variables].index(variable.name)
            columns[key], keys[variable.name] = [row[position] for row in loop.rows], key
    if not columns:
        return PayloadRows({}, {})
    if keys and loop and loop.walked:
        return None
    variables: dict[str, str] = {}
    scope = DslScope(DslPlace.REQUEST, ChainMap(), TemplateVariables(Counter(), variables, DslPlace.REQUEST))
    cells = dict.fromkeys(cell for column in columns.values() for cell in column)
    try:
        pieces = {cell: payloads.value_pieces(cell, scope) for cell in cells}
    except TooLongError:
        return None
    if variables:
        return None
    written = {cell: payloads.write(pieces[cell]) for cell in cells}
    texts = {key: [written[cell] for cell in column] for key, column in columns.items()}
    if not (loop and keys):
        return PayloadRows(payloads.table(texts), {})
    if not _can_stand_for(loop, run.step, keys, pieces):
        # The caller writes the values of a single row into the step.
        return PayloadRows(payloads.table(texts), {}) if len(loop.rows) == 1 else None
    threads = {"threads": loop.at_once} if loop.at_once and len(loop.rows) > 1 else {}
    row = {name: _binding(key, columns[key], scope) for name, key in keys.items()}
    return PayloadRows(payloads.table(texts, keeps_order=loop.at_once == 1) | threads, row)


def _can_stand_for(
    loop: ir.Loop, step: ir.Step, keys: dict[str, str], pieces: dict[ir.Expression, list[Piece]]
) -> bool:
    """Whether the step can read the loop's variables from the payloads."""
    if len(keys) < len(loop.variables) or any(each.type not in _READABLE for each in loop.variables):
        return False
    # A response header or cookie of a payload's name replaces it, so the operators cannot read one.
    if any(variable.name in keys for variable in variables_in(*clause_expressions(step))):
        return False
    return not any(_may_be_misread(pieces[cell]) for row in loop.rows for cell in row)


def _binding(key: str, column: list[ir.Expression], scope: DslScope) -> DslBinding:
    shape = shapes.one_of([scope.shape(cell) for cell in dict.fromkeys(column)])
    # The brackets let a key hold a hyphen, or be the name of a function.
    return DslBinding(from_text(f"[{key}]", column[0].type), shape)


def _may_be_misread(pieces: list[Piece]) -> bool:
    """Whether nuclei could find a placeholder in the text, when it puts that into the request."""
    if all(isinstance(piece, bytes) for piece in pieces):
        return any(isinstance(piece, bytes) and quoting.has_marker(piece) for piece in pieces)
    return not quoting.is_inert(fields.shape_of(pieces))


def with_exact_shapes(run: ir.Run, scope: DslScope) -> ir.Run:
    """Names each part of the path that is computed from the row, with the shape that its values have.

    nuclei parses a placeholder anew for every row, so an encoder that no row needs is worth leaving out.
    """
    loop, request = run.step.loop, run.step.request
    if not (loop and isinstance(request, ir.HttpRequest)):
        return run
    names = [variable.name for variable in loop.variables]
    parts = list(parts_of(request.path))
    for position, part in enumerate(parts):
        if isinstance(part, ir.Call) and variables_in(part):
            values = {substitute(part, dict(zip(names, row, strict=True))) for row in loop.rows}
            # No name of a rule holds a space.
            name, shape = f"part {position}", shapes.one_of([scope.shape(value) for value in values])
            scope.bindings[name] = DslBinding(dsl.operand(part, scope), shape)
            parts[position] = ir.Variable(name, "let", part.type, part.span)
    path = build.concat(parts, request.path.span)
    return run.replace(step=run.step.replace(request=request.replace(path=path)))
