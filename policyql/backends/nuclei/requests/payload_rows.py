"""A step's `for` as rows of `payloads:`, where the rule shows all of its variables under `meta`.

    http login for user in ["admin", "root"] {          body: "user={{user}}"
      POST "/login"  body: "user=" + user               stop-at-first-match: true
    }                                                   payloads: {user: [admin, root]}
    report meta(user)                                   threads: 1

nuclei prints every payload, so a loop with a variable that the rule does not show cannot take this form.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslScope,
    from_text,
)
from policyql.backends.nuclei.meta import MetaEntry
from policyql.backends.nuclei.requests import fields, payloads
from policyql.backends.nuclei.requests.fields import Piece
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.ir import build
from policyql.ir.rewrite import substitute
from policyql.ir.walk import clause_expressions, parts_of, variables_in

_READABLE = (ir.Type.STRING, ir.Type.INT)


class PayloadRows(NamedTuple):
    # Empty for a block with no meta evidence.
    fields: Document
    # How the request reads the variables of the step's `for`, if the payloads stand for that.
    row: dict[str, DslBinding]


def loop_columns(step: ir.Step, meta: Sequence[MetaEntry]) -> dict[str, list[ir.Expression]]:
    """By key, the values of each variable of the step's own `for` that the step shows."""
    loop, keys = step.loop, _keys(step, meta)
    if loop is None or not keys:
        return {}
    columns = zip(loop.variables, zip(*loop.rows, strict=True), strict=True)
    return {keys[variable.name]: list(cells) for variable, cells in columns if variable.name in keys}


def _keys(step: ir.Step, meta: Sequence[MetaEntry]) -> dict[str, str]:
    return {variable.name: key for key, variable, by_step in meta if step.name in by_step}


def payload_rows(
    step: ir.Step, meta: Sequence[MetaEntry], fixed: Mapping[str, list[str]], scope: DslScope
) -> PayloadRows | None:
    """None if payloads cannot stand for the step's loop. `fixed` has the other keys, with one text each."""
    loop, keys, columns = step.loop, _keys(step, meta), loop_columns(step, meta)
    if not (loop and columns and _can_stand_for(loop, step, keys)):
        return None
    cells = dict.fromkeys(cell for column in columns.values() for cell in column)
    pieces = {cell: payloads.value_pieces(cell, scope) for cell in cells}
    if any(map(_may_be_misread, pieces.values())):
        return None
    written = {cell: payloads.write(pieces[cell]) for cell in cells}
    texts = {key: [written[cell] for cell in column] for key, column in columns.items()}
    others = {key: text for key, text in fixed.items() if key not in texts}
    threads = {"threads": loop.at_once} if loop.at_once and len(loop.rows) > 1 else {}
    row = {each.name: _binding(keys[each.name], columns[keys[each.name]], scope) for each in loop.variables}
    return PayloadRows(payloads.table(texts | others, keeps_order=loop.at_once == 1) | threads, row)


def stopping(loop: ir.Loop | None, fields: Document) -> Document:
    """The fields of a request that nuclei repeats by itself, stopping at a match just if the loop does."""
    others = {name: value for name, value in fields.items() if name != "stop-at-first-match"}
    stops = loop and len(loop.rows) > 1 and not loop.each
    return others | ({"stop-at-first-match": True} if stops else {})


def _can_stand_for(loop: ir.Loop, step: ir.Step, keys: dict[str, str]) -> bool:
    """Whether the step can read the loop's variables from the payloads."""
    if loop.walked or step.request.wait or not isinstance(step.request, ir.HttpRequest):
        return False
    if not all(each.name in keys and each.type in _READABLE for each in loop.variables):
        return False
    # A response header or cookie of a payload's name replaces it, so the operators cannot read one.
    names = {each.name for each in loop.variables}
    return not any(variable.name in names for variable in variables_in(*clause_expressions(step)))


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
        if isinstance(part, ir.Call) and any(each.name in names for each in variables_in(part)):
            values = {substitute(part, dict(zip(names, row, strict=True))) for row in loop.rows}
            # No name of a rule holds a space.
            name, shape = f"part {position}", shapes.one_of([scope.shape(value) for value in values])
            scope.bindings[name] = DslBinding(dsl.operand(part, scope), shape)
            parts[position] = ir.Variable(name, "let", part.type, part.span)
    path = build.concat(parts, request.path.span)
    return run.replace(step=run.step.replace(request=request.replace(path=path)))
