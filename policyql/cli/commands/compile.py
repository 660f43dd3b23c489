"""`policyql compile`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from policyql.cli.analysis import CheckedFile, Options, check_files
from policyql.cli.console import exit_status, print_document, say, show_diagnostics
from policyql.cli.files import PATH_FAULTS, InputFile, find_inputs, without_outputs_among_sources
from policyql.cli.settings import (
    chosen_targets,
    jobs_option,
    keep_folders_option,
    paths_argument,
    project_settings,
    target_option,
)
from policyql.cli.summary import show_summary
from policyql.diagnostics import Diagnostic, has_errors
from policyql.diagnostics.render import count, escape_controls
from policyql.pipeline import as_one_stream
from policyql.source import YAML_SUFFIXES

if TYPE_CHECKING:
    from policyql.cli.output_folder import OutputFolder


class _FolderFlags(NamedTuple):
    check: bool
    prune: bool
    keep_folders: bool
    copy_unsupported: bool


@click.command()
@paths_argument
@target_option("nuclei or xray. May repeat with -o, giving DIR/<target>/.")
@click.option(
    "--output", "-o", "folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="Write files, in place of standard output.",
)  # fmt: skip
@click.option("--validate", is_flag=True, help="Also check the output against the target's JSON Schema.")
@click.option("--check", is_flag=True, help="Write nothing; list what would change in DIR, and fail.")
@click.option("--prune", is_flag=True, help="Remove our own untouched files in DIR that no rule gives now.")
@keep_folders_option
@click.option("--copy-unsupported", is_flag=True, help="Copy to DIR each template that cannot be imported.")
@jobs_option
def command(
    paths: tuple[str, ...],
    named: tuple[str, ...],
    folder: Path | None,
    validate: bool,
    jobs: int | None,
    **folder_flags: bool,
) -> None:
    """Compile rules to a scanner's YAML, or convert YAML between scanners."""
    settings = project_settings()
    targets = chosen_targets(named, settings)
    if not targets:
        raise click.UsageError("Choose a scanner with --target nuclei or --target xray.")
    if len(targets) > 1 and folder is None:
        raise click.UsageError("Several targets need -o DIR; or choose one with --target.")
    if folder is None and (given := [name for name, is_set in folder_flags.items() if is_set]):
        raise click.UsageError(f"--{given[0].replace('_', '-')} needs -o DIR.")
    files, diagnostics = find_inputs(paths)
    if folder:
        files = [file for file in files if not _is_earlier_output(file, folder)]
    files = without_outputs_among_sources(files)
    options = Options(
        targets,
        validate=validate,
        author=settings.author,
        levels=dict(settings.levels),
        target_settings=settings.target_settings,
    )
    results = check_files(files, options, jobs, "compiling")
    _skip_other_yaml(results)
    if not (diagnostics or any(result.ids or result.diagnostics for result in results)):
        say("note: there is no rule to compile, only definitions or tests for other files")
    if folder:
        sys.exit(_to_folder(results, diagnostics, folder, targets, _FolderFlags(**folder_flags)))
    sys.exit(_to_standard_output(results, diagnostics))


def _is_earlier_output(file: InputFile, output: Path) -> bool:
    """YAML that a search of a folder found below the output folder. What was named is always input."""
    if file.is_named or not file.name.lower().endswith(YAML_SUFFIXES):
        return False
    output = output.resolve()
    searched_inside_output = Path(file.root).resolve().is_relative_to(output)
    is_inside_output = Path(os.path.realpath(file.folder)).is_relative_to(output)
    return is_inside_output and (file.is_output or not searched_inside_output)


def _skip_other_yaml(results: Sequence[CheckedFile]) -> None:
    for result in results:
        if has_errors(result.diagnostics):
            from policyql.cli.foreign import note_on_other_yaml

            if note := note_on_other_yaml(result.file, result.diagnostics):
                result.diagnostics[:] = [note]


def _to_standard_output(results: Sequence[CheckedFile], faults: list[Diagnostic]) -> int:
    outputs = [output for result in results for output in result.outputs]
    print_document(as_one_stream(outputs))
    if len({output.rule_id for output in outputs}) < len(outputs):
        say("note: a rule gave several files, and a scanner reads only one from each; use -o DIR")
    diagnostics = faults + [found for result in results for found in result.diagnostics]
    show_diagnostics(diagnostics)
    show_summary(diagnostics, len(results))
    return exit_status(diagnostics)


def _to_folder(
    results: Sequence[CheckedFile],
    faults: list[Diagnostic],
    folder: Path,
    targets: Sequence[str],
    flags: _FolderFlags,
) -> int:
    from policyql.cli.output_folder import OutputFolder

    copies = []
    if flags.copy_unsupported:
        from policyql.cli.copies import choose_copies

        copies = choose_copies(results, targets, keep_folders=flags.keep_folders)
    diagnostics = faults + [found for result in results for found in result.diagnostics]
    output = OutputFolder(folder, targets, results, keep_folders=flags.keep_folders, dry_run=flags.check)
    output.write(copies)
    # Any rule might be in what could not be read.
    is_complete = not any(found.code in PATH_FAULTS for found in diagnostics + output.faults)
    if flags.prune and is_complete:
        output.prune()
    output.finish()
    diagnostics += output.faults
    show_diagnostics(diagnostics)
    show_summary(diagnostics, len(results))
    if flags.prune and not is_complete:
        say("note: nothing is pruned, because a path could not be read or written")
    if flags.check:
        _show_changes(output, folder, has_errors(diagnostics))
    else:
        _show_what_was_done(output, folder)
    return exit_status(diagnostics, failed=flags.check and bool(output.changes))


def _show_changes(output: "OutputFolder", folder: Path, has_failed: bool) -> None:
    for action, path in output.changes:
        click.echo(escape_controls(f"would {action} {path}"))
    if output.changes:
        say(f"{count(len(output.changes), 'file')} in {folder} would change; run this without --check")
    else:
        say(f"nothing in {folder} would change" if has_failed else f"{folder} is up to date")


def _show_what_was_done(output: "OutputFolder", folder: Path) -> None:
    for action, path in output.changes:
        if action == "remove":
            say(f"removed {path}")
    copied = f", {output.copied:,} copied unchanged" if output.copied else ""
    say(f"wrote {count(output.compiled + output.copied, 'file')} to {folder}{copied}")
