"""The parameters of the call that the cursor is in."""

from lsprotocol import types

from policyql.functions.table import BUILTINS
from policyql.lsp import scope
from policyql.lsp.documents import Document
from policyql.lsp.outline import FileOutline


def signature_help(document: Document, offset: int) -> types.SignatureHelp | None:
    """For the innermost call around `offset` of a definition or a built-in."""
    for name, argument in _calls_around(document.outline, offset):
        defined = [each for each in scope.members(document, name) if each.item.head == "define"]
        if defined:
            return _help(name, defined[0].parameters, "", None, argument)
        if (builtin := BUILTINS.get(name)) and builtin.parameters is not None:
            parameters = [f"{each.label}: {each.type}" for each in builtin.parameters]
            return _help(name, parameters, f": {builtin.result}", builtin.help, argument)
    return None


def _calls_around(outline: FileOutline, offset: int) -> list[tuple[str, int]]:
    """Innermost first: the word before each open `(`, and the number of commas since."""
    last = outline.index_before(offset)
    item = outline.places[last].item
    if item is None or outline.places[last].is_in_parameters:
        return []
    opened: list[tuple[str, int]] = []
    for index in range(outline.index_before(item.span.start + 1), last + 1):
        mark, before = outline.places[index].token.text, outline.places[index - 1].token
        if mark in ("(", "[", "{"):
            opened.append((before.text if mark == "(" and before.kind == "word" else "", 0))
        elif opened and mark in (")", "]", "}"):
            opened.pop()
        elif opened and mark == ",":
            name, commas = opened.pop()
            opened.append((name, commas + 1))
    return [call for call in reversed(opened) if call[0]]


def _help(
    name: str, parameters: list[str], result: str, help: str | None, argument: int
) -> types.SignatureHelp:
    signature = types.SignatureInformation(
        f"{name}({', '.join(parameters)}){result}",
        documentation=types.MarkupContent(types.MarkupKind.Markdown, help) if help else None,
        parameters=[types.ParameterInformation(parameter) for parameter in parameters],
    )
    return types.SignatureHelp([signature], active_signature=0, active_parameter=argument)
