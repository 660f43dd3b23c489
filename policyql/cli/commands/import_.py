"""`policyql import`."""

import sys
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click

from policyql.cli import repeated_ids
from policyql.cli.companions import Companion, companions_of, tests_files_in
from policyql.cli.console import exit_status, print_document, print_json, say, show_diagnostics, with_progress
from policyql.cli.files import InputFile, find_inputs, unreadable, unwritable, without_outputs_among_sources
from policyql.cli.foreign import note_on_other_yaml
from policyql.cli.outputs import OutputWriter
from policyql.cli.settings import jobs_option, keep_folders_option, paths_argument
from policyql.cli.stamps import Stamp
from policyql.cli.workers import ordered_map
from policyql.diagnostics import Diagnostic, has_errors
from policyql.diagnostics.render import count
from policyql.formatter import format_tree
from policyql.importers import import_yaml
from policyql.pipeline import open_source
from policyql.semantics import check_file
from policyql.source import YAML_SUFFIXES
from policyql.syntax import nodes
from policyql.syntax.lalr import parser_for
from policyql.syntax.site import STRINGS

# The summary lists this many messages under each cause.
_MESSAGES_SHOWN = 5


class _Rule(NamedTuple):
    id: str
    position: tuple[int, int]
    text: str


class _Imported(NamedTuple):
    file: InputFile
    diagnostics: list[Diagnostic]
    rules: list[_Rule]
    written: list[str]


@click.command()
@paths_argument
@click.option(
    "--output", "-o", "folder", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="Write ID.pql for each rule, in place of standard output.",
)  # fmt: skip
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text",
    help="JSON goes to standard output, and holds the rules unless -o is given.",
)  # fmt: skip
@keep_folders_option
@jobs_option
def command(
    paths: tuple[str, ...], folder: Path | None, form: str, keep_folders: bool, jobs: int | None
) -> None:
    """Turn nuclei templates and xray or afrog PoCs into rules.

    A file is imported with its verdict kept, or is refused with the reason.
    """
    if named := [path for path in paths if path.lower().endswith(".pql") and not Path(path).is_dir()]:
        raise click.UsageError(f"{named[0]} is a rule already; import takes nuclei or xray YAML.")
    if keep_folders and folder is None:
        raise click.UsageError("--keep-folders needs -o DIR.")
    files, diagnostics = find_inputs(paths, YAML_SUFFIXES)
    files = without_outputs_among_sources(files)
    results = []
    for result in with_progress(ordered_map(_import, files, jobs), files, "importing"):
        if note := note_on_other_yaml(result.file, result.diagnostics):
            diagnostics.append(note)
        else:
            results.append(result)
    _drop_repeated_ids(results)

    def destination(file: InputFile) -> Path:
        return (folder or Path()) / (file.subfolder if keep_folders else "")

    companions = companions_of(files, tests_files_in(paths))
    for result in results:
        if result.file.name in companions:
            _carry_tests(result, companions[result.file.name], destination(result.file))
    if folder:
        writer = OutputWriter(files, guard=_protect_tests)
        for result in results:
            _write(result, destination(result.file), writer)
    diagnostics += [found for result in results for found in result.diagnostics]
    if form == "json":
        print_json(diagnostics, results=[_to_json(result, folder) for result in results])
    else:
        if folder is None:
            print_document("\n".join(rule.text for result in results for rule in result.rules))
        show_diagnostics(diagnostics)
        if folder or len(files) > 1:
            _show_summary(results, folder)
    sys.exit(exit_status(diagnostics))


def _import(file: InputFile) -> _Imported:
    """The content is taken for YAML whatever the file is called, and a rule counts once it is checked."""
    try:
        report = open_source(file.read(), file.name)
    except OSError as error:
        return _Imported(file, [unreadable(file.name, error)], [], [])
    tree = nodes.File(())
    if not report.error_count:
        tree = import_yaml(report.source, report, read_word_list=file.read_word_list)
    accepted = {rule.span for rule in check_file(tree, report)}
    rules = [
        _Rule(rule.id.text, report.source.position(rule.id.span.start), format_tree(nodes.File((rule,))))
        for rule in tree.rules
        if rule.id.span in accepted
    ]
    return _Imported(file, report.diagnostics, rules, [])


def _drop_repeated_ids(results: Sequence[_Imported]) -> None:
    """The first rule keeps an id. Letter case does not count, since some file systems ignore it."""
    claims = [(rule.id.lower(), (result, rule)) for result in results for rule in result.rules]
    for (first, _), (result, rule) in repeated_ids.clashes(claims):
        message = repeated_ids.already_used(rule.id, first.file.name)
        place = (result.file.name, *rule.position, *rule.position)
        result.diagnostics.append(Diagnostic(repeated_ids.CODE, "error", message, repeated_ids.HELP, *place))
        result.rules.remove(rule)


def _carry_tests(result: _Imported, companions: Sequence[Companion], folder: Path) -> None:
    """A rule whose tests cannot come along is dropped."""
    from policyql.cli.carrying import carry_tests

    carried = []
    for rule in result.rules:
        text, faults = carry_tests(rule.text, companions, folder / f"{rule.id}.pql")
        result.diagnostics.extend(faults)
        if not has_errors(faults):
            carried.append(rule._replace(text=text))
    result.rules[:] = carried


def _protect_tests(path: Path) -> None:
    """Tests that went to a copy would no longer run, and nothing would fail to show it."""
    source = open_source(InputFile(str(path)).read(), str(path)).source
    # Tokens, since a rule that is being edited may not parse.
    tokens, _ = parser_for("policyql").tokenise(source.text)
    if any(word.kind == "TEST" and name.kind in STRINGS for word, name in pairwise(tokens)):
        raise OSError("it holds tests, which importing again would lose")


def _write(result: _Imported, folder: Path, writer: OutputWriter) -> None:
    for rule in result.rules:
        path = folder / f"{rule.id}.pql"
        try:
            writer.write(path, rule.text, Stamp("Imported", Path(result.file.name).name))
        except OSError as error:
            result.diagnostics.append(unwritable(str(path), error))
        else:
            result.written.append(str(path))


def _to_json(result: _Imported, folder: Path | None) -> dict[str, object]:
    entry: dict[str, object] = {"file": result.file.name, "imported": not has_errors(result.diagnostics)}
    if result.written:
        entry["output"] = result.written[0]
    if len(result.written) > 1:
        entry["outputs"] = result.written
    if result.rules and folder is None:
        entry["text"] = "\n".join(rule.text for rule in result.rules)
    return entry


def _show_summary(results: Sequence[_Imported], folder: Path | None) -> None:
    """Each refused file counts once, under its first error."""
    first_errors = [
        next(found for found in result.diagnostics if found.severity == "error")
        for result in results
        if has_errors(result.diagnostics)
    ]
    destination = f" to {folder}" if folder else ""
    say(f"imported {len(results) - len(first_errors):,} of {count(len(results), 'file')}{destination}")
    if first_errors:
        say(f"{len(first_errors):,} refused, by cause:")
    for code, number in Counter(sorted(found.code for found in first_errors)).most_common():
        say(f"{number:>7,}  {code}")
        messages = Counter(sorted(found.message for found in first_errors if found.code == code))
        for message, times in messages.most_common(_MESSAGES_SHOWN):
            say(f"{times:>14,}  {message}")
        if rest := number - sum(times for _, times in messages.most_common(_MESSAGES_SHOWN)):
            say(f"{rest:>14,}  others")
