"""`policyql completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands.

    \b
    bash:  eval "$(policyql completion bash)"
    zsh:   eval "$(policyql completion zsh)"
    fish:  policyql completion fish | source
    """
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "policyql", "_POLICYQL_COMPLETE").source())
