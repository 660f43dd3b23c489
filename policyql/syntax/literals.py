"""The values of number and string literals."""

import re
from collections.abc import Callable, Iterator

from policyql.diagnostics import Edit, Report, quoted
from policyql.functions.types import INT_MAX
from policyql.source import Span
from policyql.syntax import nodes
from policyql.syntax.lalr import Token

UNITS = {"ms": 1, "s": 1000, "m": 60_000}
_SIMPLE_ESCAPES = {"n": b"\n", "r": b"\r", "t": b"\t", '"': b'"', "\\": b"\\"}
_FOREIGN_ESCAPES = {"/": "/", "'": "'", "0": r"\x00"}
_ESCAPE = r"(?s)\\(?:x([0-9A-Fa-f]{2})|u\{([0-9A-Fa-f]{1,6})\}|(.|\Z))"
_ESCAPES_HELP = r"the escapes are `\n`, `\r`, `\t`, `\"`, `\\`, `\xNN` and `\u{…}`"

# Parses the expression after a `\(` that ends at the given offset, within a line that ends at the second.
# Returns it, or None after an error, and the offset to go on from.
ParseInsertion = Callable[[int, int], tuple[nodes.Expression | None, int]]


def number(token: Token, report: Report) -> nodes.Expression:
    if "." in token.text and re.fullmatch(r"[0-9]{1,20}\.[0-9]{1,20}", token.text):
        return nodes.Decimal(token.text, token.span)
    digits = token.text.rstrip("ms")
    unit = token.text[len(digits) :]
    if not digits.isdigit() or (unit and unit not in UNITS):
        return _malformed_number(token, report)
    digits = digits.lstrip("0") or "0"
    value = int(digits[:20]) * UNITS.get(unit, 1)
    if value > INT_MAX:
        message = f"{quoted(token.text)} does not fit in 64 bits"
        report.error("bad-number", token.span, message, "put it in quotes and treat it as text")
        value = 0
    return nodes.Duration(value, token.span) if unit else nodes.Integer(value, token.span)


def _malformed_number(token: Token, report: Report) -> nodes.Expression:
    text, span = token.text, token.span
    if match := re.fullmatch(
        r"(?i)(\d{1,9}(?:\.\d{1,3})?)(ms|msecs?|s|secs?|seconds?|m|mins?|minutes?|h)", text
    ):
        unit = match[2].lower()
        scale = 3_600_000 if unit == "h" else UNITS["ms" if unit.startswith("ms") else unit[0]]
        value = round(float(match[1]) * scale)
        spelling = f"{value // 1000}s" if value % 1000 == 0 else f"{value}ms"
        message = f"{quoted(text)} is not a duration, which is a whole number of `ms`, `s` or `m`"
        report.error("bad-number", span, message, f"write `{spelling}`", Edit(span, spelling))
        return nodes.Duration(value, span)
    if "." in text:
        report_fraction(text, span, report)
    else:
        help = "write decimal digits, or a duration such as `500ms` or `5s`; text goes in quotes"
        report.error("bad-number", span, f"{quoted(text)} is not a number", help)
    # Stands for a value of unknown type, which draws no further errors.
    return nodes.Name("", span)


def report_fraction(text: str, span: Span, report: Report) -> None:
    help = f'for a version write `version("{text[:40]}")`; for a time, `1500ms`; other text goes in quotes'
    report.error("bad-number", span, f"{quoted(text)} is not a whole number", help)


def text(token: Token, report: Report, parse_insertion: ParseInsertion) -> nodes.Text:
    inner = token.text[1:-1]
    if token.kind == "RAW_STRING" or (token.kind == "STRING" and "\\" not in inner):
        is_raw = token.kind == "RAW_STRING"
        return nodes.Text((inner.encode(),) if inner else (), "raw" if is_raw else "quoted", token.span)
    if token.kind == "FOREIGN_STRING":
        _report_foreign_quotes(token, report)
        return nodes.Text((inner.encode(),) if inner else (), "quoted", token.span)
    is_block = token.kind == "BLOCK_STRING"
    parts: list[bytes | nodes.Expression] = []
    pending = bytearray()
    for position, line in enumerate(
        block_lines(token) if is_block else [Span(token.start + 1, token.end - 1)]
    ):
        if position > 0:
            pending += b"\n"
        for piece in _pieces(line, token, report, parse_insertion):
            if isinstance(piece, bytes):
                pending += piece
            else:
                parts += [bytes(pending), piece] if pending else [piece]
                pending.clear()
    if pending:
        parts.append(bytes(pending))
    return nodes.Text(tuple(parts), "block" if is_block else "quoted", token.span)


def block_lines(token: Token) -> list[Span]:
    """The lines of a `\"\"\"` string, less a blank first and last line and the common indent."""
    lines = token.text[3:-3].split("\n")
    indents = [line[: len(line) - len(line.lstrip(" \t"))] for line in lines[1:] if line.strip(" \t")]
    indent = _shared_prefix(min(indents), max(indents)) if indents else ""
    spans = []
    start = token.start + 3
    for position, line in enumerate(lines):
        is_edge = len(lines) > 1 and position in (0, len(lines) - 1)
        if line.strip(" \t") or not is_edge:
            dropped = 0 if position == 0 else len(indent) if line.startswith(indent) else len(line)
            spans.append(Span(start + dropped, start + len(line)))
        start += len(line) + 1
    return spans


def _shared_prefix(first: str, second: str) -> str:
    return first[
        : next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(first))
    ]


def _pieces(
    line: Span, token: Token, report: Report, parse_insertion: ParseInsertion
) -> Iterator[bytes | nodes.Expression]:
    source, escape = report.source.text, re.compile(_ESCAPE)
    at = line.start
    while match := escape.search(source, at, line.end):
        yield source[at : match.start()].encode()
        at = match.end()
        byte, code_point, letter = match.groups()
        if byte:
            yield bytes.fromhex(byte)
        elif code_point and (value := int(code_point, 16)) <= 0x10FFFF and not 0xD800 <= value <= 0xDFFF:
            yield chr(value).encode()
        elif letter in _SIMPLE_ESCAPES:
            yield _SIMPLE_ESCAPES[letter]
        elif letter == "(":
            expression, at = parse_insertion(at, line.end)
            yield nodes.Name("", token.span) if expression is None else expression
        else:
            # One error for the line is enough: the remedy covers its other escapes too.
            _report_escape(match, token, report)
            yield source[match.start() : line.end].encode()
            return
    yield source[at : line.end].encode()


def _report_escape(match: re.Match[str], token: Token, report: Report) -> None:
    span, letter = Span(*match.span()), match[3]
    # A block may have a fault on each of its lines, so only the rest of that line is read.
    inner = token.text[1:-1] if token.kind == "STRING" else match.string[span.start : match.endpos]
    message, fix = f"{quoted(match[0])} is not an escape", None
    if letter is None:
        message, help = f"{quoted(match[0])} is not a Unicode character", r"for raw bytes write `\xNN`"
    elif letter == "u" and (short := re.match("[0-9A-Fa-f]{4}", match.string[span.end : span.end + 4])):
        span = Span(span.start, span.end + 4)
        fix = Edit(span, f"\\u{{{short[0]}}}", safe=short[0][0] not in "dD")
        help = f"write `{fix.text}`, or use backticks to keep the backslash"
    elif letter in _FOREIGN_ESCAPES and not re.search(r"\\[.dsw]", inner):
        fix = Edit(span, _FOREIGN_ESCAPES[letter], safe=False)
        help = f"write `{fix.text}`, or use backticks to keep the backslash"
    elif token.kind == "STRING" and "`" not in inner:
        # With other escapes in the string, its meaning would change between backticks.
        fix = Edit(token.span, f"`{inner}`", safe=not re.search(r"""\\[nrtx"'\\(u0/]""", inner))
        shown = f": {fix.text}" if len(inner) < 60 else ""
        help = f"for a regex or a Windows path use backticks, which keep backslashes{shown}\n{_ESCAPES_HELP}"
    else:
        help = f"write `\\\\` for a backslash, or use backticks, which keep backslashes\n{_ESCAPES_HELP}"
    report.error("bad-escape", span, message, help, fix)


def _report_foreign_quotes(token: Token, report: Report) -> None:
    inner = token.text[1:-1]
    plain = '"' not in inner and "\\" not in inner
    spelling = f'"{inner}"' if plain else f"`{inner}`"
    fix = Edit(token.span, spelling, safe="\\" not in inner) if plain or "`" not in inner else None
    help = f"write {spelling}" if fix and len(inner) < 60 else 'write `"` or a backtick at both ends'
    if token.text[0] == "'":
        report.error("single-quotes", token.span, "single quotes do not make a string", help, fix)
    else:
        help += "; a word processor or a chat window may have replaced the straight quotes"
        report.error("curly-quotes", token.span, "curly quotes do not make a string", help, fix)
