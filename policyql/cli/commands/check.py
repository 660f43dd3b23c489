"""`policyql check`."""

import sys
from pathlib import Path

import click

from policyql import __version__
from policyql.cli.analysis import Options, check_files
from policyql.cli.baselines import baseline_options, open_baseline
from policyql.cli.console import exit_status, print_json, say, show_diagnostics
from policyql.cli.files import find_inputs, without_outputs
from policyql.cli.foreign import skip_uncovered
from policyql.cli.settings import chosen_targets, jobs_option, paths_argument, project_settings, target_option
from policyql.cli.summary import show_summary
from policyql.diagnostics.render import count


@click.command()
@paths_argument
@target_option("Also report what this scanner cannot do. May repeat.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Apply the safe fixes to .pql files, then report what is left.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "sarif", "github"]), default="text",
    help="Text goes to standard error; JSON, SARIF 2.1.0 and GitHub annotations to standard output.",
)  # fmt: skip
@baseline_options
@jobs_option
def command(
    paths: tuple[str, ...],
    named: tuple[str, ...],
    strict: bool,
    fix: bool,
    form: str,
    baseline_path: Path | None,
    new_baseline_path: Path | None,
    jobs: int | None,
) -> None:
    """Report errors and lints in rules, or in nuclei and xray YAML."""
    if fix and "-" in paths:
        raise click.UsageError("--fix rewrites files, so it cannot take standard input.")
    settings = project_settings()
    targets = chosen_targets(named, settings)
    options = Options(
        targets,
        lint=True,
        author=settings.author,
        levels=dict(settings.levels),
        target_settings=settings.target_settings,
    )
    baseline = open_baseline("check", baseline_path, new_baseline_path)
    inputs, diagnostics = find_inputs(paths)
    files = without_outputs(inputs)
    results = check_files(files, options, jobs, "checking")
    fixable = [
        r.file for r in results if fix and any(found.fix and found.fix.safe for found in r.diagnostics)
    ]
    if fixable:
        from policyql.cli.fixing import fix_files

        diagnostics += fix_files(fixable, options)
        results = check_files(files, options, jobs, "checking")
    diagnostics += [found for result in results for found in skip_uncovered(result.file, result.diagnostics)]
    if baseline:
        diagnostics = baseline.new_diagnostics(diagnostics)
        diagnostics += baseline.finish(files)
    if form == "json":
        print_json(diagnostics, **({"baseline": baseline.to_json()} if baseline else {}))
    elif form == "text":
        show_diagnostics(diagnostics)
        show_summary(diagnostics, len(files))
        if not diagnostics:
            rules = count(sum(len(result.ids) for result in results), "rule")
            say(f"{rules} checked, nothing {'new ' if baseline else ''}to report")
        if compiled := len(inputs) - len(files):
            say(f"passed over {count(compiled, 'file')} that `compile -o` wrote")
    else:
        from policyql.diagnostics.ci_formats import github_annotations, sarif

        sys.stdout.write(
            sarif(diagnostics, __version__, _plug_in_explanation)
            if form == "sarif"
            else github_annotations(diagnostics)
        )
    sys.exit(exit_status(diagnostics, strict=strict))


def _plug_in_explanation(code: str) -> str | None:
    from policyql.backends import owner_of

    owner = owner_of(code)
    return owner.codes.get(code) if owner else None
