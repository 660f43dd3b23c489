"""Diagnostics and progress on standard error, results on standard output, and the exit status.

Names and rules are other people's text, so control characters are spelt out here, as they are printed.
"""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TextIO, TypeVar

import click

from policyql.cli.files import PATH_FAULTS
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import escape_controls, render

T = TypeVar("T")

# A run that ends sooner shows no bar, and so does not pay for importing rich.
_PROGRESS_DELAY = 0.5
_SHOWN_PER_FILE = 200


def uses_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    """One line on standard error, whatever `text` holds. It appears above a progress bar."""
    _write_error(escape_controls(text) + "\n")


def say_lines(text: str) -> None:
    """Like `say`, for a text whose line breaks and tabs are its own, such as a rule."""
    _write_error(escape_controls(text.removesuffix("\n"), keep="\n\t") + "\n")


def _write_error(text: str) -> None:
    # One write, so that the lines of several threads stay apart.
    sys.stderr.write(text)


def print_document(text: str) -> None:
    """A rule or a template on standard output: exact for a file or a pipe, and harmless for a terminal."""
    sys.stdout.write(escape_controls(text, keep="\n\t") if sys.stdout.isatty() else text)


def show_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    colour = uses_colour(sys.__stderr__ or sys.stderr) and sys.stderr.isatty()
    for file, group in groupby(diagnostics, lambda found: found.file):
        of_file = list(group)
        # Errors are the last to be left out.
        hidden = set(sorted(of_file, key=lambda found: found.severity != "error")[_SHOWN_PER_FILE:])
        for diagnostic in of_file:
            if diagnostic not in hidden:
                _write_error(render(diagnostic, colour) + "\n\n")
        if hidden:
            say(f"and {len(hidden):,} more in {file}; `check --format json` lists all")
            say("")


def print_json(diagnostics: Iterable[Diagnostic], **more: object) -> None:
    """The one JSON object of `--format json`."""
    import json

    click.echo(json.dumps({"diagnostics": [found.to_json() for found in diagnostics], **more}, indent=2))


def exit_status(diagnostics: Iterable[Diagnostic], *, strict: bool = False, failed: bool = False) -> int:
    failing = ("error", "warning") if strict else ("error",)
    codes = {found.code for found in diagnostics if found.severity in failing}
    if codes.intersection(PATH_FAULTS):
        return 2
    return 1 if codes or failed else 0


def with_progress(results: Iterable[T], of: Sequence[object], label: str) -> Iterator[T]:
    """Passes `results` through, with a bar on a terminal once the run proves long."""
    remaining = iter(results)
    deadline = time.monotonic() + _PROGRESS_DELAY
    watched = sys.stderr.isatty()
    for done, result in enumerate(remaining, 1):
        yield result
        if watched and done < len(of) and time.monotonic() > deadline:
            yield from _with_bar(remaining, done, len(of), label)


def _with_bar(results: Iterator[T], done: int, total: int, label: str) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True, soft_wrap=True)
    # Results that go to a file or a pipe must not be drawn above the bar.
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(label, total=total, completed=done)
        for result in results:
            yield result
            progress.advance(task)
