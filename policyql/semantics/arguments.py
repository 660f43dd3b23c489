"""Checks the constant arguments of built-ins: patterns, header names, JSON paths and the like."""

import re
from collections.abc import Sequence

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.functions.http import is_token
from policyql.functions.numbers import Range
from policyql.functions.patterns import PatternError, admit_pattern
from policyql.functions.table import Builtin, Format, Parameter
from policyql.ir.walk import text_of, value_of

# A message and its help.
Fault = tuple[str, str] | None

# Empty, absolute, on a drive, cut short by a NUL, or through `..`.
_LEAVES_FOLDER = rb"\A\Z|\A[/\\]|\A[A-Za-z]:|\x00|(\A|[/\\])\.\.(\Z|[/\\])"
_PATTERN_REMEDIES = (
    (rb"\(\?<?[=!]", "RE2 has no look-around; test each part on its own, joined by `and` or `and not`"),
    (rb"\\[1-9]|\(\?P=", "RE2 has no back-references; capture the first part, then search for it"),
    (rb"\\u[0-9A-Fa-f{]", r"write a code point as `\x{4e2d}`"),
    (rb"\\Z", r"write `\z` for the end of the text"),
    (rb"\{[0-9,]*[0-9]{4}", "a count may be at most 1000; use `length` for more"),
    (rb"[*+?}]\+|\(\?>", "RE2 never backtracks, so it has no possessive or atomic forms; use the plain ones"),
)


def check_pattern(pattern: ir.Expression, report: Report) -> bool:
    text = text_of(pattern)
    try:
        admit_pattern(text)
    except PatternError as error:
        help = next(
            (remedy for sign, remedy in _PATTERN_REMEDIES if re.search(sign, text)),
            "put `\\` before a literal `(`, `[`, `*`, `+` or `?`; for plain text or raw bytes use `contains`",
        )
        reason, _, fragment = str(error).partition(": ")
        message = f"invalid RE2 pattern: {reason}{f' at {quoted(fragment)}' if fragment else ''}"
        report.error("bad-regex", pattern.span, message, help)
        return False
    return True


def check_header_name(name: ir.Expression, report: Report) -> bool:
    text = text_of(name)
    if is_token(text):
        return True
    help = 'write the name alone, with no colon or space, such as "Content-Type"'
    report.error("bad-header", name.span, f"{quoted(text)} is not a header name", help)
    return False


def check_arguments(builtin: Builtin, arguments: Sequence[ir.Expression], report: Report) -> bool:
    """The arguments already have the right number and types, and are constant where they must be."""
    for argument, parameter in zip(arguments, builtin.parameters or (), strict=False):
        if parameter.constant and not _check_constant(argument, parameter, report):
            return False
    if builtin.result is ir.Type.INT and callable(builtin.range):
        low, high = builtin.range(*map(value_of, arguments))
        if low > high:
            help = "`high` is excluded, so it must be greater than `low`"
            report.error("bad-argument", arguments[-1].span, "the range is empty", help)
            return False
    return True


def _check_constant(argument: ir.Expression, parameter: Parameter, report: Report) -> bool:
    if parameter.format is Format.PATTERN:
        return check_pattern(argument, report)
    if parameter.format is Format.HEADER_NAME:
        return check_header_name(argument, report)
    value = value_of(argument)
    fault = (
        _number_fault(value, parameter)
        if isinstance(value, int)
        else _text_fault(text_of(argument), parameter)
    )
    if fault:
        report.error("bad-argument", argument.span, *fault)
    return fault is None


def _number_fault(number: int, parameter: Parameter) -> Fault:
    if parameter.bounds is None or parameter.bounds.covers(Range(number, number)):
        return None
    return f"`{parameter.name}` is out of range", "choose a value from {} to {}".format(*parameter.bounds)


def _text_fault(text: bytes, parameter: Parameter) -> Fault:
    if parameter.choices and text.decode(errors="replace") not in parameter.choices:
        words = " or ".join(f'"{choice}"' for choice in parameter.choices)
        help = f"write {words}, or leave it out" if parameter.optional else f"write {words}"
        return f"{quoted(text)} is not a known {parameter.name}", help
    if parameter.format is Format.JSON_PATH:
        from policyql.functions.json_field import parse_path

        if parse_path(text) is None:
            help = 'start with a dot, as in ".user.roles[0]"; write an unusual key as `.["my key"]`'
            if b"[]" in text:
                help = "`json` gives one field; for every item of an array, use `json_all`"
            return f"{quoted(text)} is not a JSON path", help
    if parameter.format is Format.JSON_LIST_PATH:
        from policyql.functions.json_field import parse_segments

        if None not in (parse_segments(text) or ()):
            help = 'start with a dot, and write `[]` for every item of an array, as in ".users[].name"'
            return f"{quoted(text)} is not a JSON path to several fields", help
    if parameter.format is Format.ALPHABET and not re.fullmatch(rb"[ -~]+", text):
        return "an alphabet is one or more printable ASCII characters", 'write one such as "0123456789abcdef"'
    if parameter.format is Format.RELATIVE_PATH and re.search(_LEAVES_FOLDER, text):
        help = 'write a relative path with no `..`, as in "icon.ico"'
        return "a test's file lies beside or below the rule", help
    return None
