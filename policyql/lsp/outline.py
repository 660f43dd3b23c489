"""A file's blocks and declared names, read from tokens so that it needs no successful parse.

`rule r { http a { capture v = ` gives the items file > rule `r` > http `a` > capture `v`. The cursor after
the `=` is in that capture and wants an operand, which is all that completion needs to know.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

from policyql import limits
from policyql.functions.steps import STEP_KINDS
from policyql.lsp.tokens import Lexeme, tokenise
from policyql.lsp.vocabulary import KEYWORDS, OPERATORS
from policyql.semantics.bodies import BODY_FIELDS
from policyql.source import Span

STEPS = tuple(STEP_KINDS)
LOOPING = (*STEPS, "steps")
REPLIES = ("on", "otherwise")
DECLARING = ("rule", *LOOPING, "let", "input", "capture", "read", "finding", "define")
# Each kind of block, and those that it can stand in.
_PARENTS = {
    "rule": ("file",),
    "define": ("file",),
    "tests": ("file",),
    **dict.fromkeys(LOOPING, ("rule", "steps", "define")),
    "finding": (*STEPS, "define"),
    "test": ("rule", "tests", "define"),
    **dict.fromkeys(REPLIES, ("test", "define")),
}
_MAP_FIELDS = ("metadata", *BODY_FIELDS)
_ITEM_KEYWORDS = {word for words in KEYWORDS.values() for word in words}


@dataclass(eq=False)
class OutlineItem:
    """A rule or an item of a block. The file itself is the item with no parent."""

    # The first word, such as `match` or `GET`, or a field's name with its colon. Each variable of a loop is
    # an item "for" of its step, and each parameter an item "parameter" of its definition.
    head: str
    span: Span
    parent: "OutlineItem | None" = None
    # The name that it declares, or a test's label.
    name: Lexeme | None = None
    items: list["OutlineItem"] = field(default_factory=list)
    # The token after `use`, `tests`, `run` or `on`: a path, a definition's name, or a method or kind of step.
    argument: Lexeme | None = None
    # For a definition, the offset after the `)` of its parameters.
    parameters_end: int = 0
    is_block: bool = False

    @property
    def field(self) -> str:
        """Its name if it is a field, and otherwise empty."""
        return self.head[:-1] if self.head.endswith(":") else ""

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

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

    @property
    def follows_head(self) -> bool:
        """Whether the token is the first of its item."""
        return self.item is not None and self.token.span.start == self.item.span.start

    @property
    def is_in_parameters(self) -> bool:
        item = self.item
        if item is None or item.head != "define" or not self.open_brackets:
            return False
        return not item.parameters_end or self.token.span.end < item.parameters_end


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
            following = code[index + 1].text if index + 1 < len(code) else ""
            self.places.append(self._advance(self.places[-1], token, following))
            _extend(self.places[-1].item, token.span.end)

    def index_before(self, offset: int) -> int:
        """Of the last place whose token starts before `offset`."""
        return bisect_left(self.places, offset, key=lambda place: place.token.span.start) - 1

    def starts_line(self, offset: int) -> bool:
        """Whether a line break lies between `offset` and the token before it."""
        return "\n" in self.text[max(self.places[self.index_before(offset)].token.span.end, 0) : offset]

    def is_called(self, index: int) -> bool:
        return any(following.token.text == "(" for following in self.places[index + 1 : index + 2])

    def _advance(self, last: Cursor, token: Lexeme, following: str) -> Cursor:
        place = last._replace(token=token, wants_operand=False, follows_operand=not last.wants_operand)
        if token.kind == "word" and self._starts_item(last, token, following):
            return _start_item(last.block, token, is_field=following == ":")
        if token.kind == "mark":
            return _after_mark(place)
        item = last.item
        if item is None:
            return place
        if last.follows_head and item.head in ("use", "tests", "run", "on"):
            item.argument = token
        if _names_item(last, token):
            item.name = token
        elif _is_modifier(last, token, following):
            return place._replace(wants_operand=True)
        elif token.kind == "word" and (inner := _inner_declaration(last)):
            item.items.append(OutlineItem(inner, token.span, item, token))
        elif token.kind == "word":
            is_method = item.head == "on" and token.text.isupper()
            return place._replace(wants_operand=is_method or token.text in OPERATORS)
        return place

    def _starts_item(self, last: Cursor, word: Lexeme, following: str) -> bool:
        if last.item is None:
            return True
        is_field = following == ":" and not last.is_in_parameters
        if self.starts_line(word.span.start) and (
            is_field or word.text.isupper() or (word.text in _ITEM_KEYWORDS and _is_value(following))
        ):
            return True
        is_verdict = last.item.head == "test" and last.token.kind == "string"
        is_joiner = word.text in OPERATORS or _is_modifier(last, word, following)
        return not (last.wants_operand or last.open_brackets or is_verdict or is_joiner)


def _is_value(text: str) -> bool:
    return text not in OPERATORS and (text[:1].isalnum() or text[:1] in ('"', "`", "{"))


def _start_item(block: OutlineItem, word: Lexeme, is_field: bool) -> Cursor:
    head = f"{word.text}:" if is_field else word.text
    # A block that was never closed ends where something starts that cannot be inside it.
    owners = ("file",) if head == "use" else _PARENTS.get(head, ())
    block = block.enclosing(*owners) or block
    item = OutlineItem(head, word.span, block)
    block.items.append(item)
    wants_operand = head.isupper() or (head in _ITEM_KEYWORDS and head != "otherwise")
    return Cursor(word, block, item, wants_operand, 0)


def _after_mark(place: Cursor) -> Cursor:
    token, block, item, brackets = place.token, place.block, place.item, place.open_brackets
    if token.text == "{" and item and _may_open(item):
        item.is_block = True
        return Cursor(token, item, None, False, 0)
    if token.text == "}" and not (brackets and item and item.field in _MAP_FIELDS):
        _extend(block, token.span.end)
        return Cursor(token, block.parent or block, None, False, 0)
    if token.text == "," and not brackets and not (item and item.head in ("report", *LOOPING)):
        return place._replace(item=None)
    if token.text == ")" and item and place.is_in_parameters:
        item.parameters_end = token.span.end
    if token.text in ")]}":
        return place._replace(open_brackets=max(brackets - 1, 0))
    if token.text in "([{":
        brackets += 1
    return place._replace(wants_operand=token.text != "?", open_brackets=brackets)


def _may_open(item: OutlineItem) -> bool:
    """A block opens only where it can stand, or outside all others. That bounds the depth for any text."""
    if item.head not in _PARENTS or item.parent is None or item.depth > limits.BLOCK_NESTING:
        return False
    return item.parent.head in ("file", *_PARENTS[item.head])


def _names_item(last: Cursor, token: Lexeme) -> bool:
    item = last.item
    if item and item.head == "use":
        return last.token.text == "as" and token.kind == "word"
    if item is None or not last.follows_head:
        return False
    if token.kind == "string":
        return item.head in ("test", "tests", "finding")
    # In a test, `input x` sets the rule's input.
    return token.kind == "word" and item.head in DECLARING and last.block.head != "test"


def _is_modifier(last: Cursor, word: Lexeme, following: str) -> bool:
    """The `as` of a `use`, or the `each` of a `for`; in `for each in xs`, it is a variable."""
    if word.text == "as":
        return last.item is not None and last.item.head == "use" and last.token is last.item.argument
    return word.text == "each" and last.token.text == "for" and following not in ("in", ",")


def _inner_declaration(last: Cursor) -> str | None:
    """The head of the item that a word here declares within another."""
    if last.is_in_parameters:
        return "parameter" if last.token.text in ("(", ",") else None
    in_loop_head = last.item is not None and last.item.head in LOOPING and not last.open_brackets
    return "for" if in_loop_head and last.wants_operand and last.token.text in ("for", "each", ",") else None


def _extend(item: OutlineItem | None, end: int) -> None:
    while item and item.parent:
        item.span = Span(item.span.start, end)
        item = item.parent
