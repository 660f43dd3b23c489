"""Reads the two sides of a comparison, and spreads the work over processes."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from policyql.cli.console import with_progress
from policyql.cli.files import InputFile, find_inputs, unreadable
from policyql.cli.foreign import note_on_other_yaml
from policyql.cli.workers import ordered_map
from policyql.comparison.evaluating import compare
from policyql.comparison.results import Result
from policyql.comparison.versions import Origin, Reading, Version, by_id, read_parts
from policyql.diagnostics import Diagnostic
from policyql.functions.table import CALLBACK_DESTINATIONS
from policyql.ir.walk import calls_to, rule_expressions

if TYPE_CHECKING:
    from policyql.engines.side_by_side import Scanner

# The old and the new.
Versions: TypeAlias = tuple[Version, Version]
# They make about 1,000 servers, which one scanner process takes at once.
_PAIRS_PER_BATCH = 60


class ReadSide(NamedTuple):
    versions: dict[str, Version]
    diagnostics: list[Diagnostic]
    files: int

    def file_of(self, rule_id: str) -> str:
        """Empty if the side has no such rule."""
        return self.versions[rule_id].parts[0].origin.name if rule_id in self.versions else ""

    def broken_file_like(self, name: str) -> str:
        """A path with an error that has the same stem, or any such path if nothing at all could be read."""
        broken = (found.file for found in self.diagnostics if found.severity == "error")
        return next((path for path in broken if not self.versions or Path(path).stem == Path(name).stem), "")


def read_side(path: str, jobs: int | None) -> ReadSide:
    files, faults = find_inputs([path])
    readings = list(with_progress(ordered_map(read_file, files, jobs), files, "reading"))
    parts = [part for reading in readings for part in reading.parts]
    return ReadSide(
        by_id(parts), faults + [each for reading in readings for each in reading.errors], len(files)
    )


def origin_of(file: InputFile) -> Origin:
    return Origin(file.name, file.read_word_list, partial(_load, file), file.read_beside)


def _load(file: InputFile, name: str) -> bytes:
    """The file's own loader is a closure, which cannot be sent to another process."""
    return file.load(name)


def read_file(file: InputFile) -> Reading:
    try:
        reading = read_parts(file.read(), origin_of(file))
    except OSError as error:
        return Reading([], [unreadable(file.name, error)])
    note = note_on_other_yaml(file, reading.errors)
    return Reading([], [note]) if note else reading


def on_evaluator(pairs: Sequence[Versions], jobs: int | None, seed: int = 0) -> Iterator[Result]:
    return ordered_map(partial(_compare, seed), pairs, jobs)


def on_scanner(
    scanner: "Scanner", pairs: Sequence[Versions], jobs: int | None, seed: int = 0
) -> Iterator[Result]:
    """The results come in another order than the pairs."""
    from policyql.engines.side_by_side import compare_on

    # A batch lasts as long as its slowest scan, so those that wait for a delay or a callback go together.
    ordered = sorted(pairs, key=_ways_of_waiting, reverse=True)
    batches = [
        ordered[start : start + _PAIRS_PER_BATCH] for start in range(0, len(ordered), _PAIRS_PER_BATCH)
    ]
    for results in ordered_map(partial(compare_on, scanner, seed=seed), batches, jobs, are_long=True):
        yield from results


def _compare(seed: int, versions: Versions) -> Result:
    return compare(*versions, seed)


def _ways_of_waiting(versions: Versions) -> list[bool]:
    roots = [root for version in versions for rule in version.rules for root in rule_expressions(rule)]
    return [bool(calls_to(names, *roots)) for names in (CALLBACK_DESTINATIONS, ("elapsed",))]
