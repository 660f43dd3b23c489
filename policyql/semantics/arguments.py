"""Checks the constant arguments of built-ins: patterns, header names, JSON paths and the like."""

import re
from collections.abc import Sequence

from policyql import ir, limits
from policyql.diagnostics import Report, quoted
from policyql.functions.patterns import PatternError, admit_pattern
from policyql.ir.walk import constant_number, constant_text

_PATTERN_REMEDIES = (
    (rb"\(\?<?[=!]", "RE2 has no look-around; test each part on its own, joined by `and` or `and not`"),
    (rb"\\[1-9]|\(\?P=", "RE2 has no back-references; capture the first part, then search for it"),
    (rb"\\u[0-9A-Fa-f{]", r"write a code point as `\x{4e2d}`"),
    (rb"\\Z", r"write `\z` for the end of the text"),
    (rb"\{[0-9,]*[0-9]{4}", "a count may be at most 1000; use `length` for more"),
    (rb"[*+?}]\+|\(\?>", "RE2 never backtracks, so it has no possessive or atomic forms; use the plain ones"),
)


def check_pattern(pattern: ir.Expression, report: Report) -> bool:
    text = constant_text(pattern)
    if text is None:
        help = "write the pattern between backticks; to look for a computed value, use `contains`"
        report.error("not-constant", pattern.span, "a pattern must be a constant", help)
        return False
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
    text = constant_text(name) or b""
    if re.fullmatch(rb"[A-Za-z0-9!#$%&'*+.^_`|~-]+", text):
        return True
    help = 'write the name alone, with no colon or space, such as "Content-Type"'
    report.error("bad-header", name.span, f"{quoted(text)} is not a header name", help)
    return False


def check_arguments(function: str, arguments: Sequence[ir.Expression], report: Report) -> bool:
    """The arguments have the right number and types, and are constant where they must be."""
    if function == "extract":
        return check_pattern(arguments[1], report)
    if function in ("header", "header_values", "has_header", "request_header"):
        return check_header_name(arguments[0], report)
    fault = _fault(
        function, [constant_text(a) or b"" for a in arguments], [constant_number(a) or 0 for a in arguments]
    )
    if fault:
        position, message, help = fault
        report.error("bad-argument", arguments[position].span, message, help)
    return fault is None


def _fault(function: str, texts: list[bytes], numbers: list[int]) -> tuple[int, str, str] | None:
    match function:
        case "json":
            from policyql.functions.json_field import parse_path

            if parse_path(texts[0]) is None:
                help = 'start with a dot, as in ".user.roles[0]"; write an unusual key as `.["my key"]`'
                return 0, f"{quoted(texts[0])} is not a JSON path", help
        case "random_int" if numbers[0] >= numbers[1]:
            return 1, "the range is empty", "`high` is excluded, so it must be greater than `low`"
        case "random_string" if not 0 < numbers[0] <= limits.RANDOM_STRING_LENGTH:
            return 0, "this length is out of range", f"choose one from 1 to {limits.RANDOM_STRING_LENGTH}"
        case "random_string" if len(texts) > 1 and not re.fullmatch(rb"[ -~]+", texts[1]):
            return (
                1,
                "an alphabet is one or more printable ASCII characters",
                'write one such as "0123456789abcdef"',
            )
        case "called_back" if texts and texts[0] not in (b"dns", b"http"):
            return (
                0,
                f"{quoted(texts[0])} is not a callback protocol",
                'write "dns" or "http", or nothing for either',
            )
        case "file" if re.search(rb"\A\Z|\A[/\\]|\A[A-Za-z]:|\x00|(\A|[/\\])\.\.(\Z|[/\\])", texts[0]):
            return (
                0,
                "a test's file lies beside or below the rule",
                'write a relative path with no `..`, as in "icon.ico"',
            )
    return None
