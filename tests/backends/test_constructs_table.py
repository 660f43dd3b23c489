"""The language is data: a new row needs no other edit to be checked, run, and refused by each target."""

import pytest

import policyql
from policyql import backends, ir, pipeline
from policyql.analysis.constructs import all_constructs
from policyql.backends import Target
from policyql.backends.target import FIRST_CONSTRUCTS
from policyql.evaluator import Answer, evaluate
from policyql.functions.table import BUILTINS, Builtin, Group, Parameter
from tests.support import rule_with, run_cli, typed_rule

ROWS = {
    'mirror(body) == "cba"': Builtin(
        "mirror", Group.TEXT, (Parameter("s"),), ir.Type.STRING, "Backwards.", lambda s: s[::-1]
    ),
    "byte_sum(body) == 294": Builtin("byte_sum", Group.TEXT, (Parameter("s"),), ir.Type.INT, "The sum.", sum),
}


def lower_loudly(rule, report):
    report.warning("plain-loud", rule.span, "this rule is loud", "whisper")
    return {"id": rule.id}


PLAIN = Target(
    "plain",
    "a plug-in",
    lower_loudly,
    lambda rule: f"{rule.id}.yaml",
    unsupported={"redirects": "it follows none"},
    codes={"plain-loud": "Loud rules wake the operator."},
)


@pytest.fixture(autouse=True)
def plug_in(monkeypatch):
    built_in = backends.load_target
    for module in (backends, pipeline):
        monkeypatch.setattr(module, "load_target", lambda name: PLAIN if name == "plain" else built_in(name))
    monkeypatch.setattr(backends, "target_names", lambda: ["nuclei", "xray", "plain"])


def errors(text, target):
    return [found for found in policyql.check(text, target) if found.severity == "error"]


@pytest.mark.parametrize("target", ["nuclei", "xray", "plain"])
@pytest.mark.parametrize("test", ROWS)
def test_a_new_row_runs_and_each_target_refuses_it(monkeypatch, request, test, target):
    row = ROWS[test]
    all_constructs.cache_clear()
    request.addfinalizer(all_constructs.cache_clear)
    monkeypatch.setitem(BUILTINS, row.name, row)
    text = rule_with(f'http page {{ GET "/" match {test} }}')
    assert evaluate(typed_rule(text), lambda message: Answer(body=b"abc")).fired
    assert not evaluate(typed_rule(text), lambda message: Answer(body=b"abd")).fired
    [error] = errors(text, target)
    assert (error.code, error.message) == (
        f"{target}-unsupported",
        f"`{row.name}` cannot be compiled for {target}",
    )
    assert error.excerpt[error.column - 1 : error.end_column - 1] == f"{row.name}(body)"


def test_what_a_plug_in_declares_unsupported_is_refused():
    assert not errors(rule_with('http page { GET "/" redirects: false }'), "plain")
    [error] = errors(rule_with('http page { GET "/" redirects: true }'), "plain")
    assert (error.code, error.help) == ("plain-unsupported", "it follows none")


def test_a_plug_in_gets_the_limit_on_growth():
    lets = "".join(f"let v{n + 1} = v{n} + v{n}\n" for n in range(40))
    text = rule_with(f'let v0 = random_string(8)\n{lets} http page {{ POST "/" body: v40 }}')
    assert [error.code for error in errors(text, "plain")] == ["constant-too-large"]


def test_the_code_of_a_plug_in_can_be_allowed_and_explained():
    def codes(items):
        return {
            found.code for found in policyql.check(rule_with(f'{items} http page {{ GET "/" }}'), "plain")
        }

    assert "plain-loud" in codes("")
    assert codes('allow: ["plain-loud"]').isdisjoint({"plain-loud", "unknown-allow"})
    assert "unknown-allow" in codes('allow: ["plane-loud"]')
    assert "Loud rules wake the operator." in run_cli("explain", "plain-loud").stdout


def test_the_first_constructs_all_exist():
    assert FIRST_CONSTRUCTS.issubset(all_constructs())
