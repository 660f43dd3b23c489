"""`policyql add-tests`."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from policyql.cli.adding_tests import Addition, RuleResult, plan_for
from policyql.cli.analysis import Options
from policyql.cli.companions import Companion, companions_of, is_yaml
from policyql.cli.console import exit_status, print_json, say, show_diagnostics, with_progress
from policyql.cli.files import find_inputs, unwritable, without_outputs
from policyql.cli.settings import jobs_option, paths_argument, project_settings
from policyql.cli.summary import show_summary
from policyql.cli.workers import ordered_map
from policyql.diagnostics.render import count
from policyql.source import TESTS_SUFFIX
from policyql.syntax import nodes
from policyql.writing import edit_in_place, write_atomically


@click.command()
@paths_argument
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@jobs_option
def command(paths: tuple[str, ...], form: str, jobs: int | None) -> None:
    """Give each rule that has no tests a firing test and near misses.

    A .pql file gets them in place, and acme.yaml gets acme.tests.pql beside it. They are made from the rule
    itself, so they pin what it does today and prove nothing about the product.
    """
    if "-" in paths:
        raise click.UsageError("add-tests writes to files, so it cannot take standard input.")
    options = Options(author=project_settings().author)
    inputs, diagnostics = find_inputs(paths)
    files = [file for file in without_outputs(inputs) if not file.name.endswith(TESTS_SUFFIX)]
    companions = companions_of(filter(is_yaml, files), inputs)
    tested = {name for name, own in companions.items() if any(map(_has_tests, own))}
    work = [(file, file.name in tested) for file in files]
    additions = []
    for planned in with_progress(ordered_map(partial(plan_for, options), work, jobs), files, "adding tests"):
        additions.append(addition := _saved(planned))
        if addition.tests:
            say(f"added {count(addition.tests, 'test')} to {addition.path}")
    diagnostics += [found for each in additions for found in each.diagnostics]
    if form == "json":
        print_json(diagnostics, results=[_json(each, rule) for each in additions for rule in each.rules])
    else:
        show_diagnostics(diagnostics)
        show_summary(diagnostics, len(files))
        click.echo(_totals([rule for each in additions for rule in each.rules]))
    sys.exit(exit_status(diagnostics))


def _has_tests(companion: Companion) -> bool:
    items = (item for block in companion.blocks for item in block.items)
    return any(isinstance(item, nodes.Test | nodes.RunBlock) for item in items)


def _saved(addition: Addition) -> Addition:
    """A worker does not write, since it may be ended at any moment."""
    if addition.content is None:
        return addition
    path = Path(addition.path)
    try:
        if addition.original is None:
            if os.path.lexists(path):
                raise FileExistsError("it exists already")
            write_atomically(path, addition.content)
        elif path.is_file() and path.read_bytes() != addition.original:
            raise OSError("it has changed since it was read")
        else:
            edit_in_place(path, addition.content)
    except OSError as error:
        lost = RuleResult("", "not-covered", reason="its tests could not be written")
        rules = [lost._replace(rule=each.rule) if each.tests else each for each in addition.rules]
        return Addition(addition.file, [*addition.diagnostics, unwritable(addition.path, error)], rules)
    return addition._replace(content=None, original=None)


def _json(addition: Addition, result: RuleResult) -> dict[str, object]:
    fields: dict[str, object] = {"file": addition.file.name, "rule": result.rule, "outcome": result.outcome}
    if result.tests:
        fields |= {"output": addition.path, "tests": list(result.tests)}
    return fields | ({"reason": result.reason} if result.reason else {})


def _totals(results: Sequence[RuleResult]) -> str:
    outcomes = Counter(each.outcome for each in results)
    tests = sum(len(each.tests) for each in results)
    parts = [f"added {count(tests, 'test')} to {count(outcomes['added'], 'rule')}"]
    parts += [f"{outcomes['has-tests']:,} had tests already"] if outcomes["has-tests"] else []
    parts += [f"{outcomes['not-covered']:,} could not be covered"] if outcomes["not-covered"] else []
    return "; ".join(parts)
