"""What the compiler says about a rule. Terminal, JSON, SARIF, editor and model all render this value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from policyql.source import Span

Severity = Literal["error", "warning", "note"]


class Edit(NamedTuple):
    """Replaces a span of the source. A safe edit has only one reading; `check --fix` applies those."""

    span: Span
    text: str
    safe: bool = True


class Label(NamedTuple):
    """A place in a file, with its source line and what it has to do with a diagnostic."""

    message: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    excerpt: str = ""
    excerpt_column: int = 1

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if not name.startswith("excerpt")}


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """Lines and columns count characters from 1; the end column is excluded."""

    code: str
    severity: Severity
    message: str
    help: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    fix: Edit | None = None
    # The first source line, cut to a window if it is long, and the column at which that window starts.
    excerpt: str = ""
    excerpt_column: int = 1
    # Other places that explain it, such as an earlier definition.
    related: tuple[Label, ...] = ()

    @property
    def label(self) -> Label:
        """Its own place."""
        place = (self.file, self.line, self.column, self.end_line, self.end_column)
        return Label(self.message, *place, self.excerpt, self.excerpt_column)

    def to_json(self) -> dict[str, object]:
        fields: dict[str, object] = {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "help": self.help,
            **self.label.to_json(),
        }
        if self.related:
            fields["related"] = [label.to_json() for label in self.related]
        return fields

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.severity}[{self.code}]: {self.message}"


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


class CompileError(Exception):
    """A rule was refused. `diagnostics` holds every reason."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))
