"""Applies the edits that diagnostics carry."""

from collections.abc import Iterable

from policyql.diagnostics.model import Diagnostic


def apply_safe_fixes(text: str, diagnostics: Iterable[Diagnostic]) -> tuple[str, int]:
    """The new text and the number of edits made. Of edits that overlap, the first wins."""
    pieces = []
    done = 0
    for edit in sorted({found.fix for found in diagnostics if found.fix and found.fix.safe}):
        if edit.span.start >= done:
            pieces += [text[done : edit.span.start], edit.text]
            done = edit.span.end
    return "".join([*pieces, text[done:]]), len(pieces) // 2
