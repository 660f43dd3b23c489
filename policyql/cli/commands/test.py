"""`policyql test`."""

import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import click

from policyql.cli.analysis import Options
from policyql.cli.baselines import Baseline, baseline_options, open_baseline
from policyql.cli.console import exit_status, print_json, show_diagnostics, uses_colour
from policyql.cli.files import InputFile, find_inputs, unwritable, without_outputs
from policyql.cli.settings import jobs_option, paths_argument, project_settings
from policyql.cli.summary import show_summary
from policyql.cli.tested import Tested, test_files, with_repeated_ids, with_tests_required
from policyql.cli.verdicts import result_json, result_lines, totals
from policyql.diagnostics import closest, quoted
from policyql.diagnostics.render import count
from policyql.testing import Result
from policyql.testing.narration import request_line

_REQUESTS_SHOWN = 20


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
@click.option("--require-tests", is_flag=True, help="Fail for a rule or a template that has no tests.")
@click.option("--fix", is_flag=True, help="Add the tests that `untested-clause` notes offer to .pql rules.")
@click.option("--verbose", "-v", is_flag=True, help="List what passed too, and show every trace.")
@click.option("--format", "form", type=click.Choice(["text", "json", "junit"]), default="text")
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), callback=_report_path,
    help="Also write JUnit XML to this file, which must be new, empty or a report.",
)  # fmt: skip
@baseline_options
@jobs_option
def command(
    paths: tuple[str, ...],
    engine: str,
    allow: tuple[str, ...],
    require_tests: bool,
    fix: bool,
    verbose: bool,
    form: str,
    junit: Path | None,
    baseline_path: Path | None,
    new_baseline_path: Path | None,
    jobs: int | None,
) -> None:
    """Run each rule's tests, and the decoys: harmless servers on which it must stay silent.

    The tests of a nuclei or xray template `acme.yaml` are in `acme.tests.pql`.
    """
    if fix and "-" in paths:
        raise click.UsageError("--fix rewrites files, so it cannot take standard input.")
    settings = project_settings()
    levels = {**settings.levels, **dict.fromkeys(allow)}
    targets = () if engine == "builtin" else (engine,)
    options = Options(
        targets, author=settings.author, levels=levels, target_settings=settings.target_settings
    )
    baseline = open_baseline("test", baseline_path, new_baseline_path)
    inputs, faults = find_inputs(paths)
    files = without_outputs(inputs)
    if fix:
        from policyql.cli.fixing import add_offered_tests

        faults += add_offered_tests(test_files(files, options, jobs), options)
    tested = [Tested(InputFile(fault.file), [fault]) for fault in faults]
    tested += with_repeated_ids(test_files(files, options, jobs))
    if require_tests:
        tested = list(map(with_tests_required, tested))
    if engine == "nuclei":
        tested = _rerun_on_nuclei(tested)
    if baseline:
        tested = [_only_new(each, baseline) for each in tested]
    diagnostics = [found for each in tested for found in each.diagnostics]
    if baseline:
        diagnostics += baseline.finish([*files, *(each.file for each in tested)])
    if junit:
        from policyql.cli.junit_file import write_report

        try:
            write_report(junit, _junit(tested))
        except OSError as error:
            diagnostics.append(unwritable(str(junit), error))
    if form == "json":
        results = [result_json(each.file.name, result) for each in tested for result in each.results]
        print_json(diagnostics, results=results, **({"baseline": baseline.to_json()} if baseline else {}))
    else:
        show_diagnostics(diagnostics)
        show_summary(diagnostics, len(files))
        text = _junit(tested) if form == "junit" else _text(tested, verbose)
        click.echo(text, nl=False, color=uses_colour(sys.stdout))
    failed = any(result.failed for each in tested for result in each.results)
    sys.exit(exit_status(diagnostics, failed=failed))


def _rerun_on_nuclei(tested: list[Tested]) -> list[Tested]:
    """Replaces the result of each test. The decoys stay as the evaluator judged them."""
    from policyql.engines.nuclei.engine import NucleiError, run_on_nuclei

    try:
        verdicts = iter(run_on_nuclei([case for each in tested for case in each.cases]))
    except NucleiError as error:
        raise click.UsageError(str(error)) from None

    def rerun(result: Result) -> Result:
        if result.kind != "test":
            return result
        status, reason, requests = next(verdicts)
        trace = [f"nuclei sent {request_line(request)}" for request in requests[:_REQUESTS_SHOWN]]
        trace += ["on the built-in engine:", *result.trace] if result.trace else []
        return result._replace(
            passed=status == "passed",
            skipped=status == "not_run",
            reason=reason,
            trace=tuple(trace) if status == "failed" else (),
        )

    return [each._replace(results=list(map(rerun, each.results))) for each in tested]


def _only_new(tested: Tested, baseline: Baseline) -> Tested:
    return tested._replace(
        diagnostics=baseline.new_diagnostics(tested.diagnostics),
        results=baseline.excuse_results(tested.file.name, tested.results),
    )


def _text(tested: list[Tested], verbose: bool) -> str:
    blocks = [
        "\n".join(result_lines(each.file.name, list(of_rule), verbose))
        for each in tested
        for _, of_rule in groupby(each.results, lambda result: result.rule)
    ]
    rules = [rule for each in tested for rule in each.rules]
    blocks.append(totals(len(rules), [result for each in tested for result in each.results]))
    if policies := sum(rule.is_policy for rule in rules):
        blocks[-1] += f"; {count(policies, 'rule')} with `policy: true` met no decoys"
    return "\n\n".join(filter(None, blocks)) + "\n"


def _junit(tested: list[Tested]) -> str:
    from policyql.testing.junit import Suite, junit_xml

    return junit_xml([Suite(each.file.name, each.results, each.diagnostics) for each in tested])
