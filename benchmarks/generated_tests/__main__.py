"""`python -m benchmarks.generated_tests FOLDER`"""

import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

import click

from benchmarks.corpus.entries import find_entries
from benchmarks.corpus.figures import share
from benchmarks.generated_tests.measuring import Finished, catches, copy_templates, policyql, verdicts
from policyql.cli.workers import ordered_map

PARTS = ("test", "damage", "nuclei")


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Take N files.")
@click.option("--seed", default=0, show_default=True, help="Chooses the sample and the damage.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Processes to use.")
@click.option("--form", "forms", type=click.Choice(["yaml", "rules"]), multiple=True, help="By default both.")
@click.option("--details", is_flag=True, help="Name what was not covered, failed, or was not caught.")
def main(
    folder: Path,
    parts: tuple[str, ...],
    sample: int | None,
    seed: int,
    jobs: int,
    forms: tuple[str, ...],
    details: bool,
) -> None:
    """Run `add-tests` on a copy of the nuclei templates under FOLDER, as YAML and as imported rules.

    The parts are test, damage and nuclei; by default all. The exit status is 1 if a generated test fails.
    """
    entries = [each for each in find_entries(folder, sample, seed) if each.scanner == "nuclei"]
    failed = False
    for form in forms or ("yaml", "rules"):
        with tempfile.TemporaryDirectory(prefix="policyql-generated-") as scratch:
            copy_templates(entries, Path(scratch, "yaml"))
            if form == "rules":
                policyql(Path(scratch), "import", "yaml", "-o", "rules", f"--jobs={jobs}")
            click.echo(f"== {len(entries):,} templates, as {form}")
            failed |= _measure(Path(scratch, form), parts or PARTS, seed, jobs, details)
    sys.exit(failed)


def _measure(folder: Path, parts: tuple[str, ...], seed: int, jobs: int, details: bool) -> bool:
    adding = policyql(folder, "add-tests", ".", f"--jobs={jobs}")
    added = [each for each in adding.results if each["outcome"] == "added"]
    click.echo(f"covered: {share(len(added), len(adding.results))} of the imports")
    click.echo(f"processor time: {1000 * adding.seconds / len(adding.results):.0f} ms for each")
    lines = [(folder / each["output"]).read_text().partition("test ")[2].count("\n") for each in added]
    click.echo(f"median size: {median(len(each['tests']) for each in added)} tests, {median(lines)} lines")
    for each in adding.results if details else ():
        if "reason" in each:
            click.echo(f"  {each['file']}: {each['reason']}")
    failed = False
    if "test" in parts:
        run = policyql(folder, "test", ".", f"--jobs={jobs}")
        failed |= _show_run("on the evaluator", run, details)
        for code in ("untested-clause", "unused-reply"):
            files = sorted({found["file"] for found in run.diagnostics if found["code"] == code})
            click.echo(f"with {code}: {share(len(files), len(added))}" + (f" {files}" if details else ""))
    if "damage" in parts:
        tried = [each for own in ordered_map(partial(catches, seed, folder), added, jobs) for each in own]
        click.echo(f"damage caught: {share(sum(each.is_caught for each in tried), len(tried))}")
        for kind, total in sorted(Counter(each.kind for each in tried).items()):
            missed = [Path(each.file).stem for each in tried if each.kind == kind and not each.is_caught]
            click.echo(
                f"  {kind}: {share(total - len(missed), total)}" + (f" {missed[:6]}" if details else "")
            )
    if "nuclei" in parts:
        failed |= _show_run("on nuclei", policyql(folder, "test", ".", "--engine", "nuclei"), details)
    return failed


def _show_run(where: str, run: Finished, details: bool) -> bool:
    """Returns whether a test failed."""
    counts = verdicts(run)
    click.echo(f"{where}: " + ", ".join(f"{number:,} {verdict}" for verdict, number in counts.most_common()))
    for each in run.results if details else ():
        if each["kind"] == "test" and not each["passed"]:
            click.echo(f"  {each['file']}: {each['name']}: {each['reason']}")
    return counts["failed"] > 0


if __name__ == "__main__":
    main()
