"""`policyql test`."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import click

from policyql import ir
from policyql.cli.analysis import Options, analyse_file
from policyql.cli.console import exit_status, print_json, show_diagnostics, uses_colour, with_progress
from policyql.cli.files import InputFile, find_inputs, unreadable, unwritable
from policyql.cli.settings import jobs_option, paths_argument, project_settings
from policyql.cli.summary import show_summary
from policyql.cli.verdicts import result_json, result_lines, totals
from policyql.cli.workers import ordered_map
from policyql.diagnostics import Diagnostic, Report, closest, quoted
from policyql.diagnostics.render import count
from policyql.testing import Result, run_rule
from policyql.testing.narration import request_line

_REQUESTS_SHOWN = 20


class _Tested(NamedTuple):
    file: InputFile
    diagnostics: list[Diagnostic]
    results: list[Result]
    # Kept only for another engine to run.
    rules: list[ir.Rule]
    # How many of its rules say `policy: true`.
    policies: int = 0
    # How many of those have no test either, and so no result.
    untested_policies: int = 0


def _known_names(
    context: click.Context, parameter: click.Parameter, names: tuple[str, ...]
) -> tuple[str, ...]:
    from policyql.backends import owner_of
    from policyql.diagnostics.catalog import silenceable

    for name in names:
        if name not in silenceable() and owner_of(name) is None:
            hint = f"; did you mean {quoted(meant)}?" if (meant := closest(name, silenceable())) else ""
            raise click.BadParameter(f"{quoted(name)} is not a decoy or a note{hint}")
    return names


def _report_path(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path:
        from policyql.cli.junit_file import objection_to

        # A path that cannot be reached is reported with the results, when it is written.
        with suppress(OSError):
            if objection := objection_to(path):
                raise click.BadParameter(f"will not write to {path}: {objection}")
    return path


@click.command()
@paths_argument
@click.option(
    "--engine", type=click.Choice(["builtin", "nuclei"]), default="builtin",
    help="`nuclei` serves the tests on loopback and scans them with the nuclei on PATH.",
)  # fmt: skip
@click.option(
    "--allow", multiple=True, metavar="NAME", callback=_known_names,
    help="Allow a decoy, or silence a note, for every rule. May repeat.",
)  # fmt: skip
@click.option("--verbose", "-v", is_flag=True, help="List what passed too, and show every trace.")
@click.option("--format", "form", type=click.Choice(["text", "json", "junit"]), default="text")
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), callback=_report_path,
    help="Also write JUnit XML to this file, which must be new, empty or a report.",
)  # fmt: skip
@jobs_option
def command(
    paths: tuple[str, ...],
    engine: str,
    allow: tuple[str, ...],
    verbose: bool,
    form: str,
    junit: Path | None,
    jobs: int | None,
) -> None:
    """Run each rule's tests, and the decoys: harmless servers on which it must stay silent.

    nuclei and xray YAML has no tests, so it meets only the decoys.
    """
    settings = project_settings()
    levels = {**settings.levels, **dict.fromkeys(allow)}
    options = Options(() if engine == "builtin" else (engine,), author=settings.author, levels=levels)
    files, faults = find_inputs(paths)
    tested = [_Tested(InputFile(fault.file), [fault], [], []) for fault in faults]
    tested += with_progress(ordered_map(partial(_test_file, options), files, jobs), files, "testing")
    if engine == "nuclei":
        _rerun_on_nuclei(tested)
    diagnostics = [found for each in tested for found in each.diagnostics]
    if junit:
        from policyql.cli.junit_file import write_report

        try:
            write_report(junit, _junit(tested))
        except OSError as error:
            diagnostics.append(unwritable(str(junit), error))
    if form == "json":
        print_json(diagnostics, results=[result_json(t.file.name, r) for t in tested for r in t.results])
    else:
        show_diagnostics(diagnostics)
        show_summary(diagnostics, len(files))
        text = _junit(tested) if form == "junit" else _text(tested, verbose)
        click.echo(text, nl=False, color=uses_colour(sys.stdout))
    failed = any(result.failed for each in tested for result in each.results)
    sys.exit(exit_status(diagnostics, failed=failed))


def _test_file(options: Options, file: InputFile) -> _Tested:
    try:
        analysis = analyse_file(file, file.read(), options)
    except OSError as error:
        return _Tested(file, [unreadable(file.name, error)], [], [])
    levels, report = options.levels or {}, Report(analysis.source)
    report.sources = analysis.sources
    allowed = [name for name, level in levels.items() if level is None]
    results = [
        result
        for rule in analysis.rules
        for result in run_rule(rule, analysis.sources, file.read_beside, allowed, report)
    ]
    notes = [replace(note, severity=levels.get(note.code) or note.severity) for note in report.diagnostics]
    kept = analysis.rules if options.targets else []
    policies = [rule for rule in analysis.rules if rule.info.policy]
    untested = [rule for rule in policies if not rule.tests]
    return _Tested(file, analysis.diagnostics + notes, results, kept, len(policies), len(untested))


def _rerun_on_nuclei(tested: list[_Tested]) -> None:
    """Replaces the result of each test. The decoys stay as the evaluator judged them."""
    from policyql.engines.nuclei.engine import Case, NucleiError, run_on_nuclei

    cases = [Case(rule, test, t.file.read_beside) for t in tested for rule in t.rules for test in rule.tests]
    try:
        verdicts = iter(run_on_nuclei(cases))
    except NucleiError as error:
        raise click.UsageError(str(error)) from None
    for each in tested:
        for position, result in enumerate(each.results):
            if result.kind != "test":
                continue
            status, reason, requests = next(verdicts)
            trace = [f"nuclei sent {request_line(request)}" for request in requests[:_REQUESTS_SHOWN]]
            trace += ["on the built-in engine:", *result.trace] if result.trace else []
            each.results[position] = result._replace(
                passed=status == "passed",
                skipped=status == "not_run",
                reason=reason,
                trace=tuple(trace) if status == "failed" else (),
            )


def _text(tested: list[_Tested], verbose: bool) -> str:
    rules = [
        (each.file.name, list(of_rule))
        for each in tested
        for _, of_rule in groupby(each.results, lambda result: result.rule)
    ]
    blocks = ["\n".join(result_lines(file, results, verbose)) for file, results in rules]
    total = len(rules) + sum(each.untested_policies for each in tested)
    blocks.append(totals(total, [result for each in tested for result in each.results]))
    if policies := sum(each.policies for each in tested):
        blocks[-1] += f"; {count(policies, 'rule')} with `policy: true` met no decoys"
    return "\n\n".join(filter(None, blocks)) + "\n"


def _junit(tested: list[_Tested]) -> str:
    from policyql.testing.junit import Suite, junit_xml

    return junit_xml([Suite(each.file.name, each.results, each.diagnostics) for each in tested])
