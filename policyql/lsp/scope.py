"""Which names mean something at a place in a rule."""

from policyql.functions.steps import STEP_KINDS
from policyql.functions.table import BUILTINS, Builtin
from policyql.lsp.outline import REPLIES, STEPS, Cursor, OutlineItem
from policyql.semantics import scope as checker


def declarations(place: Cursor) -> list[OutlineItem]:
    """The rule's own names that can be used here. Only the checker knows if a capture is set."""
    rule = place.block.enclosing("rule")
    item = place.item
    if rule is None or item is None:
        return []
    named = [other for other in rule.items if other.name and other is not item]
    steps = [other for other in named if other.head in STEPS]
    values = [other for other in named if other.head in ("let", "input")]
    captures = [inner for step in steps for inner in step.items if inner.name and inner.head == "capture"]
    if item.head == "condition":
        return steps
    if item.head == "report":
        return captures
    if item.head == "expect":
        return captures + values
    if item.head == "let":
        return [value for value in values if value.head == "input" or value.span.start < item.span.start]
    if item.head == "input":
        return [value for value in values if value.head == "input"] if place.block.head == "test" else []
    if step := item.enclosing(*STEPS):
        own = [inner for inner in step.items if inner.name and inner.span.end <= item.span.start]
        return own + values + [capture for capture in captures if capture.parent is not step]
    return values if item.enclosing("test") else []


def builtins(place: Cursor) -> list[Builtin]:
    """The built-in names and functions that can be used here."""
    position = _position(place.item) if place.item else None
    return [builtin for builtin in BUILTINS.values() if position and position.admits(builtin)]


def _position(item: OutlineItem) -> checker.Place | None:
    """Where the checker takes the item's expression to stand. None for names, lists and descriptions."""
    if item.enclosing(*REPLIES):
        return checker.IN_REPLY
    if step := item.enclosing(*STEPS):
        is_clause = item.head in ("match", "capture")
        return checker.in_clause(STEP_KINDS[step.head]) if is_clause else checker.IN_REQUEST
    return {"let": checker.IN_LET, "expect": checker.IN_EXPECT}.get(item.head)
