"""What is known of one version of a text, each part worked out once and only when asked for."""

from functools import cached_property

from policyql.diagnostics import Diagnostic
from policyql.formatter import format_source
from policyql.lsp.outline import FileOutline
from policyql.lsp.positions import Positions
from policyql.pipeline import analyse, open_source
from policyql.settings import Settings


class Document:
    def __init__(self, text: str, encoding: str) -> None:
        self.text = text
        self.positions = Positions(text, encoding)
        self._checked: tuple[Settings, list[Diagnostic]] | None = None

    @cached_property
    def outline(self) -> FileOutline:
        return FileOutline(self.positions.source.text)

    @cached_property
    def formatted(self) -> str | None:
        """None while there are syntax errors."""
        report = open_source(self.text, _NAME)
        return None if report.error_count else format_source(report.source, report)

    def diagnostics(self, settings: Settings) -> list[Diagnostic]:
        if self._checked is None or self._checked[0] != settings:
            analysis = analyse(
                self.text,
                _NAME,
                targets=settings.targets,
                lint=True,
                author=settings.author,
                levels=settings.levels,
            )
            self._checked = settings, analysis.diagnostics
        return self._checked[1]


# The extension keeps an unfinished rule from being taken for YAML.
_NAME = "document.pql"
