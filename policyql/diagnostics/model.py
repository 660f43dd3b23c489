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

    def to_json(self) -> dict[str, object]:
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "help": self.help,
            "file": self.file,
            "line": self.line,
            "column": self.column,
            "end_line": self.end_line,
            "end_column": self.end_column,
        }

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
