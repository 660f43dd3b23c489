"""The compiler's diagnostics and fixes in the protocol's terms."""

from collections.abc import Iterable

from lsprotocol import types

from policyql.diagnostics import Diagnostic, Edit, quoted
from policyql.diagnostics.model import Label
from policyql.lsp import gaps
from policyql.lsp.documents import Document
from policyql.lsp.positions import Positions
from policyql.source import Span

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


def to_protocol(found: Diagnostic, document: Document) -> types.Diagnostic:
    """`document` is the one that was checked."""
    positions = document.positions
    related = [
        types.DiagnosticRelatedInformation(
            types.Location(home.uri, home.positions.range(_span(label, home.positions))), label.message
        )
        for label in found.related
        if (home := document.named(label.file))
    ]
    return types.Diagnostic(
        range=positions.range(_span(found, positions)),
        message=f"{found.message}\nhelp: {found.help}" if found.help else found.message,
        severity=_SEVERITIES[found.severity],
        code=found.code,
        source="policyql",
        related_information=related or None,
    )


def touching(diagnostics: Iterable[Diagnostic], selection: Span, document: Document) -> list[Diagnostic]:
    spans = ((found, _span(found, document.positions)) for found in diagnostics)
    return [found for found, span in spans if span.start <= selection.end and selection.start <= span.end]


def quick_fixes(diagnostics: Iterable[Diagnostic], document: Document) -> list[types.CodeAction]:
    """Only a safe fix is marked as preferred."""
    uri, positions = document.uri, document.positions
    return [
        types.CodeAction(
            title="Add the missing test" if found.code == gaps.CODE else _title(found.fix, positions),
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[to_protocol(found, document)],
            is_preferred=found.fix.safe,
            edit=types.WorkspaceEdit(changes={uri: [positions.edit(found.fix.span, found.fix.text)]}),
        )
        for found in diagnostics
        if found.fix
    ]


def _span(found: Diagnostic | Label, positions: Positions) -> Span:
    offset = positions.source.offset
    return Span(offset(found.line, found.column), offset(found.end_line, found.end_column))


def _title(fix: Edit, positions: Positions) -> str:
    old, new = (quoted(text.strip() or text) for text in (positions.source[fix.span], fix.text))
    if not fix.text:
        return f"Remove {old}"
    return f"Insert {new}" if fix.span.start == fix.span.end else f"Replace {old} with {new}"
