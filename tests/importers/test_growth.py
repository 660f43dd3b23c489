"""An import, and the work of making it, grow in step with the template."""

import itertools
import random

import pytest

from policyql.evaluator import Scan, evaluate
from policyql.importers.nuclei import dsl
from tests.importers.support import imported_rule, imported_text, page, template, with_dsl


def header_tests(count):
    return [f"contains(x_h{n}, 'on')" for n in range(count)]


def nested_to_the_left(count):
    first, *others = header_tests(count)
    for operator, test in zip(itertools.cycle(("||", "&&")), others):
        first = f"({first} {operator} {test})"
    return first


def nested_to_the_right(count):
    last, *others = header_tests(count)
    for operator, test in zip(itertools.cycle(("||", "&&")), others):
        last = f"({test} {operator} {last})"
    return last


SHAPES = {
    "or": lambda count: " || ".join(header_tests(count)),
    "not or": lambda count: f"!({' || '.join(header_tests(count))})",
    "not and": lambda count: f"!({' && '.join(header_tests(count))})",
    "or of ands": lambda count: " || ".join(f"({test} && x_all == 'on')" for test in header_tests(count)),
    "left": nested_to_the_left,
    "right": nested_to_the_right,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_tests_that_can_fail_give_a_rule_in_proportion(shape):
    small, large = (len(imported_text(with_dsl(SHAPES[shape](count)))) for count in (16, 32))
    assert large < 2.7 * small
    assert large < 32 * 600


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_expression_still_ends_at_its_first_failure(shape):
    """Python's `and` and `or` run in the same order, and an absent key stops them likewise."""
    expression, draw, verdicts = SHAPES[shape](20), random.Random(1), set()
    rule = imported_rule(with_dsl(expression))
    in_python = expression.replace("||", "or").replace("&&", "and").replace("!", "not ")
    for _ in range(150):
        share_on = draw.choice([0.05, 0.5, 0.95])
        names = [name for name in ("x_all", *(f"x_h{n}" for n in range(20))) if draw.random() < 0.93]
        headers = {name: "on" if draw.random() < share_on else "no" for name in names}
        try:
            expected = eval(in_python, {"contains": str.__contains__}, headers)
        except NameError:
            expected = False
        assert evaluate(rule, lambda _, sent=headers: page(**sent), Scan()).fired == expected, headers
        verdicts.add(expected)
    assert verdicts == {True, False}


def numbered(count, layout):
    paths = ", ".join(f"'{{{{BaseURL}}}}/{n}'" for n in range(count))
    tests = [f"contains(body_{n}, 'w{n}')" for n in range(1, count + 1)]
    if layout in ("&&", "||"):
        matcher = 'dsl: ["' + f" {layout} ".join(tests) + '"]'
    else:
        matcher = f"condition: {layout}, dsl: {tests}"
    return template(f"http:\n  - path: [{paths}]\n    matchers: [{{type: dsl, {matcher}}}]\n")


@pytest.mark.parametrize("layout", ["&&", "||", "and", "or"])
def test_a_numbered_test_is_not_translated_again_for_every_response(layout, monkeypatch):
    calls, translate = [], dsl.call_function
    monkeypatch.setattr(dsl, "call_function", lambda *given: calls.append(1) or translate(*given))
    imported_text(numbered(60, layout))
    assert 60 <= len(calls) <= 3 * 60
