"""Libraries, findings and rules of several files, through the commands and the Python API."""

import json
from pathlib import Path

import pytest

import policyql
from policyql.backends import Target
from policyql.engines.loopback.server import Loopback
from policyql.evaluator import Answer
from tests.constructs.cases import dialogues, lists, policies
from tests.support import run_cli

LIBRARY = """let pages = lines("pages.txt")

define is_acme(text: string) = text contains "acme_build_id"
"""
RULE = """use "../lib/acme.pql" as acme

rule acme-pages {
  name: "Acme pages"
  severity: low

  http page for each path in acme.pages {
    GET path
    match status == 200 and acme.is_acme(body)

    finding open {
      capture builds = extract_all(body, `id=([0-9]+)`)
      report path, builds
    }
    finding debug {
      severity: high
      match body contains "debug"
    }
  }

  test "open" fires { otherwise { body: "acme_build_id=1 debug" } }
  test "other" silent { otherwise { body: "hello" } }
}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    files = {"policyql.toml": "", "lib/acme.pql": LIBRARY, "lib/pages.txt": "/a\n/b\n", "rules/a.pql": RULE}
    for name, text in files.items():
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def url():
    answers = {b"/a": Answer(body=b"acme_build_id=1 id=22"), b"/b": Answer(body=b"acme_build_id debug")}
    with Loopback() as loopback:
        endpoint = loopback.open()
        endpoint.play(lambda message: answers[message.target])
        yield endpoint.url()


@pytest.mark.parametrize("command", ["check", "test"])
def test_a_folder_may_hold_libraries(command):
    result = run_cli(command, ".")
    assert result.exit_code == 0, result.output
    assert "1 rule" in result.output


def test_a_rule_reads_its_library_from_any_folder(monkeypatch):
    monkeypatch.chdir("rules")
    assert run_cli("check", "a.pql").exit_code == 0
    assert run_cli("check", "-", input=RULE).exit_code == 0


def test_a_library_outside_the_project_is_refused():
    Path("../acme.pql").write_text(LIBRARY)
    Path("rules/a.pql").write_text(RULE.replace("../lib/", "../../"))
    assert "it is outside the project" in run_cli("check", "rules").stderr


def test_a_rule_may_give_several_files():
    assert run_cli("compile", ".", "--target", "nuclei", "-o", "out").exit_code == 0
    files = policyql.compile_files(RULE, filename="rules/a.pql", loader=lambda name: Path(name).read_bytes())
    assert sorted(path.name for path in Path("out").iterdir()) == sorted(files)
    assert len(files) == 2
    printed = run_cli("compile", "rules", "--target", "nuclei")
    assert printed.stdout == "---\n".join(files.values())
    assert "use -o DIR" in printed.stderr


def test_another_rule_cannot_take_a_finding_s_file():
    Path("rules/b.pql").write_text('rule acme-pages_debug { name: "B" severity: low http a { GET "/" } }')
    result = run_cli("compile", ".", "--target", "nuclei", "-o", "out")
    assert (result.exit_code, "duplicate-id" in result.stderr, Path("out").exists()) == (1, True, False)


def test_a_library_alone_compiles_to_nothing():
    result = run_cli("compile", "lib", "--target", "nuclei")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "no rule to compile" in result.stderr


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_a_fault_in_a_library_names_both_files(form):
    Path("lib/acme.pql").write_text(LIBRARY.replace('"acme_build_id"', "7"))
    result = run_cli("check", "rules", "--format", form)
    assert result.exit_code == 1
    assert "rules/a.pql" in result.output
    assert "lib/acme.pql" in result.output


def test_the_python_api_reads_nothing_without_a_loader():
    assert "bad-use" in [found.code for found in policyql.check(RULE, filename="rules/a.pql")]


def test_try_lists_its_findings(url):
    printed = json.loads(run_cli("try", "rules/a.pql", url, "--format", "json").stdout)
    assert [(each["name"], each["severity"], each["reported"]) for each in printed["findings"]] == [
        ("open", "low", {"path": "/a", "builds": ["1", "22"]}),
        ("debug", "high", {}),
    ]
    assert printed["reported"] == printed["findings"][0]["reported"]
    assert run_cli("try", "rules/a.pql", url).stdout.endswith(
        "acme-pages: fired\n  open (low)\n    path: /a\n    builds: 1\n    builds: 22\n  debug (high)\n"
    )


def test_a_recorded_test_passes(url):
    recorded = run_cli("try", "rules/a.pql", url, "--record")
    assert recorded.exit_code == 0, recorded.output
    Path("rules/a.pql").write_text(RULE.removesuffix("}\n") + recorded.stdout + "}\n")
    assert "tests: 3 passed" in run_cli("test", "rules").stdout


def test_a_plug_in_of_the_first_release_refuses_each_newer_construct(monkeypatch):
    plug_in = Target("old", "", lambda rule, report: {}, lambda rule: "a", str)
    monkeypatch.setattr("policyql.pipeline.load_target", lambda name: plug_in)
    # The checker expands these to what that release had.
    expanded = ("form", "json-body", "for-combinations", "definitions", "any-constant-list")
    for case in (*dialogues.CASES, *lists.CASES, *policies.CASES):
        errors = {found.code for found in policyql.check(case.source, "old") if found.severity == "error"}
        assert errors == (set() if case.name in expanded else {"old-unsupported"}), case.name
