"""What a search of a folder leaves out: `exclude`, other protocols, other YAML and our own output."""

import json
from pathlib import Path

import pytest

from policyql import project
from policyql.cli.files import find_inputs
from tests.cli.samples import DNS, TEMPLATE, rule, write
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

TREE = ["a.pql", "a.old.pql", "drafts/b.pql", "drafts/deep/c.pql", "web/d.old.pql", "web/drafts/e.pql"]
EXAMINING = ["check", "test"]
CONVERTING = ["compile -tnuclei", "import"]


def found(*paths):
    return {Path(file.name).name.split(".")[0] for file in find_inputs(paths)[0]}


def reported(command, *paths):
    result = run_cli(command, *paths, "--format", "json")
    diagnostics = json.loads(result.stdout)["diagnostics"]
    return result.exit_code, [(each["severity"], each["code"]) for each in diagnostics]


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("drafts", "ad"),
        ("drafts/", "ad"),
        ("**/drafts/**", "ad"),
        ("drafts/**", "ade"),
        ("/drafts", "ade"),
        ("./drafts/*", "ade"),
        ("drafts/*.pql", "acde"),
        ("drafts/**/*.pql", "ade"),
        ("*.old.pql", "abce"),
        ("web/[de]*", "abc"),
        ("raft", "abcde"),
    ],
)
def test_exclude(pattern, left):
    for name in TREE:
        write(name, "")
    write("policyql.toml", f'exclude = ["{pattern}"]')
    assert found(".") == set(left)


def test_exclude_counts_from_the_settings_and_yields_to_what_is_named(monkeypatch):
    for name in TREE:
        write(name, "")
    write("policyql.toml", 'exclude = ["web/drafts/**", "drafts/deep/c.pql"]')
    monkeypatch.chdir("web")
    assert found(".") == {"d"}
    assert found(str(Path("..").absolute())) == set("abd")
    assert found("drafts") == found("drafts/e.pql") == {"e"}
    [fault] = find_inputs(["../drafts/deep"])[1]
    assert "that `exclude` lets through" in fault.message


@pytest.mark.parametrize("command", [*EXAMINING, *CONVERTING, "fmt"])
def test_every_command_obeys_exclude(command):
    write("a.pql", rule("a"))
    write("b.yaml", TEMPLATE)
    write("drafts/c.pql", "rule {")
    write("drafts/d.yaml", "]")
    assert run_cli(*command.split(), ".").exit_code == 1
    write("policyql.toml", 'exclude = ["drafts"]')
    assert run_cli(*command.split(), ".").exit_code == 0


@pytest.mark.parametrize("command", EXAMINING)
@pytest.mark.parametrize("protocol", ["dns", "file", "code", "headless", "javascript", "workflows"])
def test_another_protocol_is_skipped_in_a_folder_and_fails_when_named(command, protocol):
    name = write("rules/a.yaml", DNS.replace("dns:", f"{protocol}:"))
    assert reported(command, "rules") == (0, [("note", "unimportable-protocol")])
    for paths in ([name], ["rules", name], [name, "rules"]):
        assert reported(command, *paths) == (1, [("error", "unimportable-protocol")])


@pytest.mark.parametrize("command", CONVERTING)
def test_another_protocol_fails_a_conversion(command):
    write("rules/a.yaml", DNS)
    assert run_cli(*command.split(), "rules").exit_code == 1


@pytest.mark.parametrize("command", [*EXAMINING, *CONVERTING])
@pytest.mark.parametrize("content", ["name: CI\njobs: {}\n", "id: profile\ntags: [cve]\n", "- a\n", ""])
def test_other_yaml_is_skipped_in_a_folder_and_fails_when_named(command, content):
    write("rules/a.yaml", TEMPLATE)
    name = write("rules/other.yml", content)
    result = run_cli(*command.split(), "rules")
    assert (result.exit_code, "skipped: this is neither" in result.stderr) == (0, True)
    assert run_cli(*command.split(), name).exit_code == 1


@pytest.mark.parametrize("command", [*EXAMINING, *CONVERTING])
@pytest.mark.parametrize("content", [TEMPLATE[TEMPLATE.index("http:") :], TEMPLATE + "]"])
def test_a_broken_template_is_not_taken_for_other_yaml(command, content):
    write("rules/a.yaml", content)
    assert run_cli(*command.split(), "rules").exit_code == 1


@pytest.mark.parametrize("command", EXAMINING)
def test_output_is_passed_over_until_it_is_named_or_edited(command):
    write("rules/a.pql", rule("a"))
    write("rules/lookup.yaml", DNS)
    run_cli("compile", "rules", "-tnuclei", "-oout", "--copy-unsupported")
    assert reported(command, ".") == (0, [("note", "unimportable-protocol")])
    assert reported(command, "out") == (0, [])
    assert reported(command, "out", "out/lookup.yaml")[0] == 1
    write("out/a.yaml", Path("out/a.yaml").read_text() + "]")
    assert reported(command, "out") == (1, [("error", "invalid-yaml")])


def test_an_imported_rule_is_a_source():
    run_cli("import", write("a.yaml", TEMPLATE), "-o", "rules")
    assert "1 rule checked" in run_cli("check", "rules").stderr
    assert run_cli("test", "rules").stdout.startswith("1 rule;")


def test_a_file_looks_for_its_project_once(monkeypatch):
    searches = []
    monkeypatch.setattr(project, "project_root", lambda path: searches.append(path) or Path.cwd())
    for name in "bc":
        write(f"{name}.pql", "let x = 1\n")
    write("a.pql", 'use "b.pql" as b\nuse "c.pql" as c\n' + rule("a"))
    assert (run_cli("compile", "a.pql", "-tnuclei").exit_code, len(searches)) == (0, 1)
