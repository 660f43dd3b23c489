"""Reports patterns that Go's regex library, which nuclei uses, reads otherwise than RE2 does."""

import re
from collections.abc import Iterator

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.ir.walk import constant_text, subexpressions

# Quoted text and other escapes come first, so that nothing inside them is taken for a class or a group.
_TOKEN = (
    r"(?s)\\Q.*?(?:\\E|\Z)|\\[pP](?:\{\^?(?P<long>\w+)\}|(?P<short>\w))|\\.|\(\?P?<(?P<group>[^>()\[\]\\]+)>"
)
# The classes that gained characters in Unicode 15.1, which RE2 knows and Go 1.26 does not.
_GROWN = ("L", "Lo", "S", "So", "Han", "Common")


def report_patterns(expressions: list[ir.Expression], report: Report) -> None:
    for pattern in _patterns(expressions):
        tokens = list(re.finditer(_TOKEN, (constant_text(pattern) or b"").decode(errors="replace")))
        for name in (token["group"] for token in tokens if token["group"] and not token["group"].isascii()):
            message = f"nuclei cannot load a pattern with a group named {quoted(name)}"
            help = "remove the name, or write it in ASCII"
            report.error("nuclei-group-name", pattern.span, message, help)
        classes = {token["long"] or token["short"] for token in tokens}
        if "C" in classes:
            message = r"on nuclei, `\pC` also matches code points that Unicode has not assigned"
            help = r"name the kinds that you mean, as in `[\p{Cc}\p{Cf}]`"
            report.warning("nuclei-unassigned-class", pattern.span, message, help)
        elif not classes.isdisjoint(_GROWN):
            message = "nuclei's Unicode classes lack the characters that were added after Unicode 15.0"
            help = r"if those matter, add their range, such as `\x{2ebf0}-\x{2ee5d}`"
            report.note("nuclei-unicode-version", pattern.span, message, help)


def _patterns(expressions: list[ir.Expression]) -> Iterator[ir.Expression]:
    for node in subexpressions(*expressions):
        match node:
            case ir.Search("matches", _, pattern) | ir.Call("extract", (_, pattern)):
                yield pattern
