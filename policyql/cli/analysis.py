"""Runs the pipeline over files, and checks what no single file can show."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from policyql.cli import repeated_ids
from policyql.cli.console import with_progress
from policyql.cli.files import InputFile, unreadable
from policyql.cli.workers import ordered_map
from policyql.diagnostics import Diagnostic, Report, Severity, quoted
from policyql.pipeline import Analysis, Output, TargetSettings, analyse, open_source
from policyql.source import YAML_SUFFIXES, Source, Span


class Options(NamedTuple):
    targets: tuple[str, ...] = ()
    lint: bool = False
    validate: bool = False
    author: str | None = None
    levels: dict[str, Severity | None] | None = None
    target_settings: TargetSettings | None = None


class CheckedFile(NamedTuple):
    """What is kept of a file: small enough to send between processes."""

    file: InputFile
    diagnostics: list[Diagnostic]
    outputs: list[Output]
    ids: list[tuple[str, Span]]


def analyse_file(file: InputFile, content: str | bytes, options: Options) -> Analysis:
    return analyse(
        content, file.name, read_word_list=file.read_word_list, loader=file.load, **options._asdict()
    )


def check_files(
    files: Sequence[InputFile], options: Options, jobs: int | None, label: str
) -> list[CheckedFile]:
    """Rules that share an id or an output file get an error, and none of them keeps its output."""
    results = list(with_progress(ordered_map(partial(_check, options), files, jobs), files, label))
    for (first, first_id), (later, later_id) in repeated_ids.clashes(_claims(results)):
        results[later].diagnostics.append(_clash(results[later], later_id, results[first].file, first_id))
        for loser, lost_id in ((results[later], later_id), (results[first], first_id)):
            loser.outputs[:] = [output for output in loser.outputs if output.rule_id != lost_id]
    results = [result._replace(diagnostics=list(dict.fromkeys(result.diagnostics))) for result in results]
    return _after_allow_in_tests(results, files)


def _after_allow_in_tests(results: list[CheckedFile], files: Sequence[InputFile]) -> list[CheckedFile]:
    """Applies the `allow:` of each `tests` block to the template that it tests."""
    if not any(each.diagnostics and each.file.name.lower().endswith(YAML_SUFFIXES) for each in results):
        return results
    from policyql.cli.companions import without_allowed

    kept = set(without_allowed([found for result in results for found in result.diagnostics], files))
    return [
        result._replace(diagnostics=[found for found in result.diagnostics if found in kept])
        for result in results
    ]


def _check(options: Options, file: InputFile) -> CheckedFile:
    try:
        analysis = analyse_file(file, file.read(), options)
    except OSError as error:
        return CheckedFile(file, [unreadable(file.name, error)], [], [])
    ids = [(rule.id.text, rule.id.span) for rule in analysis.tree.rules]
    return CheckedFile(file, analysis.diagnostics, analysis.outputs, ids)


def _claims(results: Sequence[CheckedFile]) -> Iterator[tuple[tuple[str, str], tuple[int, str]]]:
    """Each rule's id and its file for each target, with their owner: the result's index and the rule's id."""
    for index, result in enumerate(results):
        for rule_id in dict(result.ids):
            yield ("", rule_id), (index, rule_id)
        # By now a rule whose id is taken has lost its outputs, so it is not reported twice.
        for output in list(result.outputs):
            # Some file systems ignore letter case.
            yield (output.target, output.file_name.lower()), (index, output.rule_id)


def _clash(result: CheckedFile, rule_id: str, other: InputFile, other_id: str) -> Diagnostic:
    file = result.file
    try:
        report = open_source(file.read(), file.name)
    except OSError:
        report = Report(Source("", file.name))
    message = repeated_ids.already_used(rule_id, other.name)
    if rule_id != other_id:
        message = f"{quoted(rule_id)} would get the same output file as {quoted(other_id)} in {other.name}"
    report.error(repeated_ids.CODE, dict(result.ids)[rule_id], message, repeated_ids.HELP)
    return report.diagnostics[-1]
