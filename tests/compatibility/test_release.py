"""What was written against release 0.1.0 keeps working. surface.py says where the data came from."""

import dataclasses
import json
from importlib import import_module

import pytest

import policyql
from policyql import backends
from policyql.settings import find_settings
from tests.compatibility import surface
from tests.compatibility.surface import RELEASE
from tests.support import run_cli, typed_rule


def frozen(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def each_of(name):
    table = frozen(name)
    return pytest.mark.parametrize(("name", "released"), table.items(), ids=list(table))


@each_of("names")
def test_a_name_takes_the_calls_that_it_took(name, released):
    module, _, attribute = name.partition(":")
    thing = getattr(import_module(module), attribute)
    assert set(released["members"]) <= set(surface.members_of(thing))
    if released["parameters"] is None:
        return
    old, new = released["parameters"], surface.parameters_of(thing)
    positional = [name for name, kind, _ in old if kind.startswith("POSITIONAL")]
    assert [name for name, kind, _ in new if kind.startswith("POSITIONAL")][: len(positional)] == positional
    assert {name for name, *_ in old} <= {name for name, *_ in new}
    assert {name for name, _, required in new if required} <= {name for name, _, required in old if required}


@each_of("commands")
def test_a_command_has_its_flags(name, released):
    assert set(released) <= set(dict(surface.commands())[name])


def test_json_output_has_its_fields(in_scratch_folder):
    current = surface.json_fields()
    for command, fields in frozen("fields").items():
        assert set(fields) <= set(current[command]), command


@each_of("words")
def test_a_later_keyword_is_still_a_name(name, released):
    errors = {position: surface.errors_in(surface.with_word(name, position)) for position in released}
    assert errors == {position: [] for position in released}


@each_of("targets")
def test_a_rule_compiles_where_it_did(name, released):
    for target in released:
        assert policyql.compile((RELEASE / "rules" / name).read_text(), target)


def test_rules_keep_the_verdicts_of_their_own_tests():
    result = run_cli("test", str(RELEASE / "rules"), "--jobs", "1")
    assert result.exit_code == 0, result.output


def test_the_example_plug_in_works(tmp_path, monkeypatch, request):
    installed = tmp_path / "released_paths-0.1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: released-paths\nVersion: 0.1.0\n")
    (installed / "entry_points.txt").write_text("[policyql.targets]\nreleased = released_paths:TARGET\n")
    (tmp_path / "released_paths.py").write_text((RELEASE / "policyql_paths.py").read_text())
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(backends.load_target.cache_clear)
    rule = 'rule a { name: "A" severity: low %s }'
    assert policyql.compile(rule % 'http s for p in ["/a", "/b"] { GET p }', "released") == "GET /a\nGET /b\n"
    with pytest.raises(policyql.CompileError) as refusal:
        policyql.compile(rule % 'tcp s { send: "a" }', "released")
    assert [found.code for found in refusal.value.diagnostics] == ["paths-unsupported"]


@pytest.mark.parametrize(
    ("file", "head", "lints"),
    [("policyql.toml", "", "lints"), ("pyproject.toml", "[tool.policyql]", "tool.policyql.lints")],
)
def test_settings_still_open(tmp_path, file, head, lints):
    levels = 'unused-name = "error"\nexact-json-spacing = "off"'
    (tmp_path / file).write_text(f'{head}\ntargets = ["xray"]\nauthor = "a team"\n[{lints}]\n{levels}\n')
    settings = find_settings(tmp_path)
    assert (settings.targets, settings.author) == (("xray",), "a team")
    assert settings.levels == {"unused-name": "error", "exact-json-spacing": None}


def test_the_typed_rule_is_still_made_of_dataclasses():
    rule = typed_rule('rule a { name: "A" severity: low http s { GET "/" } }')
    assert dataclasses.replace(rule, id="b") == rule.replace(id="b") != rule
    assert [each.name for each in dataclasses.fields(rule.info)][:2] == ["name", "severity"]
    assert dataclasses.asdict(rule)["info"]["name"] == "A"
