"""`policyql mcp`."""

from typing import Any

import click

from policyql.cli.model_options import (
    GrantOptions,
    allow_option,
    chosen_grants,
    grant_options,
    require_reachable,
    required_target_option,
)
from policyql.cli.serving import end_at_once_on_interrupt
from policyql.cli.settings import chosen_targets, project_settings


@click.command()
@required_target_option
@allow_option
@grant_options
def command(named: tuple[str, ...], allow: tuple[str, ...], **options: Any) -> None:
    """Serve check, test, compile and the language guide to an MCP client, on standard input and output."""
    targets = chosen_targets(named, project_settings())
    grants = chosen_grants(GrantOptions(**options))
    require_reachable(grants.servers)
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
