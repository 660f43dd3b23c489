"""What can be typed at a place."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Kind

from policyql.diagnostics import catalog
from policyql.functions.steps import HTTP
from policyql.lsp import scope
from policyql.lsp.outline import DECLARING, STEPS, Cursor, FileOutline, OutlineItem
from policyql.lsp.tokens import Lexeme
from policyql.lsp.vocabulary import (
    BOOLEANS,
    CHOICES,
    FIELDS,
    KEYWORDS,
    METHODS,
    OPERATORS,
    SEARCHES,
    VERDICTS,
)
from policyql.source import Span

# The items in whose expressions operators are proposed.
_WITH_OPERATORS = ("match", "capture", "let", "expect", "on")


class Proposal(NamedTuple):
    label: str
    kind: Kind
    text: str
    detail: str = ""
    help: str = ""


def complete(outline: FileOutline, offset: int) -> tuple[Span, list[Proposal]]:
    """The text that a proposal replaces, and the proposals, likeliest first."""
    typed = Span(offset, offset)
    if any(_is_inside(comment, offset) for comment in outline.comments):
        return typed, []
    index = outline.index_before(offset)
    place = outline.places[index]
    token = place.token
    if token.kind in ("string", "number") and _is_inside(token, offset):
        if token.kind == "string" and place.item and place.item.head == "allow":
            return Span(token.span.start + 1, offset if token.open else token.span.end - 1), _silenceable("")
        return typed, []
    if token.kind == "word" and _is_inside(token, offset):
        typed = Span(token.span.start, offset)
        place = outline.places[index - 1]
    proposals = _proposals(place, outline.starts_line(typed.start))
    return typed, list({proposal.label: proposal for proposal in proposals}.values())


def _is_inside(token: Lexeme, offset: int) -> bool:
    grows = token.open or token.kind in ("word", "number")
    return token.span.start < offset < token.span.end or (grows and offset == token.span.end)


def _proposals(place: Cursor, starts_line: bool) -> list[Proposal]:
    item = place.item
    if item is None:
        return _items(place.block)
    if place.wants_operand:
        return _operands(place, item)
    if place.open_brackets:
        return _operators(place, item)
    if starts_line:
        joiners = [proposal for proposal in _operators(place, item) if proposal.label in ("and", "or")]
        return _items(place.block) + joiners
    return _operators(place, item)


def _items(block: OutlineItem) -> list[Proposal]:
    written = {item.head for item in block.items} - {"send"}
    fields = [
        Proposal(name, Kind.Field, f"{name}: ", help=help)
        for name, help in FIELDS[block.head].items()
        if name not in written
    ]
    needs_request = block.head == HTTP.name and not written.intersection(METHODS)
    return _constants(METHODS if needs_request else ()) + _keywords(KEYWORDS[block.head]) + fields


def _operands(place: Cursor, item: OutlineItem) -> list[Proposal]:
    previous = place.token.text
    follows_head = place.token.span.start == item.span.start
    if item.head in STEPS and previous in ("for", ",") and not place.open_brackets:
        return []
    if follows_head and item.head in (*DECLARING, "test"):
        return _declared(place) if item.head == "input" else []
    if follows_head and item.head == "on":
        return _constants((*METHODS, *(kind for kind in STEPS if kind != HTTP.name)))
    if item.head == "allow":
        return _silenceable('"') if place.open_brackets else []
    if previous == "not" and place.follows_operand:
        return _operator_words("in", *SEARCHES)
    if item.head in CHOICES:
        return _constants(CHOICES[item.head])
    proposals = _declared(place) + [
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
    return proposals + (_operator_words("not") if item.head == "condition" else [])


def _operators(place: Cursor, item: OutlineItem) -> list[Proposal]:
    if item.head == "test":
        return _keywords(VERDICTS) if place.token.kind == "string" else []
    if item.head in STEPS:
        if place.token is item.name:
            return _operator_words("for")
        return _operator_words("in") if any(inner.name is place.token for inner in item.items) else []
    if item.head == "condition":
        return _operator_words("and", "or")
    if item.head in _WITH_OPERATORS and place.token is not item.name:
        guard = ["when"] if item.head == "on" else []
        return _operator_words(*guard, "and", "or", *SEARCHES, "in", "not")
    return []


def _declared(place: Cursor) -> list[Proposal]:
    return [
        Proposal(
            item.name.text, Kind.Method if item.head in STEPS else Kind.Variable, item.name.text, item.head
        )
        for item in scope.declarations(place)
        if item.name
    ]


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
    return [Proposal(word, Kind.Constant, word) for word in words]
