"""`policyql compile`."""

import sys
from pathlib import Path

import click

from policyql.cli.analysis import Options, check_files
from policyql.cli.console import exit_status, print_document, say, show_diagnostics
from policyql.cli.files import InputFile, find_inputs, unwritable
from policyql.cli.settings import chosen_targets, jobs_option, paths_argument, project_settings, target_option
from policyql.cli.summary import show_summary
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import count
from policyql.pipeline import Output, as_one_stream
from policyql.source import YAML_SUFFIXES


@click.command()
@paths_argument
@target_option("nuclei or xray. May repeat with -o, giving DIR/<target>/.")
@click.option(
    "--output", "-o", "folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="Write files, in place of standard output.",
)  # fmt: skip
@click.option("--validate", is_flag=True, help="Also check the output against the target's JSON Schema.")
@jobs_option
def command(
    paths: tuple[str, ...], named: tuple[str, ...], folder: Path | None, validate: bool, jobs: int | None
) -> None:
    """Compile rules to a scanner's YAML, or convert YAML between scanners."""
    settings = project_settings()
    targets = chosen_targets(named, settings)
    if not targets:
        raise click.UsageError("Choose a scanner with --target nuclei or --target xray.")
    if len(targets) > 1 and folder is None:
        raise click.UsageError("Several targets need -o DIR; or choose one with --target.")
    files, diagnostics = find_inputs(paths)
    if folder:
        files = [file for file in files if not _is_earlier_output(file, folder)]
    options = Options(targets, validate=validate, author=settings.author, levels=dict(settings.levels))
    results = check_files(files, options, jobs, "compiling")
    diagnostics += [found for result in results for found in result.diagnostics]
    outputs = [output for result in results for output in result.outputs]
    if not (diagnostics or any(result.ids for result in results)):
        say("note: there is no rule to compile, only definitions for other files to use")
    if folder is None:
        print_document(as_one_stream(outputs))
        if len({output.rule_id for output in outputs}) < len(outputs):
            say("note: a rule gave several files, and a scanner reads only one from each; use -o DIR")
        faults = []
    else:
        faults = _write(outputs, folder, len(targets) > 1, files)
    diagnostics += faults
    show_diagnostics(diagnostics)
    show_summary(diagnostics, len(files))
    if folder:
        say(f"wrote {count(len(outputs) - len(faults), 'file')} to {folder}")
    sys.exit(exit_status(diagnostics))


def _is_earlier_output(file: InputFile, output: Path) -> bool:
    """YAML that a search of a folder found below the output folder. What was named is always input."""
    if not (file.root and _is_yaml(file.name)):
        return False
    output = output.resolve()
    searched_inside_output = Path(file.root).resolve().is_relative_to(output)
    return Path(file.name).resolve().is_relative_to(output) and not searched_inside_output


def _is_yaml(name: str) -> bool:
    return name.lower().endswith(YAML_SUFFIXES)


def _write(outputs: list[Output], folder: Path, by_target: bool, inputs: list[InputFile]) -> list[Diagnostic]:
    from policyql.cli.outputs import OutputWriter
    from policyql.cli.stamps import Stamp

    writer = OutputWriter(inputs)
    faults = []
    for output in outputs:
        path = folder / output.target / output.file_name if by_target else folder / output.file_name
        # A third party's target may write a format in which `#` starts no comment.
        stamp = Stamp("Generated", f"the rule {output.rule_id}") if _is_yaml(output.file_name) else None
        try:
            if Path(output.file_name).name != output.file_name:
                raise OSError("the target named a file outside the output folder")
            writer.write(path, output.text, stamp)
        except OSError as error:
            faults.append(unwritable(str(path), error))
    return faults
