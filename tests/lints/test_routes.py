import random
from itertools import product
from math import inf

from policyql.lints.routes import RouteFormula


def test_agrees_with_listing_every_route():
    generator = random.Random(7)

    def grow(formula, weights, depth):
        """A node, and its routes as lists of facts."""
        if depth == 0 or generator.random() < 0.2:
            weights.append(generator.choice([0, 1, 2, 5, inf]))
            return formula.fact(len(weights) - 1), [[len(weights) - 1]]
        operands = [grow(formula, weights, depth - 1) for _ in range(generator.randrange(4))]
        choices = [routes for _, routes in operands]
        needs_all = generator.random() < 0.5
        if needs_all:
            routes = [[fact for route in picked for fact in route] for picked in product(*choices)]
        else:
            routes = [route for choice in choices for route in choice]
        return formula.join(needs_all, [node for node, _ in operands]), routes

    with_facts = 0
    for _ in range(500):
        formula, weights = RouteFormula(), []
        formula.root, routes = grow(formula, weights, 3)
        expected = {fact for route in routes if sum(weights[f] for f in route) < 5 for fact in route}
        assert formula.facts_on_routes(weights.__getitem__, 5) == sorted(expected)
        with_facts += bool(expected)
    assert with_facts > 100
