"""`policyql lsp`."""

from importlib.util import find_spec

import click


@click.command("lsp")
# Some clients add this flag by themselves.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def command() -> None:
    """Run the language server on standard input and output."""
    if find_spec("pygls") is None:
        raise click.UsageError("the language server needs pygls: install the `lsp` extra, `policyql[lsp]`")
    from policyql.lsp.server import create_server

    create_server().start_io()
