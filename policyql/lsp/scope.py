"""Which names mean something at a place in a file, including those that libraries and `run` bring in."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from policyql import limits
from policyql.functions.steps import STEP_KINDS
from policyql.functions.table import BUILTINS, Builtin
from policyql.lsp.documents import Document
from policyql.lsp.outline import LOOPING, REPLIES, STEPS, Cursor, OutlineItem
from policyql.semantics import scope as checker

_CAPTURING = ("capture", "read")


class Declared(NamedTuple):
    """An item, and the file that it stands in."""

    document: Document
    item: OutlineItem

    @property
    def name(self) -> str:
        return self.item.name.text if self.item.name else ""

    @property
    def parameters(self) -> list[str]:
        """Of a definition, each with its type as written."""
        if not self.item.name:
            return []
        outline = self.document.outline
        first, end = map(outline.index_before, (self.item.name.span.end, self.item.parameters_end))
        written = "".join(place.token.text for place in outline.places[first + 2 : max(end, 0)])
        return [each.replace(":", ": ") for each in written.split(",") if each]

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"


def declarations(document: Document, place: Cursor) -> list[list[Declared]]:
    """The author's names that can be used here, in tiers. A name hides its like in later tiers.

    Only the checker knows if a capture is set.
    """
    item = place.item
    if item is None:
        return []
    if item.field == "condition":
        return [_having(_items(Declared(document, place.block)), *LOOPING)]
    of_file = usable_members(document, place)
    if item.parent is document.outline.file and item.head == "let":
        return [[each for each in of_file if each.item.head != "let" or _precedes(each.item, item)]]
    owner = item.enclosing("rule", "define")
    if owner is None or _names_a_block(place):
        return [of_file]
    items = [each for each in _items(Declared(document, owner)) if each.item is not item]
    values = _having(items, "parameter", "let", "input")
    if item.head == "input":
        return [_having(values, "input")] if place.block.head == "test" else []
    if item.head == "let":
        later = [each for each in _having(values, "let") if each.item.parent is owner]
        hidden = {each.item for each in later if not _precedes(each.item, item)}
        return [[each for each in values if each.item not in hidden], of_file]
    return [*_from_steps(document, item, items), values, of_file]


def _from_steps(document: Document, item: OutlineItem, items: list[Declared]) -> list[list[Declared]]:
    """The loop variables and captures that an item sees. `items` are those of its rule or definition."""
    if item.head == "expect":
        return [_having(_below(items, *LOOPING, "finding"), "for", *_CAPTURING)]
    if item.enclosing("test") or (item.field and item.parent and item.parent.head == "rule"):
        return []
    if item.head == "report" and not item.enclosing("finding"):
        return [_having(_below(items, *LOOPING), "for", *_CAPTURING)]
    tiers, block = [], item.parent
    while block and block.head not in ("rule", "file"):
        earlier = Declared(document, block), [each for each in block.items if _precedes(each, item)]
        tiers.append(_having(_expanded(*earlier, set()), "for", *_CAPTURING))
        block = block.parent
    own_step = item.enclosing(*STEPS)
    others = [step for step in _having(_below(items, "steps"), *STEPS) if step.item is not own_step]
    return [*tiers, _having(_below(others, *STEPS), *_CAPTURING)]


def findings(document: Document, item: OutlineItem) -> list[Declared]:
    """Those of the rule that the item stands in."""
    rule = item.enclosing("rule")
    return _having(_below(_items(Declared(document, rule)), *LOOPING), "finding") if rule else []


def usable_members(document: Document, place: Cursor) -> list[Declared]:
    """A file's libraries, with its blocks if the place is after `run`, and else its values and functions."""
    wants_block = _names_a_block(place)
    return [
        each for each in _members(document) if each.item.head == "use" or each.item.is_block == wants_block
    ]


def members(document: Document, name: str) -> list[Declared]:
    """What a plain name, or one such as `acme.logins`, means outside any rule."""
    alias, dot, own_name = name.rpartition(".")
    home = library(document, alias) if dot else document
    found = [each for each in _members(home) if each.name == own_name] if home else []
    # A library does not pass on those that it uses.
    return [each for each in found if not dot or each.item.head != "use"]


def library(document: Document, alias: str) -> Document | None:
    for each in _members(document):
        if each.item.head == "use" and each.name == alias and each.item.argument:
            return document.neighbour(each.item.argument.text[1:-1])
    return None


def _members(document: Document) -> list[Declared]:
    return _having((Declared(document, each) for each in document.outline.file.items), "use", "let", "define")


def _names_a_block(place: Cursor) -> bool:
    return place.item is not None and place.item.head == "run" and not place.open_brackets


def _precedes(earlier: OutlineItem, item: OutlineItem) -> bool:
    return earlier.span.end <= item.span.start


def _having(items: Iterable[Declared], *heads: str) -> list[Declared]:
    return [each for each in items if each.item.name and each.item.head in heads]


def _items(block: Declared) -> list[Declared]:
    return list(_expanded(block, block.item.items, set()))


def _below(items: Iterable[Declared], *heads: str) -> list[Declared]:
    """The items, and at any depth those inside the blocks that start with one of the words."""
    found = list(items)
    seen: set[OutlineItem] = set()
    # The list grows while it is walked.
    for each in found:
        if each.item.head in heads:
            found += _expanded(each, each.item.items, seen)
    return found


def _expanded(
    block: Declared, items: Iterable[OutlineItem], seen: set[OutlineItem], depth: int = 0
) -> Iterator[Declared]:
    """With the items of a definition in place of its `run`. Each is entered once, so a circle ends."""
    for item in items:
        if item.head != "run":
            yield Declared(block.document, item)
        elif item.argument and depth < limits.BLOCK_NESTING:
            for definition in members(block.document, item.argument.text):
                if definition.item not in seen:
                    seen.add(definition.item)
                    inner = [each for each in definition.item.items if each.head != "parameter"]
                    yield from _expanded(definition, inner, seen, depth + 1)


def builtins(place: Cursor) -> list[Builtin]:
    """The built-in names and functions that can be used here."""
    position = _position(place.item) if place.item else None
    return [builtin for builtin in BUILTINS.values() if position and position.admits(builtin)]


def _position(item: OutlineItem) -> checker.Place | None:
    """Where the checker takes the item's expression to stand. None for names, lists and descriptions."""
    if item.field == "condition" or (item.field and item.enclosing("finding")):
        return None
    if item.enclosing(*REPLIES):
        return checker.IN_REPLY
    if step := item.enclosing(*STEPS):
        is_clause = item.head in ("match", "capture", "run")
        return checker.in_clause(STEP_KINDS[step.head]) if is_clause else checker.IN_REQUEST
    if item.head == "let":
        return checker.IN_LET if item.enclosing("rule", "define") else checker.IN_SETTING
    if item.enclosing("define"):
        return checker.IN_DEFINITION
    return {"expect": checker.IN_EXPECT, "steps": checker.IN_REQUEST, "run": checker.IN_REQUEST}.get(
        item.head
    )
