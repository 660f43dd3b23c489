"""`policyql fmt`."""

import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import click

from policyql.cli.console import exit_status, say, show_diagnostics, with_progress
from policyql.cli.files import RULE_SUFFIXES, InputFile, find_inputs, unreadable, unwritable
from policyql.cli.settings import jobs_option, paths_argument
from policyql.cli.workers import ordered_map
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import count, escape_controls
from policyql.formatter import format_source
from policyql.pipeline import open_source
from policyql.source import encode_like
from policyql.writing import edit_in_place

_Mode = Literal["write", "check", "diff"]


class _Result(NamedTuple):
    diagnostics: Sequence[Diagnostic] = ()
    changed: bool = False
    output: bytes = b""
    # What to write to the file. A worker does not write, since it may be ended at any moment.
    content: bytes | None = None


@click.command()
@paths_argument
@click.option("--check", is_flag=True, help="Write nothing; list the files that would change, and fail.")
@click.option("--diff", is_flag=True, help="Like --check, but print the changes.")
@jobs_option
def command(paths: tuple[str, ...], check: bool, diff: bool, jobs: int | None) -> None:
    """Rewrite rules in the one layout. Standard input goes to standard output."""
    mode: _Mode = "write"
    if check or diff:
        mode = "diff" if diff else "check"
    files, diagnostics = find_inputs(paths, RULE_SUFFIXES)
    results = list(with_progress(ordered_map(partial(_format, mode), files, jobs), files, "formatting"))
    results = [_save(file, result) for file, result in zip(files, results, strict=True)]
    click.echo(b"".join(result.output for result in results), nl=False)
    diagnostics += [found for result in results for found in result.diagnostics]
    show_diagnostics(diagnostics)
    changed = sum(result.changed for result in results)
    if changed:
        say(f"{count(changed, 'file')} {'reformatted' if mode == 'write' else 'would be reformatted'}")
    sys.exit(exit_status(diagnostics, failed=changed > 0 and mode != "write"))


def _format(mode: _Mode, file: InputFile) -> _Result:
    try:
        original = file.read()
    except OSError as error:
        return _Result([unreadable(file.name, error)])
    report = open_source(original, file.name)
    text = None if report.error_count else format_source(report.source, report)
    if text is None:
        return _Result(report.diagnostics)
    if mode == "write" and file.content is not None:
        return _Result(output=_for_reading(text) if sys.stdout.isatty() else encode_like(original, text))
    if text == report.source.text:
        return _Result()
    if mode != "write":
        name = escape_controls(file.name)
        shown = _diff(name, report.source.text, text) if mode == "diff" else f"{name}\n"
        return _Result(changed=True, output=_for_reading(shown))
    return _Result(changed=True, content=encode_like(original, text))


def _save(file: InputFile, result: _Result) -> _Result:
    if result.content is None:
        return result
    try:
        edit_in_place(Path(file.name), result.content)
    except OSError as error:
        return _Result([unwritable(file.name, error)])
    return result


def _for_reading(text: str) -> bytes:
    return escape_controls(text, keep="\n\t").encode()


def _diff(name: str, before: str, after: str) -> str:
    from difflib import unified_diff

    # `splitlines` would also split at form feeds and U+2028.
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = unified_diff(old, new, name, name)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
