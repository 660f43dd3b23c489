"""`policyql targets`."""

from collections.abc import Mapping
from textwrap import fill

import click

from policyql.backends import Target, TargetError, load_target, target_names
from policyql.cli.console import say


@click.command()
def command() -> None:
    """List the scanners, and what each cannot do."""
    pages = []
    for name in target_names():
        try:
            pages.append(_page(load_target(name)))
        except TargetError as error:
            say(f"warning: {error}")
    click.echo("\n\n".join(pages))


def _page(target: Target) -> str:
    lines = [f"{target.name}: {target.summary}"]
    lines += _section("not supported (a compile error)", target.lacking())
    lines += _section("supported in part", target.limited)
    return "\n".join(lines)


def _section(title: str, reasons: Mapping[str, str]) -> list[str]:
    lines = [
        fill(f"{construct}: {reason}", 100, initial_indent="    ", subsequent_indent="      ")
        for construct, reason in reasons.items()
    ]
    return [f"  {title}:", *lines] if lines else []
