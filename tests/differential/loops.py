"""The `for` of a generated step or group."""

from itertools import chain, product
from typing import NamedTuple

from policyql import limits
from tests.differential import material
from tests.differential.terms import Term, constant

# A loop is added only while those around it stay within this, so that a scan is short.
_MOST_REPEATS = 100


class Loop(NamedTuple):
    head: str = ""
    # The row that is meant to match, and how many come before it.
    row: tuple[Term, ...] = ()
    misses: int = 0
    size: int = 1
    each: bool = False

    def entered(self, place):
        return place._replace(
            variables=place.variables + self.row, row=place.row + self.row, repeats=place.repeats * self.size
        )


def loop_at(draft, place, share):
    """`share` is the chance of a loop over a written list. Without one, the result is an empty `Loop`."""
    terms = draft.terms(place.variables)
    items = terms.variable(tuple)
    if place.repeats > _MOST_REPEATS // 6:
        return Loop()
    if draft.is_table:
        terms.constants_only = True
        loop = _written(draft, terms)
        draft.table_row = tuple(variable.text for variable in loop.row)
    elif items and place.repeats * len(items.value) <= _MOST_REPEATS and draft.chance(0.75, "walk"):
        loop = _walk(draft, items)
    elif draft.chance(share + draft.meta_share / 3, "for"):
        loop = _written(draft, terms)
    else:
        return Loop()
    may_give_findings = place.decides and not place.under_not and not place.earlier_findings
    each = may_give_findings and draft.chance(0.3, "for each")
    if not place.under_not:
        draft.reportable += [
            variable.text for variable in loop.row if draft.chance(0.5 + draft.meta_share / 2)
        ]
        draft.known_beforehand.update(variable.text for variable in loop.row)
    return loop._replace(head=f" for {'each ' * each}{loop.head}", each=each)


def _walk(draft, items):
    name, known = draft.new_name(), items.value or (b"",)
    # In a long list, the last item that is walked, or the first that is not.
    is_long = len(known) > limits.WALKED_ITEMS
    position = limits.WALKED_ITEMS - draft.rng.randint(0, 1) if is_long else draft.rng.randrange(len(known))
    item = Term(name, known[position], opaque=items.opaque, ambiguous=True)
    # Another server may give a longer list.
    return Loop(f"{name} in {items.text}", (item,), position, max(len(known), 8))


def _written(draft, terms):
    count = 2 if draft.chance(0.2) else 1
    heads, names, tables = zip(*(_range(draft, terms, 4 - count) for _ in range(count)), strict=True)
    rows = [list(chain(*combination)) for combination in product(*tables)]
    position = draft.rng.randrange(len(rows))
    cells = zip(chain(*names), rows[position], strict=True)
    row = tuple(Term(name, term.value, ambiguous=True) for name, term in cells)
    return Loop(", ".join(heads), row, position, len(rows))


def _range(draft, terms, most_rows):
    """One `names in list`, with those names and the list's rows."""
    rng = draft.rng
    makers = [lambda: terms.operand(material.text(rng, 2)), lambda: constant(rng.choice([0, -2, 1000000]))]
    makers.append(
        lambda: rng.choice([Term("true", True, is_constant=True), Term("false", False, is_constant=True)])
    )
    columns = rng.choices(makers, [5, 1, draft.meta_share / 2], k=rng.choice([1, 1, 2]))
    rows = [[make() for make in columns] for _ in range(rng.randint(1, most_rows))]
    names = [draft.new_name() for _ in columns]
    listed = terms.definitions.list_of([_as_one_value(row) for row in rows])
    return f"{', '.join(names)} in {listed}", names, rows


def _as_one_value(row):
    if len(row) == 1:
        return row[0]
    is_constant = all(term.is_constant for term in row)
    return Term(f"[{', '.join(term.text for term in row)}]", (), is_constant=is_constant)
