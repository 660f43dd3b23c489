"""`for` as a loop in the flow over one block. Where only the path varies, `http.listed_paths` needs none.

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
from policyql.functions import shapes
from policyql.ir.walk import (
    value_of,
)

_ROW = "ROW"


class LoopTable(NamedTuple):
    # A JavaScript value for each row.
    rows: list[str]
    # Statements that set the variables from `row` and `index`.
    assignments: list[str]
    bindings: dict[str, DslBinding]


def lower_loop(loop: ir.Loop, taken: Container[str], outer: DslScope) -> LoopTable:
    """Gives the rows for the flow to run through, and how a block reads each variable.

    A column of constants goes into the rows. Any other stays in the DSL, which picks from it by `_ROW`.
    `outer` has the names that the rows can read; `taken` are the names of captures.
    """
    names = [variable.name for variable in loop.variables]
    columns = dict(zip(names, zip(*loop.rows, strict=True), strict=True))
    constant_names = [name for name in names if all(isinstance(cell, ir.Constant) for cell in columns[name])]
    listed: list[list[str]] = []
    assignments: list[str] = []
    bindings = {}
    for name, values in columns.items():
        shape = shapes.one_of([outer.shape(value) for value in values])
        if name not in constant_names:
            bindings[name] = DslBinding("", shape, _selected(values, outer))
            continue
        variable = variable_name(name) + ("Item" if name in taken else "")
        cell = "row" if len(constant_names) == 1 else f"row[{len(listed)}]"
        column = _constant_column(values, shape, variable, cell)
        listed.append(column.literals)
        assignments.append(column.assignment)
        bindings[name] = DslBinding(column.code, shape)
    if len(constant_names) < len(names):
        assignments.append(script.assign(_ROW, "index"))
    rows = [f"[{', '.join(row)}]" if len(row) > 1 else row[0] for row in zip(*listed, strict=True)]
    return LoopTable(rows or ["null"] * len(loop.rows), assignments, bindings)


class _ConstantColumn(NamedTuple):
    # A JavaScript value for each row.
    literals: list[str]
    # The statement that hands the current one to the block.
    assignment: str
    # The DSL that reads it there.
    code: str


def _constant_column(
    values: Sequence[ir.Expression], shape: shapes.Shape, variable: str, cell: str
) -> _ConstantColumn:
    """Carries constants unchanged from `cell` in the flow to `variable` in the DSL."""
    constants = [value_of(value) for value in values]
    texts = [constant for constant in constants if isinstance(constant, bytes)]
    if not shape.valid_utf8:
        # A JavaScript string cannot hold such bytes.
        literals = [script.literal(text.hex()) for text in texts]
        return _ConstantColumn(literals, script.assign(variable, cell), quoting.call("hex_decode", variable))
    literals = [script.literal(constant) for constant in constants]
    if any(map(quoting.has_marker, texts)):
        # Inside a list, nuclei does not take the text for a placeholder.
        return _ConstantColumn(literals, script.assign(variable, f"[{cell}]"), unboxed(variable))
    return _ConstantColumn(literals, script.assign(variable, cell), variable)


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
