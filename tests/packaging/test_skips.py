"""Which skips fail CI, tried on a small checkout with and without test data beside it."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

CASES = """
from tests.support import CORPUS, needs

def test_corpus():
    needs(CORPUS / "nuclei")

def test_program():
    needs("a-program-that-nobody-has")
"""


@pytest.mark.parametrize(
    ("ci", "beside", "outcomes"),
    [
        ("true", "other", ["SKIPPED", "FAILED"]),
        ("true", "shared", ["FAILED", "FAILED"]),
        ("true", "shared/corpus/nuclei", ["PASSED", "FAILED"]),
        ("", "shared", ["SKIPPED", "SKIPPED"]),
    ],
)
def test_in_ci_only_a_clone_without_shared_data_may_skip(tmp_path, ci, beside, outcomes):
    (tmp_path / beside).mkdir(parents=True)
    tests = tmp_path / "checkout/tests"
    shutil.copytree(ROOT / "tests/engines", tests / "engines")
    for name in ("conftest.py", "support.py"):
        shutil.copy(ROOT / "tests" / name, tests)
    (tests / "__init__.py").touch()
    (tests / "test_cases.py").write_text(CASES)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "tests/test_cases.py"],
        cwd=tests.parent, env=os.environ | {"CI": ci}, capture_output=True, text=True,
    )  # fmt: skip
    assert re.findall(r"::test_\w+ ([A-Z]+)", done.stdout) == outcomes, done.stdout


def test_the_corpus_tests_skip_on_a_plain_clone(tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("tests", "benchmarks"):
        shutil.copytree(ROOT / name, checkout / name)
    chosen = ["tests/corpus/test_sample.py", "tests/engines/test_xray_runner.py::test_official_pocs_load"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", *chosen],
        cwd=checkout, env=os.environ | {"CI": "true"}, capture_output=True, text=True,
    )  # fmt: skip
    assert (done.returncode, "SKIPPED" in done.stdout, "PASSED" in done.stdout) == (0, True, False), (
        done.stdout
    )
