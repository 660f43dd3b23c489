"""`for` as a loop in the flow over one block. Where only the path varies, `http.listed_paths` needs none.

For `http login for user in ["admin", "root"] { ... }`, where the body reads `user`, the flow is:

    function step_login() {
      return [
        "admin",
        "root",
      ].some((row) => {
        set("User", row);
        return http("login");
      });
    }

Under `not`, `every` stands in place of `some`, and for `for each`, `map`. A group's loop is the same, around
its condition. A walk takes its rows from the captured list, where each item is in hex.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslPlace,
    DslScope,
    Recipe,
    unboxed,
    variable_name,
)
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.functions import shapes
from policyql.ir.walk import constant_text, parts_of, value_of

# A path that nuclei spells in a finding's URL as it was written.
_PLAIN_PATH = rb"(?:/[A-Za-z0-9._~-]+)+/?"


class LoopTable(NamedTuple):
    loop: ir.Loop
    # A JavaScript value for each row. A walk has none: its `opening` defines `rows`.
    rows: list[str]
    # Statements that set the variables from `row` and `index`.
    assignments: list[str]
    bindings: dict[str, DslBinding]
    opening: Sequence[str] = ()

    @property
    def last_index(self) -> str:
        return "rows.length - 1" if self.loop.walked else str(len(self.rows) - 1)

    def around(self, body: list[str], negated: bool) -> list[str]:
        """The statements of a function that runs `body` for the rows, and returns the loop's verdict."""
        method = "map" if self.loop.each else "every" if negated else "some"
        statements = self.assignments + body
        parameters = "row, index" if any(re.search(r"\bindex\b", line) for line in statements) else "row"
        start = f".{method}(({parameters}) => {{"
        if self.loop.walked:
            head = [*self.opening, f"return {'rows.length > 0 && ' if negated else ''}rows{start}"]
        else:
            head = ["return [", *script.indented([row + "," for row in self.rows]), f"]{start}"]
        end = "}).includes(true);" if self.loop.each else "});"
        return [*head, *script.indented(statements), end]


def lower_loop(loop: ir.Loop, draft: TemplateDraft, place: DslPlace, row_variable: str = "ROW") -> LoopTable:
    """Gives the rows for the flow to run through, and how a block reads each variable.

    A column of constants goes into the rows. Any other stays in the DSL, which picks from it by the row's
    number in `row_variable`.
    """
    if loop.walked:
        return _walk(loop, loop.walked, draft)
    outer = draft.scope(place)
    names = [variable.name for variable in loop.variables]
    columns = dict(zip(names, zip(*loop.rows, strict=True), strict=True))
    constant_names = [name for name in names if all(isinstance(cell, ir.Constant) for cell in columns[name])]
    listed: list[list[str]] = []
    assignments: list[str] = []
    bindings = {}
    for name, values in columns.items():
        shape = shapes.one_of([outer.shape(value) for value in values])
        if name not in constant_names:
            bindings[name] = DslBinding("", shape, _selected(values, outer, row_variable))
            continue
        variable = _loop_variable(name, draft)
        cell = "row" if len(constant_names) == 1 else f"row[{len(listed)}]"
        column = _constant_column(values, shape, variable, cell)
        listed.append(column.literals)
        assignments.append(column.assignment)
        bindings[name] = DslBinding(column.code, shape)
    if len(constant_names) < len(names):
        assignments.append(script.assign(row_variable, "index" if constant_names else "row"))
    rows = [f"[{', '.join(row)}]" if len(row) > 1 else row[0] for row in zip(*listed, strict=True)]
    numbers = [str(number) for number in range(len(loop.rows))]
    return LoopTable(loop, rows or numbers, assignments, bindings)


def _loop_variable(name: str, draft: TemplateDraft) -> str:
    return variable_name(name) + ("Item" if name in draft.usage.captured else "")


def _walk(loop: ir.Loop, items: ir.Expression, draft: TemplateDraft) -> LoopTable:
    scope = draft.request_scope(DslPlace.REQUEST)
    if isinstance(items, ir.Variable) and items.kind == "capture":
        opening, listed = [], script.kept(variable_name(items.name))
    else:
        # Only the DSL can compute the list. The comma keeps an empty one from being no value at all.
        computed = scope.extractors.fresh("LIST")
        scope.extractors.compute(computed, f'{dsl.operand(items, scope)} + ","')
        opening, listed = [draft.refresh()], script.stored(computed)
    opening.append(f"const rows = {draft.flow.helper('items', listed)};")
    name = loop.variables[0].name
    variable = _loop_variable(name, draft)
    binding = DslBinding(quoting.call("hex_decode", variable), scope.shape(loop.rows[0][0]))
    return LoopTable(loop, [], [script.assign(variable, "row")], {name: binding}, opening)


def row_from_url(step: ir.Step) -> dict[str, DslBinding]:
    """Reads the loop's one variable out of the URL that was asked for, if that is sure to tell the row.

    Then a reported variable needs no loop in the flow. The step must follow no redirects.
    """
    if not (isinstance(step.request, ir.HttpRequest) and step.loop and len(step.loop.variables) == 1):
        return {}
    name, parts = step.loop.variables[0].name, parts_of(step.request.path)
    values = [text for [cell] in step.loop.rows if (text := constant_text(cell))]
    inserted = [part for part in parts if constant_text(part) is None]
    is_inserted_once = [isinstance(part, ir.Variable) and part.name for part in inserted] == [name]
    if len(values) < len(step.loop.rows) or not is_inserted_once:
        return {}

    def path_with(value: bytes) -> bytes:
        return b"".join(value if (text := constant_text(part)) is None else text for part in parts)

    # The target's base path comes first, so a path that ends another could be taken for it.
    backwards = sorted({path_with(value)[::-1] for value in values})
    is_ambiguous = any(longer.startswith(shorter) for shorter, longer in pairwise(backwards))
    if is_ambiguous or not all(re.fullmatch(_PLAIN_PATH, path[::-1]) for path in backwards):
        return {}
    path = path_with(b"(" + b"|".join(values) + b")").decode().replace(".", r"\.")
    code = quoting.substitution("matched", rf"^[^?]*{path}(?:\?.*)?$", "$1")
    return {name: DslBinding(code, shapes.one_of([shapes.of_constant(value) for value in values]))}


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


def _selected(values: Sequence[ir.Expression], outer: DslScope, row_variable: str) -> Recipe:
    """Values known only at scan time are picked in the DSL, by the row's number."""

    def pick(start: int, end: int, scope: DslScope) -> str:
        if end - start == 1:
            return dsl.operand(values[start], scope)
        middle = (start + end) // 2
        is_early = f"{row_variable} < {middle}"
        return quoting.choice(is_early, pick(start, middle, scope), pick(middle, end, scope))

    def lower(scope: DslScope) -> str:
        # The step's own captures must not hide the earlier ones that a row reads.
        return scope.share(pick(0, len(values), scope._replace(bindings=outer.bindings)), values[0].type)

    return Recipe(lower)
