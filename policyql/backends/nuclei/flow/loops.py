"""`for`: a list of paths where that is enough, and otherwise a loop in the flow over one block.

For `http login for user in ["admin", "root"] { ... }`, where the body reads `user`, the flow is:

    function step_login() {
      return [
        "admin",
        "root",
      ].some((row, index) => {
        set("User", row);
        return http("login");
      });
    }

Under `not`, `every` stands in place of `some`.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.scope import DslBinding, DslScope, Recipe, unboxed, variable_name
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.requests import http
from policyql.functions import shapes
from policyql.ir.rewrite import substitute
from policyql.ir.walk import (
    clause_expressions,
    constant_text,
    request_expressions,
    subexpressions,
    variables_in,
)

_ROW = "ROW"
# A path is not written out for each row when both its bytes and the rows number more than this.
_MOST_LISTED = 64


class LoopTable(NamedTuple):
    # A JavaScript value for each row.
    rows: list[str]
    # Statements that set the variables from `row` and `index`.
    assignments: list[str]
    bindings: dict[str, DslBinding]


def lower_loop(loop: ir.Loop, taken: Container[str], outer: DslScope) -> LoopTable:
    """`outer` has the names that the rows can read; `taken` are the names of captures."""
    columns: list[list[str]] = []
    assignments: list[str] = []
    bindings = {}
    known = [all(isinstance(row[i], ir.Constant) for row in loop.rows) for i in range(len(loop.variables))]
    for variable, values, is_known in zip(loop.variables, zip(*loop.rows, strict=True), known, strict=True):
        shape = shapes.one_of([outer.shape(value) for value in values])
        if not is_known:
            bindings[variable.name] = DslBinding("", shape, _selected(values, outer))
            continue
        name = variable_name(variable.name)
        if variable.name in taken:
            name += "Item"
        cell = "row" if sum(known) == 1 else f"row[{len(columns)}]"
        constants = [value.value for value in values]
        texts = [value for value in constants if isinstance(value, bytes)]
        code = name
        if not shape.valid_utf8:
            constants, code = [text.hex() for text in texts], quoting.call("hex_decode", name)
        elif any(map(quoting.has_marker, texts)):
            cell, code = f"[{cell}]", unboxed(name)
        columns.append([script.literal(value) for value in constants])
        assignments.append(script.assign(name, cell))
        bindings[variable.name] = DslBinding(code, shape)
    if not all(known):
        assignments.append(script.assign(_ROW, "index"))
    rows = [f"[{', '.join(row)}]" if len(row) > 1 else row[0] for row in zip(*columns, strict=True)]
    return LoopTable(rows or ["null"] * len(loop.rows), assignments, bindings)


def _selected(values: Sequence[ir.Expression], outer: DslScope) -> Recipe:
    """Values known only at scan time are picked in the DSL, by the row's number."""

    def pick(start: int, end: int, scope: DslScope) -> str:
        if end - start == 1:
            return dsl.operand(values[start], scope)
        middle = (start + end) // 2
        return quoting.choice(f"{_ROW} < {middle}", pick(start, middle, scope), pick(middle, end, scope))

    def lower(scope: DslScope) -> str:
        # The step's own captures must not hide the earlier ones that a row reads.
        return scope.share(pick(0, len(values), scope._replace(bindings=outer.bindings)), values[0].type)

    return Recipe(lower)


def listed_paths(run: ir.Run) -> list[ir.Expression] | None:
    """The path of each attempt, if they differ in nothing else and nuclei can try them by itself."""
    request, loop = run.step.request, run.step.loop
    if not loop or run.negated or not isinstance(request, ir.HttpRequest):
        return None
    names = [variable.name for variable in loop.variables]
    elsewhere = variables_in(*request_expressions(request)[1:], *clause_expressions(run.step))
    if (
        request.wait
        or not http.fits_path_mode(request)
        or any(variable.name in names for variable in elsewhere)
    ):
        return None
    size = sum(len(constant_text(node) or b"12345678") for node in subexpressions(request.path))
    if size > _MOST_LISTED and len(loop.rows) > _MOST_LISTED:
        return None
    return paths_of(run.step, request)


def paths_of(step: ir.Step, request: ir.HttpRequest) -> list[ir.Expression]:
    """The path of each attempt."""
    if step.loop is None:
        return [request.path]
    names = [variable.name for variable in step.loop.variables]
    return [substitute(request.path, dict(zip(names, row, strict=True))) for row in step.loop.rows]
