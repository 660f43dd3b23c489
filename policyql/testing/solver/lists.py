"""Steers `any`, `all` and `count` by adding, changing and removing the items of a list."""

from collections.abc import Iterator

from policyql import ir
from policyql.ir.walk import operands_of, subexpressions
from policyql.testing.solver.drafts import FIRST_ITEM, Piece
from policyql.testing.solver.goals import StepTerm
from policyql.testing.solver.placing import FILLER, filler_item, place
from policyql.testing.solver.stage import Staging
from policyql.testing.solver.witness import witness

_MOST_ITEMS = 1000


def set_count(stage: Staging, items: StepTerm, wanted: int, variant: int) -> None:
    """Removes the last items that were placed, or adds some."""
    if not 0 <= wanted <= _MOST_ITEMS:
        return
    for key in reversed(dict.fromkeys([FIRST_ITEM, *stage.items_of(items)])):
        if len(stage.value(items)) > wanted:
            place(stage, items, key, None, variant)
    for index in range(len(stage.value(items)), wanted):
        place(stage, items, ("item", index) if index else FIRST_ITEM, filler_item(index), variant)


def quantifier_changes(stage: Staging, test: StepTerm, truth: bool, variant: int) -> Iterator[None]:
    """One item makes an `any` true or an `all` false. For the opposite, every item has to be right."""
    quantified = test.expression
    if not isinstance(quantified, ir.Quantified):
        return
    items = test.part(quantified.items)
    placed = stage.items_of(items)

    def suits(text: bytes) -> bool:
        return bool(text) and stage.scope(test.step)._replace(item=text).value(quantified.test) == truth

    texts = _item_texts(stage, test.part(quantified.test), variant)
    if truth == (quantified.quantifier == "any"):
        if stage.holds(test) == truth:
            yield
        is_first_free = placed.get(FIRST_ITEM, FILLER) == FILLER
        for text in filter(suits, texts):
            place(stage, items, FIRST_ITEM if is_first_free else quantified, _as_item(text), variant)
            yield
        return
    before = {FIRST_ITEM: FILLER, **placed}
    for text in texts:
        for key, old in before.items():
            # What an item has is kept if it can be, since another test asked for it.
            kept = [] if old == FILLER else [old.text, old.text + b" " + text]
            if new := next(filter(suits, [*kept, text]), None):
                place(stage, items, key, _as_item(new)._replace(offset=old.offset), variant)
        yield
    set_count(stage, items, 0, variant)
    yield


def _as_item(text: bytes) -> Piece:
    return FILLER if text == FILLER.text else Piece(text)


def _item_texts(stage: Staging, test: StepTerm, variant: int) -> list[bytes]:
    """The texts that the test of an item mentions, alone and together, and then some that are close."""
    sought: list[bytes] = []
    for part in subexpressions(test.expression):
        if isinstance(part, ir.Search | ir.Compare | ir.Member) and isinstance(operands_of(part)[0], ir.Item):
            texts = [stage.value(test.part(other)) for other in operands_of(part)[1:]]
            is_pattern = isinstance(part, ir.Search) and part.operator == "matches"
            found = witness(texts[0], None, variant) if is_pattern else None
            sought += [found.text] if found else texts
    return [*sought, b" ".join(sought), *(text[:-1] for text in sought), FILLER.text]
