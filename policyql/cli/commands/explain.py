"""`policyql explain`."""

from contextlib import suppress
from itertools import groupby
from textwrap import fill, indent

import click

from policyql.backends import TargetError, load_target, owner_of, target_names
from policyql.diagnostics import closest
from policyql.diagnostics.catalog import Entry, entries

_WIDTH = 100


def _plug_in_codes() -> dict[str, str]:
    """Each code that a target declares outside the catalogue, with the first line of its explanation."""
    codes: dict[str, str] = {}
    for name in target_names():
        # `policyql targets` reports one that does not load.
        with suppress(TargetError):
            codes |= load_target(name).codes
    return {code: text.strip().partition("\n")[0] for code, text in codes.items() if code not in entries()}


def _complete_code(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [code for code in (*entries(), *_plug_in_codes()) if code.startswith(typed)]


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
        meant = closest(code, [*entries(), *_plug_in_codes()])
        hint = f"Did you mean '{meant}'?" if meant else "Run 'policyql explain' to list the codes."
        raise click.UsageError(f"No diagnostic is called '{code}'. {hint}")


def _index() -> str:
    width = max(map(len, entries()))
    ordered = sorted(entries().values(), key=lambda entry: (entry.kind, entry.code))
    sections = [
        "\n".join([f"{kind}s:", *(f"  {entry.code:{width}}  {entry.summary}" for entry in group)])
        for kind, group in groupby(ordered, lambda entry: entry.kind)
    ]
    if lines := [f"  {code:{width}}  {summary}" for code, summary in sorted(_plug_in_codes().items())]:
        sections.append("\n".join(["from plug-in targets:", *lines]))
    return "\n\n".join(sections)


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
