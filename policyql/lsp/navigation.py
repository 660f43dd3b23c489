"""What a word means and where it was declared: hover, go to definition and document symbols."""

from textwrap import dedent

from lsprotocol import types

from policyql.diagnostics import catalog
from policyql.functions.table import BUILTINS
from policyql.lsp import scope
from policyql.lsp.outline import STEPS, Cursor, FileOutline, OutlineItem
from policyql.lsp.positions import Positions
from policyql.lsp.vocabulary import FIELDS, KEYWORDS, OPERATORS, VERDICTS
from policyql.source import Span

_EXCERPT_LINES = 12
_EXCERPT_CHARACTERS = 1200
_SYMBOL_KINDS = {
    "rule": types.SymbolKind.Class,
    **dict.fromkeys(STEPS, types.SymbolKind.Method),
    "let": types.SymbolKind.Constant,
    "input": types.SymbolKind.Property,
    "for": types.SymbolKind.Variable,
    "capture": types.SymbolKind.Variable,
    "test": types.SymbolKind.Event,
}


def definitions(outline: FileOutline, offset: int) -> list[Span]:
    """Several, for a name that steps on both sides of an `or` capture."""
    return [item.name.span for item in _declarations(outline, _index_at(outline, offset)) if item.name]


def hover(outline: FileOutline, offset: int) -> tuple[Span, str] | None:
    """The word at `offset`, and Markdown about it."""
    index = _index_at(outline, offset)
    if not index:
        return None
    text = "\n\n".join(_code(_excerpt(outline, item)) for item in _declarations(outline, index))
    text = text or _help(outline.places[index])
    return (outline.places[index].token.span, text) if text else None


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


def _declarations(outline: FileOutline, index: int) -> list[OutlineItem]:
    place = outline.places[index]
    token, item = place.token, place.item
    if item is None or token.kind != "word" or token.span.start == item.span.start:
        return []
    if own := [declared for declared in (item, *item.items) if declared.name is token]:
        return own
    if any(following.token.text == "(" for following in outline.places[index + 1 : index + 2]):
        return []
    found = [other for other in scope.declarations(place) if other.name and other.name.text == token.text]
    return [other for other in found if other.parent is place.block] or found


def _excerpt(outline: FileOutline, item: OutlineItem) -> str:
    span = item.span
    if item.head == "for" and item.parent:
        step = item.parent
        span = Span(
            step.span.start, next((i.span.start for i in step.items if i.head != "for"), step.span.end)
        )
    margin = " " * (span.start - outline.text.rfind("\n", 0, span.start) - 1)
    whole = dedent(margin + outline.text[span.start : span.end]).strip().removesuffix(" {")
    shown = "\n".join(whole[:_EXCERPT_CHARACTERS].split("\n")[:_EXCERPT_LINES])
    return shown if shown == whole else shown + " …"


def _help(place: Cursor) -> str:
    token, item = place.token, place.item
    if item is None:
        return ""
    if token.kind == "string":
        entry = catalog.entries().get(token.text.strip('"`')) if item.head == "allow" else None
        return f"**{entry.code}** ({entry.kind}): {entry.summary}\n\n{entry.explanation}" if entry else ""
    if token.span.start == item.span.start:
        return {**FIELDS[place.block.head], **KEYWORDS[place.block.head]}.get(token.text, "")
    if builtin := BUILTINS.get(token.text):
        return f"{_code(builtin.signature)}\n\n{builtin.help}"
    return {**OPERATORS, **VERDICTS}.get(token.text, "")


def _code(text: str) -> str:
    """A fence that no backticks in the rule can close."""
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}pql\n{text}\n{fence}"
