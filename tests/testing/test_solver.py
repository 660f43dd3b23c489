"""The solver's entry point."""

from policyql.evaluator import Scan, evaluate
from policyql.testing.solver import FIRES, NEAR_HIT, NEAR_MISS, solve
from tests.support import rule_with, typed_rule


def solved(condition):
    rule = typed_rule(rule_with(f'http page {{ GET "/"\n match {condition} }}'))
    return [
        (kind, book.answers[0].status, book.answers[0].body, evaluate(rule, book.server()).fired)
        for kind, book in solve(rule, Scan())
    ]


def test_the_worked_example():
    assert solved('status == 200 and body contains "Acme"')[:5] == [
        (FIRES, 200, b"Acme", True),
        (NEAR_HIT, 200, b"Acme", True),
        (NEAR_MISS, 201, b"Acme", False),
        (NEAR_HIT, 200, b"Acme", True),
        (NEAR_MISS, 200, b"Acm", False),
    ]


def test_a_server_that_cannot_be_found_is_left_out():
    kinds = [kind for kind, *_ in solved(f'md5(body) == "{"5e" * 16}"')]
    assert NEAR_MISS in kinds
    assert FIRES not in kinds
