"""The lints know a built-in by its row, and give one that they cannot weigh the benefit of the doubt."""

import pytest

from policyql.diagnostics import Report
from policyql.functions import shapes
from policyql.functions.numbers import Range
from policyql.functions.table import BUILTINS, Builtin, Group, Parameter
from policyql.functions.types import Type
from policyql.lints import lint_rule
from policyql.pipeline import analyse
from policyql.semantics.scope import Place
from policyql.source import Source
from tests.lints.helpers import codes, lint, rule, step

TESTS = {
    Type.BOOL: "{}",
    Type.INT: "{} > 1",
    Type.DURATION: "{} > 2s",
    Type.STRING: '{} == "a"',
    Type.VERSION: '{} < version("2")',
}
SAMPLES = {Type.BOOL: True, Type.INT: 1, Type.DURATION: 1, Type.STRING: b"a", Type.VERSION: b"1"}


@pytest.fixture
def declare(monkeypatch):
    def add(group, parameters, result, **properties):
        row = Builtin("novel", group, parameters, result, "New.", **properties)
        monkeypatch.setitem(BUILTINS, "novel", row)
        if group is Group.RESPONSE:
            # Stands for adding the name to a step kind's row, which the checker has read by now.
            monkeypatch.setattr(Place, "admits", lambda *_: True)

    return add


@pytest.mark.parametrize("result", TESTS)
def test_a_new_response_name_draws_no_warning(declare, result):
    declare(Group.RESPONSE, None, result)
    assert codes(step("match " + TESTS[result].format("novel"))) == ""


@pytest.mark.parametrize("result", TESTS)
def test_a_new_function_of_a_response_draws_no_warning(declare, result):
    declare(Group.TEXT, (Parameter("s"),), result, compute=lambda _: SAMPLES[result])
    assert codes(step("match " + TESTS[result].format("novel(body)"))) == ""
    assert codes(step(f"capture c = novel(body)\nmatch {TESTS[result].format('c')}")) == ""


@pytest.mark.parametrize("result", TESTS)
@pytest.mark.parametrize("group", [Group.RANDOM, Group.TARGET])
def test_a_new_value_gets_a_sample(declare, group, result):
    declare(group, (), result)
    test = {Type.STRING: "body contains v", Type.INT: "body contains string(v)"}.get(result)
    test = test or f'body contains "Grafana" and {TESTS[result].format("v")}'
    assert codes("let v = novel()\n" + step(f"match {test}")) == ""


def test_an_opaque_test_excuses_only_its_own_route(declare):
    declare(Group.RESPONSE, None, Type.BOOL)
    assert codes(step("match novel or status == 200")) == "status-only"


@pytest.mark.parametrize(
    ("result", "properties", "possible", "impossible", "help"),
    [
        (Type.INT, {"range": Range(0, 9)}, ">= 9", "> 9", "is between 0 and 9"),
        (Type.STRING, {"shape": shapes.digest(4)}, '== "12ab"', '== "12a"', "gives 4 lower-case hex digits"),
        (Type.STRING, {"shape": shapes.made_of(b"xy")}, 'contains "yx"', 'contains "xz"', "never holds `z`"),
    ],
)
def test_dead_logic_follows_from_the_row(declare, result, properties, possible, impossible, help):
    declare(Group.RESPONSE, None, result, **properties)
    assert codes(step(f"match novel {possible}")) == ""
    [found] = lint(rule(step(f"match novel {impossible}")))
    assert (found.code, found.help) == ("dead-logic", f"`novel` {help}")


@pytest.mark.parametrize(("name", "is_offered"), [("a.pql", True), ("a.YAML", False), ("a.Yml", False)])
def test_no_edit_is_offered_for_yaml(name, is_offered):
    [typed] = analyse(text := rule(step('match body contains "Grafana"', 'DELETE "/users/1"'))).rules
    lint_rule(typed, report := Report(Source(text, name)))
    [found] = report.diagnostics
    assert (found.fix is not None) == is_offered
