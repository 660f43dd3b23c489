"""`python -m tests.differential`: compares the evaluator with the scanners on generated rules."""

import os
import sys
import time
from collections import Counter

import click
import pytest

from policyql.engines.nuclei.process import NucleiCrashError
from tests.differential.clustered.scans import run_clustered
from tests.differential.run import run
from tests.differential.shrink import describe, shrunk
from tests.harness.scanners import SCANNERS

_SHRUNK_AT_ONCE = 12


@click.command()
@click.option(
    "--pairs", type=click.IntRange(1), default=500, show_default=True, help="Pairs for each target."
)
@click.option("--seed", default=0, show_default=True)
@click.option("--target", "targets", type=click.Choice(list(SCANNERS)), multiple=True, help="Default: all.")
@click.option(
    "--shrink", default=_SHRUNK_AT_ONCE, show_default=True, help="How many disagreements to cut down."
)
@click.option(
    "--jobs", type=click.IntRange(1), default=1, show_default=True, help="Batches that run at once."
)
@click.option(
    "--clustered", is_flag=True, help="Scan one server with many nuclei templates that share requests."
)
def main(pairs, seed, targets, shrink, jobs, clustered):
    """Runs generated rules and servers on the evaluator and on each scanner, and compares the two."""
    if clustered:
        sys.exit(_run_clustered(pairs, seed))
    faulty = False
    for target in targets or SCANNERS:
        started, spent = time.monotonic(), _processor_seconds()
        try:
            tally = run(target, pairs, seed, _show_progress, jobs)
        except pytest.skip.Exception as missing:
            raise click.ClickException(missing.msg) from None
        seconds = time.monotonic() - started
        cost = 1000 * (_processor_seconds() - spent) / tally.compared
        faults = _varied_first(tally.faults)
        for fault in _shrunk_if_possible(faults[:shrink], target) + faults[shrink:]:
            click.echo(f"# {target}, seed {seed}\n{describe(fault)}\n")
        click.echo(f"{tally}\n  in {seconds:.0f} s, with {cost:.0f} ms of processor time for a pair")
        faulty |= bool(faults)
    sys.exit(faulty)


def _shrunk_if_possible(faults, target):
    """A rule that was cut down may crash nuclei, which must not lose the report of a long run."""
    try:
        return shrunk(faults, target)
    except NucleiCrashError as crash:
        click.echo(f"the faults are not cut down: {crash}", err=True)
        return faults


def _run_clustered(pairs, seed):
    """Whether there was a fault."""
    try:
        tally = run_clustered(pairs, seed, lambda tally: click.echo(f"{tally.compared} pairs", err=True))
    except pytest.skip.Exception as missing:
        raise click.ClickException(missing.msg) from None
    for fault in sorted(tally.faults, key=lambda fault: len(fault.rule.source))[:_SHRUNK_AT_ONCE]:
        click.echo(fault)
    click.echo(tally)
    return bool(tally.faults)


def _processor_seconds():
    """With those of the scanners, and of any other process that has ended."""
    return sum(os.times()[:4])


def _show_progress(tally):
    click.echo(f"{tally.target}: {tally.compared} pairs, {len(tally.faults)} faults", err=True)


def _varied_first(faults):
    """One of each kind before a second of any, short rules before long ones, and one server for each."""
    seen, ranked = Counter(), []
    for fault in sorted(
        {fault.specimen.source: fault for fault in faults}.values(),
        key=lambda fault: len(fault.specimen.source),
    ):
        seen[fault.details[0]] += 1
        ranked.append((seen[fault.details[0]], fault))
    return [fault for _, fault in sorted(ranked, key=lambda entry: entry[0])]


if __name__ == "__main__":
    main()
