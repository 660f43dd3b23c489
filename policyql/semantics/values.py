"""What an expression is to the checker: a typed expression, or a list that is written in the rule."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from policyql import ir
from policyql.ir.walk import constant_text
from policyql.node import Node, node, uncompared
from policyql.source import Span


@node
class WrittenList(Node):
    """A list whose length is known when compiling. It is expanded, and never reaches the typed rule.

    Its items may have any type, or be rows. A list from a response is an expression of type `list`.
    """

    items: tuple[Typed, ...]
    span: Span = uncompared()

    def leaves(self) -> Iterator[ir.Expression]:
        for item in self.items:
            yield from item.leaves() if isinstance(item, WrittenList) else (item,)

    def measure(self) -> tuple[int, int]:
        """How many lists it is made of, and how deep they nest."""
        inner = [item.measure() for item in self.items if isinstance(item, WrittenList)]
        return 1 + sum(size for size, _ in inner), 1 + max((depth for _, depth in inner), default=0)

    def as_constant(self) -> ir.Constant | None:
        """As a value of type `list`, if its items are all constant strings."""
        strings = (item for item in self.items if not isinstance(item, WrittenList))
        texts = [text for item in strings if item.type is ir.Type.STRING and (text := constant_text(item))]
        return ir.Constant(tuple(texts), ir.Type.LIST, self.span) if len(texts) == len(self.items) else None


Typed: TypeAlias = ir.Expression | WrittenList
