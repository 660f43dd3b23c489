"""Takes out of two runs on a real scanner what is only the luck of a race between rows."""

from collections import Counter
from collections.abc import Iterable, Sequence

from policyql.comparison.differences import Difference, Run
from policyql.comparison.findings import META, Printed, from_evaluator
from policyql.comparison.pairs import Pair
from policyql.comparison.requests import Wire, spelt
from policyql.comparison.servers import Trial
from policyql.evaluator import Message
from policyql.evaluator.racing import has_parallel_rows, rows_run_alone

# What follows from the row that is named.
_OF_THE_ROW = (META, "values", "matcher-name", "extractor-name")


def without_spare_rows(pair: Pair, wire: Wire, trial: Trial, old: Run, new: Run) -> tuple[Run, Run]:
    """Once a row of a `parallel` loop has matched, it is chance which of the others were sent.

    Only a request that both versions have a row for is taken out. On a server where no row matches, all are
    sent and compared.
    """
    if not (old.findings and new.findings and any(map(has_parallel_rows, pair.rules))):
        return old, new
    rows_of_sides = [
        {
            _request_line(wire.as_meant(message))
            for rule in side.rules
            for outcome in rows_run_alone(rule, trial.playbook.server, trial.scan, as_payloads=True)
            for message in outcome.requests
        }
        for side in pair.sides
        if side.rules
    ]
    spare = set.intersection(*rows_of_sides)

    def shared_with(other: Run, sent: Sequence[Message]) -> list[Message]:
        unmatched = Counter(spelt(message) for of_file in other.requests for message in of_file)
        kept = []
        for message in sent:
            if unmatched[spelt(message)] > 0 or _request_line(message) not in spare:
                kept.append(message)
            unmatched[spelt(message)] -= 1
        return kept

    return (
        old._replace(requests=[shared_with(new, sent) for sent in old.requests]),
        new._replace(requests=[shared_with(old, sent) for sent in new.requests]),
    )


def without_choice_of_row(
    found: Sequence[Difference], pair: Pair, trial: Trial, old: Run, new: Run
) -> list[Difference]:
    """Two findings may name different rows, if each row matches in both versions."""
    if not any(each.kind in _OF_THE_ROW for each in found):
        return list(found)
    possible = [
        [
            from_evaluator(finding, rule)
            for rule in side.rules
            for outcome in rows_run_alone(
                rule, trial.playbook.server, trial.scan, as_payloads=pair.has_payloads
            )
            for finding in outcome.findings
        ]
        for side in pair.sides
        if side.rules
    ]
    printed = [*old.findings, *new.findings]
    # With no meta, only the values tell one row from another.
    by_meta = any(each.meta for each in printed)

    def rows(findings: Iterable[Printed]) -> set[tuple[str, ...]]:
        return {each.meta if by_meta else each.values for each in findings}

    is_chance = rows(old.findings) != rows(new.findings) and all(
        rows(printed) <= rows(each) for each in possible
    )
    excused = _OF_THE_ROW if by_meta else ("values",)
    return [each for each in found if not (is_chance and each.kind in excused)]


def _request_line(message: Message) -> bytes:
    return spelt(message).partition(b"\n")[0]
