"""Checks a `for`, and defines its variables.

Every loop becomes a table of rows. `for user in ["a", "b"], pin in [1, 2]` has four: ("a", 1), ("a", 2),
("b", 1) and ("b", 2). A loop over a captured list has one row, which holds an `ir.Item` of that list.
"""

from collections.abc import Sequence
from itertools import chain, product, takewhile
from math import prod

from policyql import effort, ir, limits
from policyql.diagnostics import Report, quoted
from policyql.diagnostics.render import count
from policyql.ir import Type
from policyql.semantics.blocks import Block
from policyql.semantics.mismatches import report_wrong_type
from policyql.semantics.typer import Typer
from policyql.semantics.values import Typed, WrittenList
from policyql.source import Span
from policyql.syntax import nodes

Row = tuple[ir.Expression, ...]


def check_loop(loop: nodes.Loop, typer: Typer) -> ir.Loop | None:
    """Several ranges give every combination, and the last one changes fastest."""
    errors_before = typer.report.error_count
    ranges = [(part.names, _rows(part, bool(loop.further), typer)) for part in (loop, *loop.further)]
    variables = [
        _define(name, [row[position] for row in rows], typer)
        for names, rows in ranges
        for position, name in enumerate(names)
    ]
    total = prod(len(rows) for _, rows in ranges)
    if total > limits.LOOP_VALUES:
        report_too_many_rows(total, loop.span, typer.report)
    if total == 0 or typer.report.error_count > errors_before:
        return None
    effort.spend(total * 32 * len(variables))
    combined = tuple([tuple(chain(*rows)) for rows in product(*(rows for _, rows in ranges))])
    return ir.Loop(tuple(filter(None, variables)), combined, loop.span, loop.each)


def check_parallel(step: nodes.Step, block: Block) -> int | None:
    """The value of `ir.Loop.at_once`, for a step that has the field `parallel:`."""
    field = block.fields["parallel"]
    if step.loop is None:
        help = "remove it; only the rows of a step's own `for` can be sent at once"
        block.report.error("bad-parallel", field.span, "`parallel:` needs a step with a `for`", help)
        return 1
    value = block.settings.infer(field.value)
    help = "write `true`, `false`, or how many rows may be sent at once"
    if value and value.type not in (Type.BOOL, Type.INT):
        block.report.error("bad-value", value.span, f"`parallel:` cannot be `{value.type}`", help)
    elif value and not isinstance(value, ir.Constant):
        block.settings.report_not_constant(value, "`parallel:`", help)
    elif value and value.type is Type.BOOL:
        return None if value.value else 1
    elif value:
        return block.within("parallel", value, 1, limits.LOOP_VALUES) or 1
    return 1


def report_too_many_rows(total: int, span: Span, report: Report) -> None:
    # A product of many lists can have more digits than Python will print.
    size = f"{total:,}" if total <= 10**12 else "over a trillion"
    message = f"`for` has {size} values, and the limit is {limits.LOOP_VALUES:,}"
    report.error("loop-too-large", span, message, "split the list over several rules")


def _rows(part: nodes.Loop, is_combined: bool, typer: Typer) -> list[Row]:
    """Nothing after an error."""
    listed = typer.value_or_list(part.values)
    if listed and not isinstance(listed, WrittenList) and listed.type is Type.LIST:
        if is_combined or len(part.names) > 1:
            message = "a `for` over a captured list has one variable, and no other list"
            help = "to combine it with another list, put the step in `steps name for … { }`"
            typer.report.error("bad-loop", part.span, message, help)
            return []
        return [(ir.Item(listed, listed.span),)]
    items = typer.items_of(listed, "`for`")
    # A named list may have thousands of rows, all with one fault.
    if not isinstance(part.values, nodes.ListOf):
        rows = list(takewhile(bool, (_row(item, part.names, typer) for item in items)))
    else:
        rows = [_row(item, part.names, typer) for item in items]
    return rows if len(rows) == len(items) and all(rows) else []


def _row(item: Typed, names: Sequence[nodes.Name], typer: Typer) -> Row:
    cells = item.items if isinstance(item, WrittenList) else (item,)
    if len(cells) != len(names):
        message = f"`for` names {count(len(names), 'variable')}, but this gives {count(len(cells), 'value')}"
        help = (
            'give each variable one value in every row, as in `for user, secret in [["a", "b"], ["c", "d"]]`'
        )
        typer.report.error("bad-loop", item.span, message, help)
        return ()
    values = tuple(filter(None, map(typer.single, cells)))
    return values if len(values) == len(cells) else ()


def _define(name: nodes.Name, column: list[ir.Expression], typer: Typer) -> ir.Variable | None:
    for value in column:
        if value.type is Type.LIST:
            help = "to walk it, write its name with no brackets: `for name in names`"
            typer.report.error(
                "bad-loop", value.span, "a list cannot be the value of a loop's variable", help
            )
        elif value.type is not column[0].type:
            message = f"{quoted(name.text)} is first `{column[0].type}`, but this value is `{value.type}`"
            report_wrong_type(value, column[0].type, message, typer.report)
    variable = typer.scope.define_variable(name, "loop", *column).value
    return variable if isinstance(variable, ir.Variable) else None
