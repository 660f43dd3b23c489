"""What a word means and where it was declared: hover, go to definition and document symbols."""

import posixpath
from textwrap import dedent

from lsprotocol import types

from policyql.diagnostics import catalog, quoted
from policyql.functions.table import BUILTINS
from policyql.lsp import scope
from policyql.lsp.documents import Document
from policyql.lsp.outline import STEPS, Cursor, FileOutline, OutlineItem
from policyql.lsp.positions import Positions
from policyql.lsp.scope import Declared
from policyql.lsp.vocabulary import FIELDS, KEYWORDS, MODIFIERS, OPERATORS, VERDICTS
from policyql.source import NOWHERE, Span

_EXCERPT_LINES = 12
_EXCERPT_CHARACTERS = 1200
_SYMBOL_KINDS = {
    "rule": types.SymbolKind.Class,
    **dict.fromkeys(STEPS, types.SymbolKind.Method),
    "let": types.SymbolKind.Constant,
    "input": types.SymbolKind.Property,
    "for": types.SymbolKind.Variable,
    "capture": types.SymbolKind.Variable,
    "steps": types.SymbolKind.Namespace,
    "finding": types.SymbolKind.EnumMember,
    "read": types.SymbolKind.Variable,
    "use": types.SymbolKind.Module,
    "define": types.SymbolKind.Function,
    "parameter": types.SymbolKind.Variable,
    "tests": types.SymbolKind.File,
    "test": types.SymbolKind.Event,
}


def definitions(document: Document, offset: int) -> list[tuple[Document, Span]]:
    """Several, for a name that steps on both sides of an `or` capture. A path leads to its file's start."""
    index = _index_at(document.outline, offset)
    if file := _file_at(document, index):
        return [(file, NOWHERE)]
    found = _declarations(document, index, offset)
    return [(each.document, each.item.name.span) for each in found if each.item.name]


def hover(document: Document, offset: int) -> tuple[Span, str] | None:
    """The word at `offset`, and Markdown about it."""
    outline = document.outline
    index = _index_at(outline, offset)
    if not index:
        return None
    place = outline.places[index]
    if file := _file_at(document, index):
        return place.token.span, _code(_shortened(file.positions.source.text.strip()))
    text = "\n\n".join(_described(each, document) for each in _declarations(document, index, offset))
    text = text or _help(place, outline.is_called(index))
    return (place.token.span, text) if text else None


def symbols(block: OutlineItem, positions: Positions) -> list[types.DocumentSymbol]:
    """The named items of a block, with theirs below them."""
    return [
        types.DocumentSymbol(
            # Clients refuse a blank name.
            name=item.name.text.strip('"`').strip() or item.head,
            detail=item.head,
            kind=_SYMBOL_KINDS[item.head],
            range=positions.range(item.span),
            selection_range=positions.range(item.name.span),
            children=symbols(item, positions),
        )
        for item in block.items
        if item.name
    ]


def _index_at(outline: FileOutline, offset: int) -> int:
    """Of the word or string that `offset` touches, or 0."""
    for index in (outline.index_before(offset + 1), outline.index_before(offset)):
        token = outline.places[index].token
        if token.kind in ("word", "string") and offset <= token.span.end:
            return index
    return 0


def _file_at(document: Document, index: int) -> Document | None:
    """The file that a string names, if it is the path of a `use`, of `tests` or of `lines`."""
    places = document.outline.places
    token, item = places[index].token, places[index].item
    before = [place.token.text for place in places[max(index - 2, 0) : index]]
    is_path = token.kind == "string" and (before == ["lines", "("] or (item and item.argument is token))
    return document.neighbour(token.text[1:-1]) if is_path else None


def _declarations(document: Document, index: int, offset: int) -> list[Declared]:
    place = document.outline.places[index]
    token, item = place.token, place.item
    if item is None or token.kind != "word" or token.span.start == item.span.start:
        return []
    if own := [declared for declared in (item, *item.items) if declared.name is token]:
        return [Declared(document, declared) for declared in own]
    alias, dot, _ = token.text.partition(".")
    if dot and offset <= token.span.start + len(alias):
        return scope.members(document, alias)
    if dot or document.outline.is_called(index):
        found = scope.members(document, token.text)
        return [each for each in found if dot or each.item.head == "define"]
    for tier in scope.declarations(document, place):
        if found := [each for each in tier if each.name == token.text]:
            return found
    return []


def _described(declared: Declared, reader: Document) -> str:
    text = _code(_excerpt(declared.document.outline, declared.item))
    if declared.document is reader:
        return text
    return f"{text}\n\nIn {quoted(posixpath.basename(declared.document.name))}."


def _excerpt(outline: FileOutline, item: OutlineItem) -> str:
    span = item.span
    if item.head == "for" and item.parent:
        step = item.parent
        span = Span(
            step.span.start, next((i.span.start for i in step.items if i.head != "for"), step.span.end)
        )
    elif item.head == "parameter" and item.parent:
        span = Span(item.parent.span.start, item.parent.parameters_end or item.span.end)
    margin = " " * (span.start - outline.text.rfind("\n", 0, span.start) - 1)
    return _shortened(dedent(margin + outline.text[span.start : span.end]).strip().removesuffix(" {"))


def _shortened(whole: str) -> str:
    shown = "\n".join(whole[:_EXCERPT_CHARACTERS].split("\n")[:_EXCERPT_LINES])
    return shown if shown == whole else shown + " …"


def _help(place: Cursor, is_called: bool) -> str:
    token, item = place.token, place.item
    if item is None:
        return ""
    if token.kind == "string":
        entry = catalog.entries().get(token.text.strip('"`')) if item.field == "allow" else None
        return f"**{entry.code}** ({entry.kind}): {entry.summary}\n\n{entry.explanation}" if entry else ""
    if token.span.start == item.span.start:
        fields, keywords = FIELDS[place.block.head], KEYWORDS[place.block.head]
        return (
            fields.get(item.field, "") if item.field else keywords.get(item.head) or fields.get(item.head, "")
        )
    if item.head == "on" and token.text in STEPS:
        return KEYWORDS["test"]["on"]
    # After a search, `any` and `all` are part of the operator.
    if (builtin := BUILTINS.get(token.text)) and (is_called or token.text not in OPERATORS):
        return f"{_code(builtin.signature)}\n\n{builtin.help}"
    return {**OPERATORS, **VERDICTS, **MODIFIERS}.get(token.text, "")


def _code(text: str) -> str:
    """A fence that no backticks in the rule can close."""
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}pql\n{text}\n{fence}"
