"""What is known of one version of a text, each part worked out once and only when asked for."""

import posixpath
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from policyql.diagnostics import Diagnostic
from policyql.formatter import format_source
from policyql.lsp import gaps
from policyql.lsp.outline import FileOutline
from policyql.lsp.positions import Positions
from policyql.pipeline import Analysis, analyse, open_source
from policyql.settings import Settings


class Files(Protocol):
    def open(self, name: str) -> "Document":
        """The file's present text. Raises OSError or EncodingError."""


class Document:
    """`name` is the path with `/` between names. A text that is in no file has none, and no `files`."""

    def __init__(self, text: str, encoding: str, uri: str = "", name: str = "", files: Files | None = None):
        self.text = text
        self.positions = Positions(text, encoding)
        self.uri = uri
        # The extension keeps an unfinished rule from being taken for YAML.
        self.name = name if name.endswith(".pql") else f"{name}.pql"
        self._files = files
        self._checked: tuple[Settings, Analysis, list[Diagnostic]] | None = None
        # The text of each file that the last check asked for; None if it could not be read.
        self._reads: dict[str, str | None] = {}

    @cached_property
    def outline(self) -> FileOutline:
        return FileOutline(self.positions.source.text)

    @cached_property
    def formatted(self) -> str | None:
        """None while there are syntax errors."""
        report = open_source(self.text, self.name)
        return None if report.error_count else format_source(report.source, report)

    def diagnostics(self, settings: Settings) -> list[Diagnostic]:
        return self._check(settings)[1]

    def with_fixes(self, diagnostics: Sequence[Diagnostic], settings: Settings) -> Sequence[Diagnostic]:
        """Some of its diagnostics, now also with the fixes that take time to find."""
        return gaps.with_fixes(diagnostics, self._check(settings)[0])

    def _check(self, settings: Settings) -> tuple[Analysis, list[Diagnostic]]:
        if self._checked is None or self._checked[0] != settings or self.has_stale_reads():
            self._reads = {}
            analysis = analyse(
                self.text,
                self.name,
                targets=settings.targets,
                lint=True,
                author=settings.author,
                levels=settings.levels,
                loader=self._load,
            )
            # One about the template that `tests` names has no place in this text.
            found = [found for found in analysis.diagnostics if found.file == self.name]
            self._checked = settings, analysis, found + gaps.untested_clauses(analysis, settings.levels)
        return self._checked[1:]

    def has_stale_reads(self) -> bool:
        """Whether a file that the last check asked for has changed, come or gone since."""
        return any(text != _text_of(self.named(name)) for name, text in self._reads.items())

    def neighbour(self, path: str) -> "Document | None":
        """The file that a `use` or `lines` in this one names."""
        return self.named(posixpath.normpath(posixpath.join(posixpath.dirname(self.name), path)))

    def named(self, name: str) -> "Document | None":
        """This file or another of its project, by the name that the compiler knows it by."""
        if name == self.name:
            return self
        try:
            return self._open(name)
        except (OSError, ValueError):
            return None

    def _open(self, name: str) -> "Document":
        if self._files is None:
            raise OSError("this text is not saved in a project yet")
        return self._files.open(name)

    def _load(self, name: str) -> str:
        self._reads[name] = None
        text = self._reads[name] = self._open(name).text
        return text


def _text_of(document: Document | None) -> str | None:
    return document.text if document else None
