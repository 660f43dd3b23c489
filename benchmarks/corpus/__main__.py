"""`python -m benchmarks.corpus [PATH]... [PART]...`"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import click
import pytest

from benchmarks.corpus import figures
from benchmarks.corpus.detection import detection_figures
from benchmarks.corpus.entries import SCANNERS, Entry, find_entries
from benchmarks.corpus.equivalence import compare_imports, equivalence_figures
from benchmarks.corpus.fixes import fix_figures
from benchmarks.corpus.survey import survey
from benchmarks.corpus.traffic import traffic_figures
from policyql.cli.workers import ordered_map

_SURVEYED = ("import", "convert", "decoys", "lints")
PARTS = (*_SURVEYED, "fixes", "equivalence", "traffic", "damage")
_DEFAULT_FOLDERS = [Path(__file__).parents[3] / "shared" / "corpus" / scanner for scanner in SCANNERS]


@click.command()
@click.argument("words", nargs=-1, metavar="[PATH]... [PART]...")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Take N files for each scanner.")
@click.option("--seed", default=0, show_default=True, help="Chooses the sample, random values and servers.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Processes to use.")
@click.option("--details", is_flag=True, help="List the files behind the figures, with causes.")
def main(words: tuple[str, ...], sample: int | None, seed: int, jobs: int, details: bool) -> None:
    """Measure the importers on the nuclei templates and xray PoCs under each PATH.

    The parts are import, convert, decoys, lints, fixes, equivalence, traffic and damage; by default all.
    For fixes, a PATH holds the folders before and after. The exit status is 1 after a crash, an output that
    its scanner does not load, or a difference from an original that no note announced.
    """
    paths = [Path(word) for word in words if word not in PARTS] or _DEFAULT_FOLDERS
    found = {path: find_entries(path, sample, seed) for path in paths}
    if empty := [path for path in paths if not found[path]]:
        raise click.UsageError(f"there is no YAML file at {empty[0]}; the parts are {', '.join(PARTS)}.")
    parts = [part for part in PARTS if part in words] or PARTS
    faulty = False
    try:
        for path, scanner in product(found, SCANNERS):
            if own := [entry for entry in found[path] if entry.scanner == scanner]:
                click.echo(f"== {path}, for {scanner}: {len(own):,} files")
                faulty |= _measure(own, parts, seed, jobs, details)
    except pytest.skip.Exception as missing:
        raise click.ClickException(missing.msg or "a scanner is missing") from None
    sys.exit(faulty)


def _survey(entries: Sequence[Entry], parts: Sequence[str], jobs: int) -> bool:
    if not parts:
        return False
    surveys = list(ordered_map(partial(survey, parts), entries, jobs))
    rejected = figures.rejections(surveys)
    _show(figures.crash_figures(surveys))
    reports = {
        "import": figures.import_figures(surveys),
        "convert": figures.conversion_figures(surveys, rejected),
        "decoys": figures.decoy_figures(surveys),
        "lints": figures.lint_figures(surveys),
    }
    for part in parts:
        _show(reports.get(part, iter(())))
    return bool(rejected) or any(each.crash for each in surveys)


def _measure(entries: Sequence[Entry], parts: Sequence[str], seed: int, jobs: int, details: bool) -> bool:
    """The entries are all for one scanner. Says whether there was a fault."""
    faulty = _survey(entries, [part for part in parts if part in _SURVEYED], jobs)
    if "fixes" in parts:
        _show(fix_figures(entries, jobs, details))
    runnable = [entry for entry in entries if not entry.is_dialect] if "equivalence" in parts else []
    if "equivalence" in parts and len(runnable) < len(entries):
        click.echo(f"not compared, since neither afrog nor fscan is run: {len(entries) - len(runnable):,}")
    if runnable:
        compared = compare_imports(runnable, seed, jobs)
        _show(equivalence_figures(compared, details))
        faulty |= any(each.surprises for each in compared)
    if "traffic" in parts and entries[0].scanner == "nuclei":
        _show(traffic_figures(entries, jobs, details))
    if "damage" in parts and entries[0].scanner == "nuclei":
        _show(detection_figures(entries, seed, jobs, details))
    return faulty


def _show(lines: Iterator[str]) -> None:
    for line in lines:
        click.echo(line)


if __name__ == "__main__":
    main()
