"""`policyql mcp`."""

import click

from policyql.cli.model_options import allow_option, chosen_grants, grant_options, required_target_option
from policyql.cli.serving import end_at_once_on_interrupt
from policyql.cli.settings import chosen_targets, project_settings


@click.command()
@required_target_option
@allow_option
@grant_options
def command(
    named: tuple[str, ...], allow: tuple[str, ...], allow_policy: bool, libraries: tuple[str, ...]
) -> None:
    """Serve check, test, compile and the language guide to an MCP client, on standard input and output."""
    targets = chosen_targets(named, project_settings())
    grants = chosen_grants(allow_policy, libraries)
    try:
        from policyql.llm.mcp_server import build_server
    except ImportError as error:
        raise click.UsageError(f"version 2 of `mcp` is needed ({error}); install `policyql[mcp]`") from None
    end_at_once_on_interrupt()
    try:
        build_server(targets, allow, grants).run()
    except ExceptionGroup as errors:
        # A client that has gone is a closed pipe, as for any command, but the SDK's task group wraps it.
        _, others = errors.split(BrokenPipeError)
        if others:
            raise
        raise BrokenPipeError from None
