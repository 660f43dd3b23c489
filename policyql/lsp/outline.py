"""A file's blocks and declared names, read from tokens so that it needs no successful parse.

`rule r { http a { capture v = ` gives the items file > rule `r` > http `a` > capture `v`. The cursor after
the `=` is in that capture and wants an operand, which is all that completion needs to know.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

from policyql.functions.steps import STEP_KINDS
from policyql.lsp.tokens import Lexeme, tokenise
from policyql.lsp.vocabulary import KEYWORDS, OPERATORS
from policyql.source import Span

STEPS = tuple(STEP_KINDS)
REPLIES = ("on", "otherwise")
DECLARING = ("rule", *STEPS, "let", "input", "capture")
_OPENING = ("rule", *STEPS, "test", *REPLIES)
_ITEM_KEYWORDS = {word for words in KEYWORDS.values() for word in words}


@dataclass(eq=False)
class OutlineItem:
    """A rule or an item of a block. The file itself is the item with no parent."""

    # The first word, such as `match`, `GET` or a field's name; `for` is an item of its step, once per name.
    head: str
    span: Span
    parent: "OutlineItem | None" = None
    # The name that it declares, or a test's label.
    name: Lexeme | None = None
    items: list["OutlineItem"] = field(default_factory=list)

    def enclosing(self, *heads: str) -> "OutlineItem | None":
        """This item or the nearest around it that starts with one of the words."""
        return self if self.head in heads else self.parent and self.parent.enclosing(*heads)


class Cursor(NamedTuple):
    """A token, and what holds just after it."""

    token: Lexeme
    block: OutlineItem
    item: OutlineItem | None
    wants_operand: bool
    open_brackets: int
    # The token stands where an operator could.
    follows_operand: bool = False


class FileOutline:
    """Every token of a text with its place. Each item's first word recovers from any fault before it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.file = OutlineItem("file", Span(0, len(text)))
        self.places = [Cursor(Lexeme("mark", "", Span(-1, -1)), self.file, None, False, 0)]
        tokens = list(tokenise(text))
        self.comments = [token for token in tokens if token.kind == "comment"]
        code = [token for token in tokens if token.kind != "comment"]
        for index, token in enumerate(code):
            self.places.append(self._advance(self.places[-1], token, code[index + 1 : index + 2]))
            _extend(self.places[-1].item, token.span.end)

    def index_before(self, offset: int) -> int:
        """Of the last place whose token starts before `offset`."""
        return bisect_left(self.places, offset, key=lambda place: place.token.span.start) - 1

    def starts_line(self, offset: int) -> bool:
        """Whether a line break lies between `offset` and the token before it."""
        return "\n" in self.text[max(self.places[self.index_before(offset)].token.span.end, 0) : offset]

    def _advance(self, last: Cursor, token: Lexeme, ahead: list[Lexeme]) -> Cursor:
        place = last._replace(token=token, wants_operand=False, follows_operand=not last.wants_operand)
        if token.kind == "word" and self._starts_item(last, token, ahead[0].text if ahead else ""):
            return _start_item(last.block, token)
        if token.kind == "mark":
            return _after_mark(place)
        item = last.item
        if item is None:
            return place
        if _names_item(last, token):
            item.name = token
        elif token.kind == "word" and _is_loop_name(last):
            item.items.append(OutlineItem("for", token.span, item, token))
        elif token.kind == "word":
            is_method = item.head == "on" and token.text.isupper()
            return place._replace(wants_operand=is_method or token.text in OPERATORS)
        return place

    def _starts_item(self, last: Cursor, word: Lexeme, following: str) -> bool:
        if last.item is None:
            return True
        if self.starts_line(word.span.start) and (
            following == ":" or word.text.isupper() or (word.text in _ITEM_KEYWORDS and _is_value(following))
        ):
            return True
        is_verdict = last.item.head == "test" and last.token.kind == "string"
        return not (last.wants_operand or last.open_brackets or is_verdict or word.text in OPERATORS)


def _is_value(text: str) -> bool:
    return text not in OPERATORS and (text[:1].isalnum() or text[:1] in ('"', "`", "{"))


def _start_item(block: OutlineItem, word: Lexeme) -> Cursor:
    # A block that was never closed ends where something starts that cannot be inside it.
    owner = next((owner for owner in ("file", "rule", "test") if word.text in KEYWORDS[owner]), None)
    if owner and word.text in _OPENING:
        block = block.enclosing(owner) or block
    item = OutlineItem(word.text, word.span, block)
    block.items.append(item)
    wants_operand = word.text.isupper() or (word.text in _ITEM_KEYWORDS and word.text != "otherwise")
    return Cursor(word, block, item, wants_operand, 0)


def _after_mark(place: Cursor) -> Cursor:
    token, block, item, brackets = place.token, place.block, place.item, place.open_brackets
    if token.text == "{" and item and item.head in _OPENING and _may_open(item):
        return Cursor(token, item, None, False, 0)
    if token.text == "}" and not (brackets and item and item.head == "metadata"):
        _extend(block, token.span.end)
        return Cursor(token, block.parent or block, None, False, 0)
    if token.text == "," and not brackets and not (item and item.head in ("report", *STEPS)):
        return place._replace(item=None)
    if token.text in ")]}":
        return place._replace(open_brackets=max(brackets - 1, 0))
    if token.text in "([{":
        brackets += 1
    return place._replace(wants_operand=token.text != "?", open_brackets=brackets)


def _may_open(item: OutlineItem) -> bool:
    """No block opens inside a step, a reply or its like, which bounds the depth whatever the text."""
    return item.parent is not None and item.parent.head not in (*STEPS, *REPLIES, item.head)


def _names_item(last: Cursor, token: Lexeme) -> bool:
    item = last.item
    if item is None or last.token.span.start != item.span.start:
        return False
    if item.head == "test":
        return token.kind == "string"
    # In a test, `input x` sets the rule's input.
    return token.kind == "word" and item.head in DECLARING and last.block.head != "test"


def _is_loop_name(last: Cursor) -> bool:
    in_step_head = last.item is not None and last.item.head in STEPS and not last.open_brackets
    return in_step_head and last.token.text in ("for", ",")


def _extend(item: OutlineItem | None, end: int) -> None:
    while item and item.parent:
        item.span = Span(item.span.start, end)
        item = item.parent
