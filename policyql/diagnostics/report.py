"""Collects the diagnostics of one source, and helps to word them.

A message is one lower-case line with the user's text in backticks. Advice belongs in the help.
"""

from collections.abc import Iterable
from itertools import islice
from typing import TypeAlias

from policyql import effort
from policyql.diagnostics.model import Diagnostic, Edit, Label, Severity
from policyql.source import Source, SourceMap, Span

# A second place that a diagnostic points at, and a few words on it.
Also: TypeAlias = tuple[Span, str] | None

_EXCERPT_WIDTH = 160
_QUOTED_WIDTH = 60
# Keeps a file with thousands of names and as many misspellings from taking quadratic time.
_CANDIDATES = 300


class Report:
    """Gathers diagnostics. One about included text stands at its use, with a second label on the text."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.sources = SourceMap(source)
        self.error_count = 0
        self._found: dict[tuple[str, Span, str], Diagnostic] = {}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """In source order. The same message at the same place appears once."""
        return sorted(self._found.values(), key=lambda found: (found.line, found.column))

    def error(
        self, code: str, span: Span, message: str, help: str, fix: Edit | None = None, also: Also = None
    ) -> None:
        self.add("error", code, span, message, help, fix, also)

    def warning(self, code: str, span: Span, message: str, help: str, fix: Edit | None = None) -> None:
        self.add("warning", code, span, message, help, fix)

    def note(self, code: str, span: Span, message: str, help: str, fix: Edit | None = None) -> None:
        self.add("note", code, span, message, help, fix)

    def add(
        self,
        severity: Severity,
        code: str,
        span: Span,
        message: str,
        help: str,
        fix: Edit | None = None,
        also: Also = None,
    ) -> None:
        effort.spend(len(message) + len(help) + (len(fix.text) if fix else 0), operations=7)
        if severity == "error":
            self.error_count += 1
        used_at = self.sources.outermost_use(span)
        related = [self._label(span, "written here")] if used_at != span else []
        if also:
            related.append(self._label(*also))
        if fix and (span.file or fix.span.file):
            # A definition may have other uses, and may lie in another file.
            fix = None
        own = self._label(used_at, message)
        self._found[code, span, message] = Diagnostic(
            code,
            severity,
            message,
            help,
            own.file,
            own.line,
            own.column,
            own.end_line,
            own.end_column,
            fix=fix,
            excerpt=own.excerpt,
            excerpt_column=own.excerpt_column,
            related=tuple(related),
        )

    def _label(self, span: Span, message: str) -> Label:
        source, (start, end) = self.sources.source_of(span), span.in_file(0)
        line, column = source.position(start)
        line_start, line_end = source.line_span(line)
        shown_from = line_start
        if line_end - line_start > _EXCERPT_WIDTH:
            shown_from = max(line_start, start - _EXCERPT_WIDTH // 4)
        excerpt = source.text[shown_from : min(line_end, shown_from + _EXCERPT_WIDTH)]
        return Label(
            message, source.name, line, column, *source.position(end), excerpt, shown_from - line_start + 1
        )


def quoted(text: str | bytes) -> str:
    """The user's text for a message: in backticks, on one line, short and free of control characters."""
    shown = text[: _QUOTED_WIDTH * 4]
    if isinstance(shown, bytes):
        shown = shown.decode("utf-8", "backslashreplace")
    if len(shown) > _QUOTED_WIDTH:
        shown = shown[: _QUOTED_WIDTH - 1] + "…"
    effort.spend_on(shown, 8)
    return "`" + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown) + "`"


def either(names: Iterable[str], conjunction: str = "or") -> str:
    """Lists names as `a`, `b` or `c`."""
    *others, last = map(quoted, names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is probably a misspelling of."""
    from difflib import get_close_matches

    word = word[:100].lower()
    by_lower_case = {candidate.lower(): candidate for candidate in islice(candidates, _CANDIDATES)}
    # Only a candidate of about the same length is compared, which takes cubic time at worst.
    compared = sum(len(word) <= 2 * len(candidate) <= 4 * len(word) for candidate in by_lower_case)
    effort.spend(64 * len(by_lower_case) + (512 + len(word) ** 3) * compared, operations=4)
    matches = get_close_matches(word, by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None
