"""Reports patterns that Go's regex library, which nuclei uses, reads otherwise than RE2 does."""

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.ir.walk import patterns_of, subexpressions, text_of
from policyql.regex.tokens import group_name, tokenize
from policyql.source import Span

# The classes that gained characters in Unicode 15.1, which RE2 knows and Go 1.26 does not.
_GROWN = ("L", "Lo", "S", "So", "Han", "Common")


def report_patterns(expressions: list[ir.Expression], report: Report) -> None:
    for pattern in patterns_of(subexpressions(*expressions)):
        text = text_of(pattern)
        # These tests spare nearly every pattern from being read.
        if not text.isascii():
            _report_group_names(text, pattern.span, report)
        if rb"\p" in text.lower():
            _report_unicode_classes(text, pattern.span, report)


def _report_group_names(pattern: bytes, span: Span, report: Report) -> None:
    for name in map(group_name, tokenize(pattern.decode())):
        if not name.isascii():
            message = f"nuclei cannot load a pattern with a group named {quoted(name)}"
            report.error("nuclei-group-name", span, message, "remove the name, or write it in ASCII")


def _report_unicode_classes(pattern: bytes, span: Span, report: Report) -> None:
    from policyql.regex.parser import parse
    from policyql.regex.tree import CharacterClass, walk

    classes = [node for node in walk(parse(pattern)) if isinstance(node, CharacterClass)]
    names = {named.unicode_name for each in classes for named in each.names}
    if "C" in names:
        message = r"on nuclei, `\pC` also matches code points that Unicode has not assigned"
        help = r"name the kinds that you mean, as in `[\p{Cc}\p{Cf}]`"
        report.warning("nuclei-unassigned-class", span, message, help)
    elif not names.isdisjoint(_GROWN):
        message = "nuclei's Unicode classes lack the characters that were added after Unicode 15.0"
        help = r"if those matter, add their range, such as `\x{2ebf0}-\x{2ee5d}`"
        report.note("nuclei-unicode-version", span, message, help)
