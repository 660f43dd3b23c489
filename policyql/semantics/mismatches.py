"""Says what to write when a value has the wrong type."""

import re

from policyql import ir
from policyql.diagnostics import Edit, Report
from policyql.ir import Type
from policyql.ir.walk import constant_number, constant_text

_CONVERSIONS = {
    (Type.STRING, Type.INT): "int",
    (Type.INT, Type.STRING): "string",
    (Type.STRING, Type.VERSION): "version",
}


def report_wrong_type(found: ir.Expression, wanted: Type, message: str, report: Report) -> None:
    report.error("type-mismatch", found.span, message, *_remedy(found, wanted, report))


def report_incomparable(left: ir.Expression, right: ir.Expression, report: Report) -> None:
    """Blames the side that is easier to change: a constant, or else the string."""
    blame_left = (
        isinstance(left, ir.Constant)
        if isinstance(left, ir.Constant) != isinstance(right, ir.Constant)
        else left.type is Type.STRING
    )
    found, other = (left, right) if blame_left else (right, left)
    if other.type is Type.STRING and (found.type, Type.STRING) != (Type.BOOL, Type.STRING):
        found, other = other, found
    message = f"cannot compare `{left.type}` with `{right.type}`"
    report_wrong_type(found, other.type, message, report)


def _remedy(found: ir.Expression, wanted: Type, report: Report) -> tuple[str, Edit | None]:
    written, text = report.sources.text(found.span), constant_text(found)
    shown = written if len(written) < 50 and "\n" not in written else "…"
    number = constant_number(found) if found.type is Type.INT else None
    literal = {Type.INT: rb"-?[0-9]{1,18}", Type.DURATION: rb"[0-9]{1,9}(ms|s|m)", Type.BOOL: rb"true|false"}
    if text and wanted in literal and re.fullmatch(literal[wanted], text):
        fix = Edit(found.span, text.decode(), safe=written[:1] == '"')
        return f"remove the quotes: `{fix.text}`", fix
    if wanted is Type.DURATION and number is not None:
        fix = Edit(found.span, f"{number}{'s' if number < 100 else 'ms'}", safe=False)
        return f"give it a unit: `{number}s` or `{number}ms`", fix
    if wanted is Type.DURATION:
        return "write a duration such as `5s`, or multiply an int by one: `n * 1s`", None
    if number is not None and wanted in (Type.STRING, Type.VERSION):
        spelling = f'"{number}"' if wanted is Type.STRING else f'version("{number}")'
        return f"write `{spelling}`", Edit(found.span, spelling, safe=written.isdigit())
    if wanted is Type.STRING and written in ("true", "false"):
        return f'a JSON field or a header is text: write `"{written}"`', Edit(
            found.span, f'"{written}"', False
        )
    if wanted is Type.BOOL and number is not None:
        return f"say what to test, as in `status == {number}`; for several, `status in […]`", None
    if function := _CONVERSIONS.get((found.type, wanted)):
        safe = wanted is Type.VERSION and text is not None
        return f"convert it: `{function}({shown})`", Edit(found.span, f"{function}({written})", safe)
    if wanted is Type.BOOL and text is not None:
        return f"say what to test, as in `body contains {shown}`; for several, `body contains any […]`", None
    if wanted is Type.BOOL:
        example = {Type.STRING: '!= ""', Type.INT: "== 200", Type.DURATION: ">= 5s"}
        return f"make it a test, as in `{shown} {example.get(found.type, '< version(…)')}`", None
    if found.type is Type.LIST:
        return f"test its items, as in `any({shown}) == …`, or count them: `count({shown})`", None
    if wanted is Type.LIST:
        return "`header_all`, `json_all` and `extract_all` give a list; `length` measures a string", None
    return f"use a value of type `{wanted}` here; nothing converts by itself", None
