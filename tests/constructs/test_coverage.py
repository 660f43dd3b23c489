"""A construct that is added to the language fails here until it has a case."""

from typing import get_args

import pytest

from policyql import ir
from policyql.diagnostics.catalog import entries
from policyql.functions.operators import ARITHMETIC, COMPARISONS, SEARCHES
from policyql.functions.table import BUILTINS
from tests.constructs.staging import CASES, Ports, analysed
from tests.harness.scanners import SCANNERS


@pytest.fixture(scope="module")
def nodes():
    """Those of the typed rules, so that a call which the compiler folds away does not count."""
    return [
        node for case in CASES for rule in analysed(Ports().fill(case.source)).rules for node in rule.walk()
    ]


def test_names_are_distinct():
    assert len({case.name for case in CASES}) == len(CASES)


def test_every_built_in_with_and_without_its_optional_arguments(nodes):
    used = {(node.function, len(node.arguments)) for node in nodes if isinstance(node, ir.Call)}
    used |= {(node.quantifier, 1) for node in nodes if isinstance(node, ir.Quantified)}
    # `lines` is gone before the typed rule, so the differential runs cover it.
    used.add(("lines", 1))
    for name, builtin in BUILTINS.items():
        parameters = builtin.parameters or ()
        assert {(name, len(parameters)), (name, sum(not each.optional for each in parameters))} <= used


@pytest.mark.parametrize("target", SCANNERS)
def test_every_refusal_and_habit_of_a_target(target):
    shown = {
        codes[target]
        for case in CASES
        for codes in (case.refused, case.habit, case.harmless)
        if target in codes
    }
    assert shown == {code for code, entry in entries().items() if entry.area == target}


def test_every_operator(nodes):
    assert {getattr(node, "operator", "and") for node in nodes} == {
        *ARITHMETIC,
        *COMPARISONS,
        *SEARCHES,
        "and",
        "or",
    }


def test_every_kind_of_node(nodes):
    kinds = {kind for name in ir.__all__ if isinstance(kind := getattr(ir, name), type)} - {ir.Type}
    assert kinds >= set(get_args(ir.Expression))
    assert {type(node) for node in nodes} >= kinds


@pytest.mark.parametrize(
    "plain",
    [ir.HttpRequest("GET", None), ir.TcpRequest(None), ir.Info("", "")],
    ids=lambda plain: type(plain).__name__,
)
def test_every_field_is_set_somewhere(plain, nodes):
    owners = [node for node in nodes if type(node) is type(plain)]
    unset = [
        name for name in plain.compared if all(getattr(each, name) == getattr(plain, name) for each in owners)
    ]
    assert unset == []
