"""Runs the commands as a user would, on a copy of the templates, and damages what they wrote tests for."""

import json
import os
import resource
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from benchmarks.corpus.damage import damaged
from benchmarks.corpus.entries import Entry
from policyql.cli.files import InputFile
from policyql.diagnostics import has_errors
from policyql.pipeline import Analysis, analyse
from policyql.source import TESTS_SUFFIX
from policyql.testing import run_rule
from tests.engines.programs import engine


class Finished(NamedTuple):
    """What a command printed as JSON, and the processor time that it took."""

    results: list[dict[str, Any]]
    diagnostics: list[dict[str, Any]]
    seconds: float


class Catch(NamedTuple):
    file: str
    kind: str
    is_caught: bool


def policyql(folder: Path, *arguments: str) -> Finished:
    path = os.environ["PATH"]
    if "nuclei" in arguments:
        path = os.pathsep.join([str(engine("nuclei").parent), str(engine("interactsh-server").parent), path])
    before = _children_seconds()
    finished = subprocess.run(
        [sys.executable, "-m", "policyql", *arguments, "--format", "json"],
        cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True, check=False,
    )  # fmt: skip
    if not finished.stdout:
        raise RuntimeError(f"`policyql {arguments[0]}` failed: {finished.stderr}")
    printed = json.loads(finished.stdout)
    return Finished(printed["results"], printed["diagnostics"], _children_seconds() - before)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def copy_templates(entries: Sequence[Entry], folder: Path) -> None:
    """With the `helpers` folder that holds their word lists."""
    for entry in entries:
        (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(entry.file.name, folder / entry.name)
    for root in {Path(entry.file.root) for entry in entries if entry.file.root}:
        if (root / "helpers").is_dir():
            shutil.copytree(root / "helpers", folder / "helpers", dirs_exist_ok=True)


def catches(seed: int, folder: Path, result: dict[str, Any]) -> list[Catch]:
    """For one result of `add-tests`: each kind of damage, and whether the tests notice it."""
    file = InputFile(str(folder / result["file"]), str(folder))
    copies = damaged(file.read().decode(), Random(f"{seed} {result['rule']}"), file.read_word_list)
    return [
        Catch(result["file"], kind, _fails(file, folder / result["output"], text)) for kind, text in copies
    ]


def _fails(file: InputFile, tests: Path, text: str) -> bool:
    """Tests that no longer compile, as when they name a finding that is gone, fail too."""
    if tests.name.endswith(TESTS_SUFFIX):
        analysis = analyse(
            tests.read_bytes(), str(tests), loader=lambda _: text, read_word_list=file.read_word_list
        )
    else:
        analysis = analyse(text)
    return has_errors(analysis.diagnostics) or not all(_verdicts(analysis))


def _verdicts(analysis: Analysis) -> Iterator[bool]:
    for rule in (*analysis.rules, *(each.rule for each in analysis.templates)):
        yield rule is not None and all(each.passed for each in run_rule(rule, analysis.sources, decoys=False))


def verdicts(run: Finished) -> Counter[str]:
    tests = (each for each in run.results if each["kind"] == "test")
    return Counter(
        "skipped" if each.get("skipped") else "passed" if each["passed"] else "failed" for each in tests
    )
