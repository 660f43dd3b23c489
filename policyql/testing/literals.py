"""The pieces of a `test` block as syntax, which recorded and generated tests share."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias

from policyql import ir
from policyql.syntax import nodes

# A longer value, or a later finding, gets no `expect`.
EXPECTED_BYTES = 200
EXPECTED_FINDINGS = 20
# A random value is written by its name, unless it is so short that it turns up by chance.
SHORTEST_NAMED = 4

Style: TypeAlias = Literal["quoted", "raw", "block"]


class Literals(NamedTuple):
    """Writes values, with each text in the style that `style_of` chooses for it."""

    style_of: Callable[[bytes], Style]

    def text(self, data: bytes) -> nodes.Text:
        return nodes.Text((data,) if data else (), self.style_of(data))

    def value(self, value: ir.Value) -> nodes.Expression:
        if isinstance(value, tuple):
            return nodes.ListOf(tuple(map(self.text, value)))
        if isinstance(value, bytes):
            return self.text(value)
        if isinstance(value, bool):
            return nodes.Boolean(value)
        return nodes.Integer(value) if value >= 0 else nodes.Negate(nodes.Integer(-value))

    def sum(self, parts: Sequence[bytes | nodes.Expression]) -> nodes.Arithmetic:
        """The parts with `+` between them."""
        operands = tuple(self.text(part) if isinstance(part, bytes) else part for part in parts)
        return nodes.Arithmetic(("+",) * (len(operands) - 1), operands)


def fit_one_literal(parts: Sequence[bytes | nodes.Expression]) -> bool:
    """Whether each expression can be inserted into a text. An insertion cannot hold a string literal."""
    inserted = (part for part in parts if not isinstance(part, bytes))
    return not any(isinstance(below, nodes.Text) for part in inserted for below in part.walk())


def field(name: str, value: nodes.Expression) -> nodes.Field:
    return nodes.Field(nodes.Name(name), value)


def target_fields(scheme: str, base: bytes, literals: Literals) -> list[nodes.Item]:
    """`scheme:` and `base:`, unless they are the defaults."""
    items: list[nodes.Item] = [] if scheme == "http" else [field("scheme", nodes.Name(scheme))]
    return [*items, field("base", literals.text(base))] if base else items


def callback_field(protocols: Collection[str]) -> nodes.Field:
    return field("callback", nodes.Boolean(True) if "http" in protocols else nodes.Name("dns"))


def free_name(stem: str, rule: ir.Rule) -> str:
    """A name that none of the rule's tests has: the stem, with a number if need be."""
    taken = {test.name for test in rule.tests}
    names = [stem, *(f"{stem} {number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)
