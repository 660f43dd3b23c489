"""Every code's message, as the user sees it. UPDATE_GOLDEN=1 rewrites the expected files."""

import os
import re
import shlex
from pathlib import Path

import pytest

from policyql import limits
from policyql.backends.nuclei import TARGET as NUCLEI
from policyql.diagnostics.catalog import entries
from tests.support import ROOT, rule_with, run_cli

GOLDEN = Path(__file__).parent / "golden"
MISTAKES = Path(__file__).parent / "mistakes"


def _step(head, line):
    return rule_with(f'  http page{head} {{\n    GET "/"\n    {line}\n  }}').encode()


# Inputs too large or too odd to print in `policyql explain`: the command, and the bytes of example.pql.
UNPRINTABLE = {
    "bad-encoding": ("check", _step("", 'match title == "Caf\xe9"').decode().encode("cp1252")),
    "file-too-large": ("check", b"#" * (limits.FILE_BYTES + 1)),
    "too-deep": ("check", _step("", f"match {'(' * 70}true{')' * 70}")),
    "loop-too-large": ("check", _step(f" for n in [{'1, ' * 10_001}]", "match status == n")),
    "constant-too-large": ("check", _step("", f'match body == {"hex(" * 30}"a"{")" * 30}')),
    "unreadable-path": ("check absent.pql", _step("", 'match body contains "acme_worker_pool"')),
    "unwritable-path": ("compile --target nuclei -o example.pql/out", _step("", "match status == 200")),
    "invalid-output": ("compile --target nuclei --validate", _step("", "match status == 200")),
}


def run_example(command, content, extension="pql"):
    name = f"example.{extension}"
    Path(name).write_bytes(content)
    result = run_cli(*shlex.split(command), name)
    return result.stderr + (result.stdout if command.startswith("test") else "")


def assert_golden(path, actual):
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(actual, encoding="utf-8")
    assert actual == path.read_text(encoding="utf-8")


pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.mark.parametrize("code", entries())
def test_message(code, monkeypatch):
    entry = entries()[code]
    command, content = UNPRINTABLE.get(code, (entry.command, entry.wrong.encode()))
    assert content, f"{code} has no example"
    if code == "invalid-output":
        broken = NUCLEI._replace(lower=lambda rule, report: NUCLEI.lower(rule, report) | {"id": "a b"})
        monkeypatch.setattr("policyql.pipeline.load_target", lambda name: broken)
    output = run_example(command, content, entry.extension)
    assert (code if entry.kind == "decoy" else f"{entry.kind}[{code}]") in output
    assert_golden(GOLDEN / f"{code}.txt", output)


@pytest.mark.parametrize("code", [code for code, entry in entries().items() if entry.right])
def test_repaired_example_is_clean(code):
    entry = entries()[code]
    output = run_example(entry.command, entry.right.encode(), entry.extension)
    assert f"[{code}]" not in output
    assert "error[" not in output


@pytest.mark.parametrize("path", sorted(MISTAKES.glob("*.pql")), ids=lambda path: path.stem)
def test_common_mistakes_get_their_own_remedy(path):
    assert_golden(path.with_suffix(".txt"), run_example("check", path.read_bytes()))


@pytest.mark.parametrize("code", entries())
def test_explain(code):
    result = run_cli("explain", code)
    assert result.exit_code == 0
    assert entries()[code].summary in result.stdout


def test_catalogue_and_source_name_the_same_codes():
    source = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "policyql").rglob("*.py"))
    reported = set(re.findall(r'report\.(?:error|warning|note)\(\s*"([a-z0-9-]+)",', source))
    assert reported - set(entries()) == set()
    assert {code for code in entries() if f'"{code}"' not in source} == set()


def test_no_golden_file_is_left_over():
    assert {path.stem for path in GOLDEN.glob("*.txt")} - set(entries()) == set()
