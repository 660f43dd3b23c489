"""Runs each original beside its import on its own scanner, as `policyql diff --engine nuclei` does."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.corpus.entries import Entry, RefusedError, Sabotage, import_entry
from benchmarks.corpus.figures import by_cause, share
from benchmarks.corpus.scanners import names_another_host, scanner_named
from policyql.cli.comparing import Versions, on_scanner, origin_of, read_file
from policyql.cli.console import with_progress
from policyql.cli.workers import ordered_map
from policyql.comparison.differences import ABOUT_REQUESTS, VERDICT, Difference
from policyql.comparison.results import Result
from policyql.comparison.versions import Origin, Version, read_parts


class Compared(NamedTuple):
    # The file's.
    name: str
    result: Result

    @property
    def changes(self) -> list[Difference]:
        """In what the findings say, where both versions fire."""
        return [each for each in self.result.differences if each.kind not in (VERDICT, *ABOUT_REQUESTS)]

    @property
    def differs_in_verdict(self) -> bool:
        return any(each.kind == VERDICT for each in self.result.differences)

    @property
    def surprises(self) -> list[Difference]:
        return [each for each in self.result.differences if not each.announced_by]


def version_of(text: str, origin: Origin) -> Version:
    return Version(tuple(read_parts(text, origin).parts))


def original_and_import(entry: Entry, sabotage: Sabotage = str) -> Versions | None:
    """None unless the file imports, and holds one rule."""
    try:
        text = import_entry(entry, sabotage).text
    except RefusedError:
        return None
    original = Version(tuple(read_file(entry.file).parts))
    imported = version_of(text, origin_of(entry.file)._replace(name=f"{entry.name}.pql"))
    return (original, imported) if len(original.parts) == 1 else None


def side_by_side(scanner: str, named: Sequence[tuple[str, Versions]], seed: int, jobs: int) -> list[Compared]:
    sent = [each for each in named if not any(names_another_host(r) for side in each[1] for r in side.rules)]
    # Two files may have one id, so here each is known by its name.
    pairs = [(old, Version(tuple(p._replace(id=name) for p in new.parts))) for name, (old, new) in sent]
    scanned = with_progress(on_scanner(scanner_named(scanner), pairs, jobs, seed), pairs, "side by side")
    results = {result.rule: result for result in scanned}
    unsent = Result("", "unknown", "not run: it names another host in a URL or a `Host` header")
    return [Compared(name, results.get(name, unsent)) for name, _ in named]


def compare_imports(
    entries: Sequence[Entry], seed: int = 0, jobs: int = 1, sabotage: Sabotage = str
) -> list[Compared]:
    """The entries are all for one scanner. Those that do not import give no result."""
    versions = ordered_map(partial(original_and_import, sabotage=sabotage), entries, jobs)
    named = [(entry.name, pair) for entry, pair in zip(entries, versions, strict=True) if pair]
    return side_by_side(entries[0].scanner, named, seed, jobs)


def equivalence_figures(compared: Sequence[Compared], details: bool) -> Iterator[str]:
    left_out = [each for each in compared if each.result.reason.startswith("not run")]
    fired = [each for each in compared if each.result.counts.firing]
    unknown = [each for each in compared if each.result.outcome == "unknown" and each not in left_out]
    servers, firing, misses = (sum(each.result.counts[at] for each in compared) for at in range(3))
    missing = sum(each.result.counts.near_misses > 0 for each in fired)
    yield f"side by side on {servers:,} servers: {firing:,} fire both, {misses:,} are near misses for both"
    yield f"seen firing: {share(len(fired), len(compared))}"
    yield f"seen firing and just missing: {share(missing, len(compared))}"
    yield f"left out: {share(len(left_out), len(compared))}"
    yield from by_cause((_cause(each.result), each.name) for each in left_out)
    yield f"run, but unknown: {share(len(unknown), len(compared))}"
    yield from by_cause((_cause(each.result), each.name) for each in unknown)
    yield from (f"         {each.name}: {each.result.reason}" for each in unknown if details)
    yield from _finding_figures(fired)
    yield from _difference_figures([each for each in compared if each not in left_out], details)


def _finding_figures(fired: Sequence[Compared]) -> Iterator[str]:
    changed = [each for each in fired if each.changes]
    noted = sum(all(change.announced_by for change in each.changes) for each in changed)
    yield f"give the same findings, of those seen firing: {share(len(fired) - len(changed), len(fired))}"
    yield f"draw a note that says what changes, of the others: {share(noted, len(changed))}"
    yield from by_cause((change.kind, each.name) for each in changed for change in each.changes)
    alike = sum(not (each.changes or each.differs_in_verdict) for each in fired)
    yield f"give the same findings, and the same verdict on every server: {share(alike, len(fired))}"


def _difference_figures(ran: Sequence[Compared], details: bool) -> Iterator[str]:
    announced = [each for each in ran if each.result.is_announced]
    surprising = [each for each in ran if each.surprises]
    yield f"differ as a note announced: {share(len(announced), len(ran))}"
    yield from by_cause((found.kind, each.name) for each in announced for found in each.result.differences)
    for each in announced if details else ():
        yield from _described(
            each, [d for d in each.result.differences if d.kind not in ABOUT_REQUESTS], True
        )
    yield f"differ, and no note says so: {share(len(surprising), len(ran))}"
    for each in surprising:
        yield from _described(each, each.surprises, details)


def _described(compared: Compared, found: Sequence[Difference], details: bool) -> Iterator[str]:
    if found:
        yield f"    {compared.name}: {', '.join(each.kind for each in found)}"
    for each in found if details else ():
        yield f"        {each.kind} (server: {each.server}): {each.old} | became | {each.new}"
        yield from (f"            note: {note}" for note in each.announced_by[:1])


def _cause(result: Result) -> str:
    """The reason, without the file and what it quotes."""
    reason = re.sub(r"^not run: (?:\S+\.(?:ya?ml|pql): )?", "", result.reason)
    return re.sub(r"`[^`]{13,}`", "…", reason)[:150]
