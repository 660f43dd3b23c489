"""What can be typed at a place."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Kind

from policyql.diagnostics import catalog
from policyql.functions.steps import HTTP, STEP_KINDS
from policyql.functions.types import Type
from policyql.lsp import scope
from policyql.lsp.documents import Document
from policyql.lsp.outline import DECLARING, LOOPING, REPLIES, STEPS, Cursor, OutlineItem
from policyql.lsp.scope import Declared
from policyql.lsp.tokens import Lexeme
from policyql.lsp.vocabulary import (
    BOOLEANS,
    CHOICES,
    FIELDS,
    KEYWORDS,
    METHODS,
    MODIFIERS,
    OPERATORS,
    SEARCHES,
    VERDICTS,
)
from policyql.source import Span

# The items in whose expressions operators are proposed.
_WITH_OPERATORS = ("match", "capture", "let", "expect", "on", "define")
_KINDS = {**dict.fromkeys(LOOPING, Kind.Method), "define": Kind.Function, "use": Kind.Module}


class Proposal(NamedTuple):
    label: str
    kind: Kind
    text: str
    detail: str = ""
    help: str = ""


def complete(document: Document, offset: int) -> tuple[Span, list[Proposal]]:
    """The text that a proposal replaces, and the proposals, likeliest first."""
    outline, typed = document.outline, Span(offset, offset)
    if any(_is_inside(comment, offset) for comment in outline.comments):
        return typed, []
    index = outline.index_before(offset)
    place = outline.places[index]
    token = place.token
    if token.kind in ("string", "number") and _is_inside(token, offset):
        if token.kind == "string" and place.item and place.item.field == "allow":
            return Span(token.span.start + 1, offset if token.open else token.span.end - 1), _silenceable("")
        return typed, []
    if token.kind == "word" and _is_inside(token, offset):
        typed = Span(token.span.start, offset)
        place = outline.places[index - 1]
    alias, dot, _ = outline.text[typed.start : offset].partition(".")
    if dot:
        return Span(typed.start + len(alias + dot), offset), _library_members(document, alias, place)
    # A name of the author's comes before a built-in, and wins over it.
    proposals: dict[str, Proposal] = {}
    for proposal in _proposals(document, place, outline.starts_line(typed.start)):
        proposals.setdefault(proposal.label, proposal)
    return typed, list(proposals.values())


def _is_inside(token: Lexeme, offset: int) -> bool:
    grows = token.open or token.kind in ("word", "number")
    return token.span.start < offset < token.span.end or (grows and offset == token.span.end)


def _proposals(document: Document, place: Cursor, starts_line: bool) -> list[Proposal]:
    item = place.item
    if item is None:
        return _items(place.block)
    if place.is_in_parameters:
        return _constants(Type) if place.token.text == ":" else []
    if place.wants_operand:
        fixed = _fixed_operands(document, place, item)
        return _values(document, place, item) if fixed is None else fixed
    if place.open_brackets:
        return _operators(place, item)
    if starts_line:
        joiners = [proposal for proposal in _operators(place, item) if proposal.label in ("and", "or")]
        return _items(place.block) + joiners
    return _operators(place, item)


def _items(block: OutlineItem) -> list[Proposal]:
    written = {item.field or item.head for item in block.items} - {"send"}
    fields = [
        Proposal(name, Kind.Field, f"{name}: ", help=FIELDS[block.head][name])
        for name in _field_names(block)
        if name not in written
    ]
    needs_request = block.head == HTTP.name and not written.intersection(METHODS)
    return _constants(METHODS if needs_request else ()) + _keywords(KEYWORDS[block.head]) + fields


def _field_names(block: OutlineItem) -> Iterable[str]:
    """A reply has the fields of the kind of step that it answers."""
    if block.head not in REPLIES:
        return FIELDS[block.head]
    return STEP_KINDS.get(block.argument.text if block.argument else "", HTTP).reply_fields


def _fixed_operands(document: Document, place: Cursor, item: OutlineItem) -> list[Proposal] | None:
    """What fits where no expression does. None where one does."""
    previous = place.token.text
    if item.head in LOOPING and previous in ("for", "each", ",") and not place.open_brackets:
        return _modifier("each") if previous == "for" else []
    if item.head == "use" or (place.follows_head and item.head in (*DECLARING, "test", "tests")):
        return _declared(document, place) if item.head == "input" else []
    if place.follows_head and item.head == "on":
        return _constants((*METHODS, *(kind for kind in STEPS if kind != HTTP.name)))
    if place.follows_head and item.head == "run":
        return _declared(document, place)
    if item.head == "report":
        return _declared(document, place) + (
            [] if place.open_brackets else _modifier("bare") + _modifier("meta")
        )
    if previous == "not" and place.follows_operand:
        return _operator_words("in", *SEARCHES)
    if item.field == "allow":
        return _silenceable('"') if place.open_brackets else []
    if item.field == "findings":
        names = [each.name.strip('"`') for each in scope.findings(document, item)]
        return _constants(f'"{name}"' for name in names) if place.open_brackets else []
    return _constants(CHOICES[item.field]) if item.field in CHOICES else None


def _values(document: Document, place: Cursor, item: OutlineItem) -> list[Proposal]:
    previous = place.token.text
    proposals = _declared(document, place) + [
        Proposal(
            builtin.name,
            Kind.Variable if builtin.parameters is None else Kind.Function,
            builtin.name,
            builtin.signature,
            builtin.help,
        )
        for builtin in scope.builtins(place)
    ]
    if previous in SEARCHES:
        return _operator_words("any", "all") + proposals
    if item.head in _WITH_OPERATORS:
        return proposals + _operator_words("not") + _constants(BOOLEANS)
    return proposals + ([*_operator_words("not"), *_modifier("each")] if item.field == "condition" else [])


def _operators(place: Cursor, item: OutlineItem) -> list[Proposal]:
    if item.head == "test":
        return _keywords(VERDICTS) if place.token.kind == "string" else []
    if item.head == "use":
        return _modifier("as") if place.token is item.argument else []
    if item.head in LOOPING:
        if place.token is item.name:
            return _operator_words("for")
        return _operator_words("in") if any(inner.name is place.token for inner in item.items) else []
    if item.field == "condition":
        return _operator_words("and", "or")
    if (
        item.head in _WITH_OPERATORS
        and place.token is not item.name
        and place.token.span.end != item.parameters_end
    ):
        guard = ["when"] if item.head == "on" else []
        return _operator_words(*guard, "and", "or", *SEARCHES, "in", "not")
    return []


def _declared(document: Document, place: Cursor) -> list[Proposal]:
    return [_proposal(each) for tier in scope.declarations(document, place) for each in tier]


def _library_members(document: Document, alias: str, place: Cursor) -> list[Proposal]:
    library = scope.library(document, alias)
    members = scope.usable_members(library, place) if library else []
    return [_proposal(each) for each in members if each.item.head != "use"]


def _proposal(declared: Declared) -> Proposal:
    head = declared.item.head
    detail = declared.signature if head == "define" else head
    return Proposal(declared.name, _KINDS.get(head, Kind.Variable), declared.name, detail)


def _modifier(word: str) -> list[Proposal]:
    return _keywords({word: MODIFIERS[word]})


def _silenceable(quote: str) -> list[Proposal]:
    entries = [catalog.entries()[code] for code in catalog.silenceable()]
    return [
        Proposal(entry.code, Kind.EnumMember, quote + entry.code + quote, entry.kind, entry.summary)
        for entry in entries
    ]


def _keywords(helps: Mapping[str, str]) -> list[Proposal]:
    return [Proposal(word, Kind.Keyword, word, help=help) for word, help in helps.items()]


def _operator_words(*words: str) -> list[Proposal]:
    return _keywords({word: OPERATORS[word] for word in words})


def _constants(words: Iterable[str]) -> list[Proposal]:
    return [Proposal(word, Kind.Constant, word) for word in map(str, words)]
