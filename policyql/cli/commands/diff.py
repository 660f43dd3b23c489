"""`policyql diff`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from policyql.cli.companions import tests_beside
from policyql.cli.comparing import ReadSide, Versions, on_evaluator, on_scanner, read_side
from policyql.cli.console import (
    exit_status,
    print_document,
    print_json,
    say,
    show_diagnostics,
    uses_colour,
    with_progress,
)
from policyql.cli.diff_results import Row, row_json, row_lines, totals
from policyql.cli.files import InputFile
from policyql.cli.settings import jobs_option, project_settings
from policyql.cli.summary import show_summary
from policyql.comparison.results import OUTCOMES, Result
from policyql.comparison.versions import respelt_like
from policyql.diagnostics.render import escape_controls

_PATH = click.Path(readable=False, allow_dash=True)


@click.command()
@click.argument("old", type=_PATH)
@click.argument("new", type=_PATH)
@click.option(
    "--engine", type=click.Choice(["builtin", "nuclei"]), default="builtin",
    help="`nuclei` scans loopback servers with the nuclei on PATH, and runs a template as it is written.",
)  # fmt: skip
@click.option("--verbose", "-v", is_flag=True, help="List the rules that are the same too.")
@click.option(
    "--list", "listed", type=click.Choice(OUTCOMES),
    help="Print only the files of OLD that have this outcome, with their files of tests.",
)  # fmt: skip
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@jobs_option
def command(
    old: str, new: str, engine: str, verbose: bool, listed: str | None, form: str, jobs: int | None
) -> None:
    """Say whether two files or folders, of rules or YAML, give the same findings and requests.

    Rules are paired by id, and run on servers that are built from both versions. A difference is shown as a
    `test` block, and the exit status is then 1.
    """
    if old == new == "-":
        raise click.UsageError("only one side can be standard input")
    if listed and form == "json":
        raise click.UsageError("`--list` prints only names, so it takes no `--format`")
    before, after = read_side(old, jobs), read_side(new, jobs)
    diagnostics = list(dict.fromkeys([*before.diagnostics, *after.diagnostics]))
    if len(before.versions) == len(after.versions) == 1 and not (Path(old).is_dir() or Path(new).is_dir()):
        before = before._replace(versions=dict(zip(after.versions, before.versions.values(), strict=True)))
    before = before._replace(versions=respelt_like(before.versions, after.versions))
    shared = sorted(before.versions.keys() & after.versions.keys())
    pairs = [(before.versions[rule_id], after.versions[rule_id]) for rule_id in shared]
    results = _on_nuclei(pairs, jobs) if engine == "nuclei" else on_evaluator(pairs, jobs)
    compared = {result.rule: result for result in with_progress(results, pairs, "comparing")}
    rows = list(_rows(before, after, compared))
    if form == "json":
        print_json(diagnostics, results=list(map(row_json, rows)))
    elif listed:
        show_diagnostics(diagnostics)
        print_document("".join(escape_controls(name) + "\n" for name in _files_with(listed, rows, before)))
        say(totals(rows))
    else:
        show_diagnostics(diagnostics)
        show_summary(diagnostics, before.files + after.files)
        blocks = ["\n".join(row_lines(row, verbose)) for row in rows]
        click.echo("\n\n".join(filter(None, [*blocks, totals(rows)])), color=uses_colour(sys.stdout))
        if engine == "builtin" and any(side.is_hand_written_yaml for pair in pairs for side in pair):
            say("YAML was run as its import; `--engine nuclei` runs a nuclei template as it is written")
    sys.exit(exit_status(diagnostics, failed=any(row.result.outcome == "different" for row in rows)))


def _on_nuclei(pairs: Sequence[Versions], jobs: int | None) -> Iterator[Result]:
    from policyql.engines.loopback.programs import ProgramError
    from policyql.engines.nuclei.process import NucleiError
    from policyql.engines.nuclei_scanner import nuclei_on_path

    settings = project_settings().target_settings or {}
    try:
        yield from on_scanner(nuclei_on_path(settings.get("nuclei")), pairs, jobs)
    except (NucleiError, ProgramError) as error:
        raise click.UsageError(str(error)) from None


def _rows(before: ReadSide, after: ReadSide, compared: dict[str, Result]) -> Iterator[Row]:
    for rule_id in sorted(before.versions.keys() | after.versions.keys()):
        old, new = before.file_of(rule_id), after.file_of(rule_id)
        if old and new:
            result = compared[rule_id]
        elif broken := (after if old else before).broken_file_like(old or new):
            result = Result(rule_id, "unknown", f"{broken} may hold the other version, but cannot be read")
        else:
            result = Result(rule_id, "only-old" if old else "only-new")
        yield Row(result, old, new)


def _files_with(outcome: str, rows: Sequence[Row], before: ReadSide) -> Iterator[str]:
    """A file that is listed as the same may get deleted, so all its rules must be, and none may be broken."""
    outcomes = {found.file: {"error"} for found in before.diagnostics if found.severity == "error"}
    for row in rows:
        version = before.versions.get(row.result.rule)
        for name in [part.origin.name for part in version.parts] if version else [row.new]:
            outcomes.setdefault(name, set()).add(row.result.outcome)
    for name, of_file in sorted(outcomes.items()):
        if outcome in of_file and (outcome != "same" or len(of_file) == 1):
            yield name
            if tests := tests_beside(InputFile(name)):
                yield tests.name
