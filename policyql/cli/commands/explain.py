"""`policyql explain`."""

from itertools import groupby
from textwrap import fill, indent

import click

from policyql.backends import owner_of
from policyql.diagnostics import closest
from policyql.diagnostics.catalog import Entry, entries

_WIDTH = 100


def _complete_code(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [code for code in entries() if code.startswith(typed)]


@click.command()
@click.argument("code", required=False, shell_complete=_complete_code)
def command(code: str | None) -> None:
    """Explain a diagnostic or a decoy; with no CODE, list them all."""
    if code is None:
        click.echo(_index())
    elif entry := entries().get(code):
        click.echo(_page(entry))
    elif target := owner_of(code):
        unexplained = f"The target `{target.name}` gives no explanation of its codes: {target.summary}"
        click.echo(f"{code}, from the target {target.name}\n\n{target.codes.get(code, unexplained).strip()}")
    else:
        meant = closest(code, entries())
        hint = f"Did you mean '{meant}'?" if meant else "Run 'policyql explain' to list the codes."
        raise click.UsageError(f"No diagnostic is called '{code}'. {hint}")


def _index() -> str:
    width = max(map(len, entries()))
    ordered = sorted(entries().values(), key=lambda entry: (entry.kind, entry.code))
    return "\n\n".join(
        "\n".join([f"{kind}s:", *(f"  {entry.code:{width}}  {entry.summary}" for entry in group)])
        for kind, group in groupby(ordered, lambda entry: entry.kind)
    )


def _page(entry: Entry) -> str:
    parts = [f"{entry.kind}[{entry.code}]: {entry.summary}"]
    for paragraph in entry.explanation.strip().split("\n\n"):
        is_laid_out = paragraph.startswith((" ", "-", "|"))
        parts.append(
            paragraph if is_laid_out else fill(" ".join(paragraph.split()), _WIDTH, break_on_hyphens=False)
        )
    if entry.wrong:
        parts += [f"`policyql {entry.command}` reports it for:", indent(entry.wrong.strip("\n"), "    ")]
    if entry.right:
        parts += ["Write instead:", indent(entry.right.strip("\n"), "    ")]
    if entry.kind != "error":
        parts.append(f'Where it does not apply, add `allow: ["{entry.code}"]` to the rule.')
    return "\n\n".join(parts)
