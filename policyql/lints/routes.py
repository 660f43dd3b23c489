"""A formula of `and` and `or` over facts, and questions about its routes.

A route is one way for the formula to be true: all operands of each `and`, one of each `or`. There can be
exponentially many, so none is ever listed; each question is two passes over the nodes.
"""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T")


class RouteFormula(Generic[T]):
    """Nodes are numbered, operands before their users, and may be shared."""

    def __init__(self) -> None:
        self.root = 0
        self._facts: dict[int, T] = {}
        # For each node, whether it needs all of its operands, and the operands.
        self._gates: list[tuple[bool, Sequence[int]]] = []

    def fact(self, fact: T) -> int:
        self._facts[len(self._gates)] = fact
        return self._add(True, ())

    def join(self, needs_all: bool, operands: Iterable[int]) -> int:
        """With no operands, `and` is true and `or` is false."""
        nodes = list(operands)
        return nodes[0] if len(nodes) == 1 else self._add(needs_all, nodes)

    def facts_on_routes(self, weigh: Callable[[T], float], below: float = inf) -> list[T]:
        """The facts on any route whose weights add up to less than `below`, in the order they were added."""
        lightest = self._lightest(weigh)
        if lightest[self.root] >= below:
            return []
        # The weight of the lightest whole route that passes through each node.
        through = [inf] * len(lightest)
        through[self.root] = lightest[self.root]
        for node in range(self.root, -1, -1):
            if through[node] < below:
                needs_all, operands = self._gates[node]
                for operand in operands:
                    detour = 0 if needs_all else lightest[operand] - lightest[node]
                    through[operand] = min(through[operand], through[node] + detour)
        return [fact for node, fact in self._facts.items() if through[node] < below]

    def facts_without(self, excuse: Callable[[T], bool]) -> list[T]:
        """The facts on any route that holds no `excuse`."""
        return self.facts_on_routes(lambda fact: inf if excuse(fact) else 0)

    def _lightest(self, weigh: Callable[[T], float]) -> list[float]:
        weights: list[float] = []
        for node, (needs_all, operands) in enumerate(self._gates):
            if node in self._facts:
                weights.append(weigh(self._facts[node]))
            else:
                below = [weights[operand] for operand in operands]
                weights.append(sum(below) if needs_all else min(below, default=inf))
        return weights

    def _add(self, needs_all: bool, operands: Sequence[int]) -> int:
        self._gates.append((needs_all, operands))
        return len(self._gates) - 1
