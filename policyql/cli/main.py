"""The command group. A command's module is imported only when that command is used."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

import click

from policyql import __version__

# Name to module, in the order of `--help`.
COMMANDS = {
    "compile": "compile",
    "check": "check",
    "test": "test",
    "add-tests": "add_tests",
    "diff": "diff",
    "try": "try_",
    "fmt": "fmt",
    "new": "new",
    "import": "import_",
    "author": "author",
    "tool": "tool",
    "mcp": "mcp",
    "lsp": "lsp",
    "explain": "explain",
    "targets": "targets",
    "completion": "completion",
}
_INTERRUPTED = 130
_CLOSED_PIPE = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = import_module(f"policyql.cli.commands.{COMMANDS[cmd_name]}").command
            command.name = cmd_name
            return command
        from policyql.diagnostics import closest

        if not ctx.resilient_parsing and (meant := closest(cmd_name, COMMANDS)):
            ctx.fail(f"No such command '{cmd_name}'. Did you mean '{meant}'?")
        return None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # With no arguments, click's error is the help page, which must keep its lines.
        with _escaped_errors() if args else nullcontext():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Ends quietly, with the status that a shell gives for the signal; click would exit with 1."""
        try:
            try:
                with _escaped_errors():
                    return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(_CLOSED_PIPE)
        except OSError as error:
            from policyql.cli.console import say

            place = f"{error.filename}: " if error.filename else ""
            say(f"error: {place}{error.strerror or error}")
            _discard_output()
            ctx.exit(2)


@contextmanager
def _escaped_errors() -> Iterator[None]:
    """Usage errors repeat arguments, and a shell's `*` makes an argument of any file's name."""
    try:
        yield
    except click.ClickException as error:
        from policyql.diagnostics.render import escape_controls

        # A new error would lose the usage line and the hints that click's subclasses add.
        error.message = escape_controls(error.message)  # type: ignore[misc]
        raise


def _discard_output() -> None:
    """Keeps Python from complaining when it flushes the streams again at exit."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None and stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", "-V", message="policyql %(version)s")
def main() -> None:
    """Write a security check once, test it offline, and compile it for nuclei or xray.

    PATH is a file, a folder (searched recursively) or - for standard input. The exit status is 0 on
    success, 1 for a fault in a rule or a failed test, and 2 for wrong usage or an unreadable path.
    """


def run() -> None:
    # Python leaves a stream as None if the caller closed it.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    # YAML and rules are UTF-8 with LF, whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    # Trees hold no cycles, and the default threshold makes the collector rescan them again and again.
    gc.set_threshold(100_000, 50, 50)
    try:
        main(prog_name="policyql")
    finally:
        # Spares the collections at exit, which would only look through memory that is about to be returned.
        gc.freeze()
