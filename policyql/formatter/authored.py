"""Keeps the escapes and units that the author chose, which the tree does not record."""

import re
from collections.abc import Iterator

from policyql.formatter import escapes
from policyql.formatter.expressions import ExpressionWriter
from policyql.formatter.page import Page
from policyql.source import Source
from policyql.syntax import nodes
from policyql.syntax.lalr import Token, parser_for
from policyql.syntax.literals import block_lines


class AuthoredWriter(ExpressionWriter):
    """For a tree that was parsed from `source` without errors."""

    def __init__(self, source: Source, tree: nodes.File) -> None:
        super().__init__(Page(source.text, tree.comments))
        self._source = source

    def escaped_parts(self, text: nodes.Text) -> list[str]:
        token = self._token(text)
        if text.style == "block":
            inside = "\n".join(self._source[line] for line in block_lines(token))
            inside = re.sub(r'\\.|"""', lambda found: found[0].replace('"""', r"\"\"\""), inside)
        else:
            inside = token.text[1:-1]
        keep = "\n\t" if text.style == "block" else ""
        return [escapes.reveal(run, keep) for run in _between_insertions(inside) if run]

    def duration(self, duration: nodes.Duration) -> str:
        return re.sub(r"^0+(?=\d)", "", self._token(duration).text)

    def _token(self, literal: nodes.Text | nodes.Duration) -> Token:
        """A literal's span also covers any parentheses round it."""
        tokens, _ = parser_for("policyql").tokenise(self._source.text, *literal.span)
        return next(token for token in tokens if token.text != "(")


def _between_insertions(inside: str) -> Iterator[str]:
    start = depth = 0
    for mark in re.finditer(r"\\.|[()]", inside):
        if depth:
            depth += 1 if mark[0] == "(" else -1
            start = mark.end()
        elif mark[0] == "\\(":
            yield inside[start : mark.start()]
            depth = 1
    yield inside[start:]
