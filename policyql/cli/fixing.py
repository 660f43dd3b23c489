"""`check --fix` applies safe fixes until none is left, and `test --fix` adds the tests that are offered."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from policyql.cli.analysis import Options, analyse_file
from policyql.cli.console import say
from policyql.cli.files import InputFile, unwritable
from policyql.diagnostics import Diagnostic, has_errors
from policyql.diagnostics.fixes import apply_safe_fixes
from policyql.diagnostics.render import count
from policyql.source import encode_like
from policyql.syntax import looks_like_yaml
from policyql.writing import edit_in_place

if TYPE_CHECKING:
    from policyql.cli.tested import Tested

# One fix may uncover another, as when a rule first parses.
_ROUNDS = 10


def fix_files(files: Sequence[InputFile], options: Options) -> list[Diagnostic]:
    """Returns a diagnostic for each file that could not be rewritten."""
    faults = []
    for file in files:
        try:
            _fix(file, options)
        except OSError as error:
            faults.append(unwritable(file.name, error))
    return faults


def _fix(file: InputFile, options: Options) -> None:
    original = file.read()
    content: str | bytes = original
    total = 0
    for _ in range(_ROUNDS):
        analysis = analyse_file(file, content, options)
        # A fix is PolicyQL text, which has no place in YAML.
        if looks_like_yaml(analysis.source):
            break
        text, applied = apply_safe_fixes(analysis.source.text, analysis.diagnostics)
        if not applied:
            break
        content, total = text, total + applied
    if isinstance(content, str):
        edit_in_place(Path(file.name), encode_like(original, content))
        say(f"fixed {count(total, 'problem')} in {file.name}")


def add_offered_tests(tested: Sequence["Tested"], options: Options) -> list[Diagnostic]:
    """`test --fix`. Returns a diagnostic for each file that could not be rewritten."""
    from policyql.testing.generation.insertion import with_insertions

    faults = []
    for file, diagnostics, *_ in tested:
        edits = [found.fix for found in diagnostics if found.fix and found.code == "untested-clause"]
        try:
            if not edits:
                continue
            content = with_insertions(file.read(), edits)
            if has_errors(analyse_file(file, content, options).diagnostics):
                raise OSError("it would have an error with the new tests")
            edit_in_place(Path(file.name), content)
            say(f"added {count(len(edits), 'test')} to {file.name}")
        except OSError as error:
            faults.append(unwritable(file.name, error))
    return faults
