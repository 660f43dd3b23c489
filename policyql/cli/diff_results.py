"""How `policyql diff` shows its results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from policyql.comparison.differences import Difference
from policyql.comparison.results import OUTCOMES, Result
from policyql.diagnostics.render import count, escape_controls, printable

_COLOURS = {"same": "green", "different": "red"}


class Row(NamedTuple):
    result: Result
    # The files, or "" on a side that lacks the rule.
    old: str
    new: str


def row_json(row: Row) -> dict[str, object]:
    result = row.result
    fields: dict[str, object] = {"rule": result.rule, "outcome": result.outcome}
    optional = {
        "old": row.old,
        "new": row.new,
        "reason": result.reason,
        "announced": result.is_announced,
        "differences": [_difference_json(each) for each in result.differences],
        **(result.example._asdict() if result.example else {}),
    }
    return fields | {name: value for name, value in optional.items() if value}


def _difference_json(difference: Difference) -> dict[str, object]:
    return {name: value for name, value in difference._asdict().items() if value}


def row_lines(row: Row, verbose: bool) -> Iterator[str]:
    """Nothing for a rule that is plainly the same, unless `verbose`."""
    result = row.result
    if result.outcome == "same" and not result.differences and not verbose:
        return
    label = click.style(result.outcome.upper(), fg=_COLOURS.get(result.outcome, "yellow"), bold=True)
    files = " and ".join(filter(None, (row.old, row.new)))
    remark = ", as announced" if result.is_announced else ""
    yield label + printable(f"{remark} {result.rule}: {files}")
    if result.reason and result.outcome != "different":
        yield f"  {escape_controls(result.reason)}"
    for difference in result.differences:
        yield f"  {difference.kind} (server: {difference.server})"
        yield f"    old: {escape_controls(difference.old)}"
        yield f"    new: {escape_controls(difference.new)}"
        yield from (f"    announced: {escape_controls(note)}" for note in difference.announced_by)
    if result.outcome == "different" and not result.example:
        yield "  # No test can describe this server."
    if example := result.example:
        if example.fails_on:
            yield f"  # This passes on the {example.passes_on} version, and fails on the {example.fails_on}."
        else:
            yield f"  # No test tells the two apart. This one is true of the {example.passes_on} version."
        yield escape_controls(example.test.removesuffix("\n"), keep="\n\t")


def totals(rows: Sequence[Row]) -> str:
    """Such as "12 rules: 10 same (2 as announced), 1 different, 1 only-new"."""
    numbers = Counter(row.result.outcome for row in rows)
    announced = Counter(row.result.outcome for row in rows if row.result.is_announced)
    parts = [
        f"{numbers[outcome]:,} {outcome}"
        + (f" ({announced[outcome]:,} as announced)" if announced[outcome] else "")
        for outcome in OUTCOMES
        if numbers[outcome]
    ]
    return count(len(rows), "rule") + (f": {', '.join(parts)}" if parts else "")
