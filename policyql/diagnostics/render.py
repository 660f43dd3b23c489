"""Draws a diagnostic with its source line underlined."""

import re
from collections.abc import Iterable

from policyql.diagnostics.model import Diagnostic, Label

_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36"}
_GUTTER_COLOUR = "1;34"
# C0 and C1 controls, Unicode's line breaks, what reorders text, and a name's bytes that are not UTF-8.
_CONTROL = r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def render(diagnostic: Diagnostic, colour: bool = False) -> str:
    """Several lines, with no final line break."""

    def paint(text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if colour else text

    accent = _COLOURS[diagnostic.severity]
    margin = " " * max(len(str(label.line)) for label in (diagnostic.label, *diagnostic.related))
    bar = paint(f"{margin} |", _GUTTER_COLOUR)

    def draw(label: Label, arrow: str, underline: str, style: str, caption: str = "") -> list[str]:
        place = (
            paint(margin + arrow, _GUTTER_COLOUR) + f" {printable(label.file)}:{label.line}:{label.column}"
        )
        if not label.excerpt.strip():
            return [place]
        before, marked, after = _split_excerpt(label)
        marks = f"{underline * max(_width(marked), 1)} {printable(caption)}".rstrip()
        return [
            place,
            bar,
            paint(f"{label.line:>{len(margin)}} |", _GUTTER_COLOUR) + f" {before}{marked}{after}".rstrip(),
            f"{bar} {' ' * _width(before)}{paint(marks, style)}",
        ]

    lines = [
        paint(f"{diagnostic.severity}[{diagnostic.code}]", accent)
        + paint(f": {printable(diagnostic.message)}", "1"),
        *draw(diagnostic.label, "-->", "^", accent),
    ]
    for label in diagnostic.related:
        lines += draw(label, ":::", "-", _GUTTER_COLOUR, label.message)
    if diagnostic.help:
        first, *rest = map(printable, diagnostic.help.split("\n"))
        lines.append(paint(f"{margin} = ", _GUTTER_COLOUR) + f"{paint('help', '1')}: {first}")
        lines += [f"{margin}         {line}" for line in rest]
    return "\n".join(lines)


def summary(diagnostics: Iterable[Diagnostic]) -> str:
    """Such as "2 errors, 1 warning"; empty when there is nothing to count."""
    severities = [diagnostic.severity for diagnostic in diagnostics]
    return ", ".join(count(severities.count(name), name) for name in _COLOURS if name in severities)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Spells out every character that cannot be seen, so that a reader can find it in the file."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else "    " if c == "\t" else ascii(c)[1:-1] for c in text)


def escape_controls(text: str, keep: str = "") -> str:
    """Spells out what a terminal or a log would act on, such as ESC as `\\x1b`, and changes nothing else."""
    return re.sub(_CONTROL, lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def _split_excerpt(label: Label) -> tuple[str, str, str]:
    """The source line in three parts: before, within and after the marked text."""
    text = label.excerpt
    start = label.column - label.excerpt_column
    end = len(text) if label.end_line > label.line else label.end_column - label.excerpt_column
    cut = "…" if label.excerpt_column > 1 else ""
    return cut + printable(text[:start]), printable(text[start:end]), printable(text[end:])


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    import unicodedata

    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )
