"""`policyql lsp`."""

import os
import sys
from importlib.util import find_spec

import click

from policyql.cli.serving import end_at_once_on_closed_pipe, end_at_once_on_interrupt


@click.command("lsp")
# Some clients add this flag by themselves.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def command() -> None:
    """Run the language server on standard input and output."""
    if find_spec("pygls") is None:
        raise click.UsageError("the language server needs pygls: install the `lsp` extra, `policyql[lsp]`")
    from policyql.lsp.server import create_server

    end_at_once_on_interrupt()
    end_at_once_on_closed_pipe()
    server = create_server()
    # pygls closes the stream that it is given, and standard output is still flushed after this command.
    server.start_io(sys.stdin.buffer, os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    sys.exit(server.exit_status)
