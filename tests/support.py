"""Helpers that tests in every folder use."""

import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from policyql.cli.main import main
from policyql.diagnostics import has_errors
from policyql.pipeline import analyse

ROOT = Path(__file__).parent.parent
# Public test data that is kept beside the checkout; a plain clone has none.
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
# The command, for tests that need a process of its own.
POLICYQL = [sys.executable, "-m", "policyql"]


def typed_rule(text):
    """The typed form of the one rule in `text`, which must have no error."""
    analysis = analyse(text)
    assert not has_errors(analysis.diagnostics), "\n".join(map(str, analysis.diagnostics))
    [rule] = analysis.rules
    return rule


def rule_with(items):
    """A rule's text, with the required fields filled in."""
    return f'rule sample {{\n  name: "Sample"\n  severity: info\n{items}\n}}\n'


def needs(thing):
    """The path of a program (given by name) or of a file or folder. Skips the test if it is missing."""
    found = shutil.which(thing) if isinstance(thing, str) else thing if thing.exists() else None
    if found is None:
        pytest.skip(f"{thing} is missing")
    return Path(found)


def run_cli(*arguments, input=None, env=None):
    """Runs the command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    words = [str(argument) for argument in arguments]
    return CliRunner().invoke(main, words, input=input, env=env, prog_name="policyql", catch_exceptions=False)
