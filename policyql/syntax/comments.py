"""Keeps fixes from deleting comments."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from policyql.diagnostics import Diagnostic, Edit
from policyql.source import Source, Span, looks_like_yaml
from policyql.syntax.lalr import parser_for


def keep_comments(source: Source, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Extends each fix with the comments in the text that it replaces.

    The fix for `name # why⏎= "x"` replaces all from the name's end to the `=`, so `:` becomes `: # why⏎`.
    """
    # A comment ends with its line, so only a fix that reaches over a line break can hold one.
    spans_lines = any(found.fix and "\n" in source[found.fix.span] for found in diagnostics)
    if not spans_lines or looks_like_yaml(source):
        return list(diagnostics)
    _, ignored = parser_for("policyql").tokenise(source.text)
    comments = [token.span for token in ignored if token.kind in ("COMMENT", "FOREIGN_COMMENT")]
    return [
        replace(found, fix=_with_comments(found.fix, source, comments)) if found.fix else found
        for found in diagnostics
    ]


def _with_comments(fix: Edit, source: Source, comments: list[Span]) -> Edit:
    first, last = (bisect_left(comments, Span(offset, offset)) for offset in fix.span)
    lines = [f"{source[span]}\n" for span in comments[first:last] if span.end < fix.span.end]
    # A fix that only wraps the text, as in `version(…)`, repeats its comments already.
    return fix._replace(text=fix.text + "".join(f" {line}" for line in lines if line not in fix.text))
