"""`each(a, b)`: where it may stand, and what the stages after the checker make of it."""

import pytest

from policyql.backends.target import Target
from policyql.diagnostics import Report
from policyql.evaluator import Answer, evaluate
from policyql.formatter import format_tree
from policyql.pipeline import analyse, compile_outputs, emit


def step(name, more=""):
    return f'http {name} {{ GET "/{name}" match body contains "acme" {more} }}'


A, B, C = map(step, "abc")


def source(items):
    return f'rule parts {{ name: "Parts" severity: low {items} }}'


@pytest.mark.parametrize(
    ("items", "code", "words"),
    [
        (f"{A} condition: each(a)", "bad-condition", "two or more"),
        (f"{A} condition: each()", "bad-condition", "two or more"),
        (f"{A} {B} condition: not each(a, b)", "bad-condition", "under `not`"),
        (f"{A} {B} {C} condition: each(a, b) and c", "bad-condition", "no step can follow"),
        (f"{A} {B} {step('c', 'finding x {}')} condition: c and each(a, b)", "bad-condition", "has findings"),
        (
            f'steps g for p in ["1", "2"] {{ {A} {B} condition: not each(a, b) }} condition: not g',
            "bad-condition",
            "in a group that stands under `not`",
        ),
        (f"{A} {B} condition: each(a, b, a)", "step-used-twice", "named twice"),
        (
            f'{step("a", "capture id = body")} {B} http undo {{ DELETE "/" + id cleanup: true }} '
            "condition: each(a, b)",
            "bad-cleanup",
            "is gone",
        ),
    ],
)
def test_a_misplaced_each_draws_one_error(items, code, words):
    [error] = analyse(source(items)).diagnostics
    assert error.code == code
    assert words in error.message


def test_a_part_sees_no_capture_of_another():
    items = f'{step("a", "capture id = body")} http b {{ GET "/" + id }} condition: each(a, b)'
    assert not analyse(source(items)).rules


def test_the_word_is_not_reserved():
    [rule] = analyse(source(f"{step('each')} {B} condition: each(each, b)")).rules
    assert len(evaluate(rule, lambda _: Answer(body=b"acme")).findings) == 2


def test_the_formatter_keeps_it():
    text = format_tree(analyse(source(f"{A} {B} {C} condition: each( a,b or c )")).tree)
    assert "  condition: each(a, b or c)\n" in text


@pytest.mark.parametrize(("condition", "has_flow"), [("each(a, b, c)", False), ("each(a and b, c)", True)])
def test_single_steps_need_no_flow_on_nuclei(condition, has_flow):
    [output] = compile_outputs(source(f"{A} {B} {C} condition: {condition}"), "parts.pql", "nuclei")
    assert ("flow:" in output.text) == has_flow


def test_xray_gets_a_file_for_each_part():
    outputs = compile_outputs(source(f"{A} {B} {C} condition: each(a or b, c)"), "parts.pql", "xray")
    assert len(outputs) == 2


def test_a_target_that_does_not_list_it_refuses_it():
    analysis = analyse(source(f"{A} {B} condition: each(a, b)"))
    report = Report(analysis.source)
    target = Target("old", "", lower=lambda rule, report: {}, file_name=lambda rule: "old.yaml")
    assert not emit(analysis.rules[0], target, report, validate=False)
    assert [each.message for each in report.diagnostics] == ["`each` cannot be compiled for old"]
