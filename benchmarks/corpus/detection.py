"""How much seeded damage `policyql diff` finds, and how long it takes."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from benchmarks.corpus.damage import damaged
from benchmarks.corpus.entries import Entry, RefusedError, import_entry
from benchmarks.corpus.equivalence import side_by_side, version_of
from benchmarks.corpus.figures import share
from policyql.cli.comparing import Versions, origin_of
from policyql.cli.workers import ordered_map
from policyql.comparison.evaluating import compare
from policyql.comparison.results import Result

_MOST_ON_EVALUATOR, _MOST_ON_NUCLEI = 1000, 240


class Case(NamedTuple):
    name: str
    kind: str
    result: Result
    # Of processor time, with reading both texts.
    seconds: float = 0

    @property
    def is_found(self) -> bool:
        return any(not each.announced_by for each in self.result.differences)


def detection_figures(entries: Sequence[Entry], seed: int, jobs: int, details: bool) -> Iterator[str]:
    chosen = Random(seed).sample(list(entries), min(len(entries), _MOST_ON_EVALUATOR))
    for form in ("rule", "template"):
        cases = [case for case in ordered_map(partial(_on_evaluator, seed, form), chosen, jobs) if case]
        yield from _figures(f"a {form} and its damaged copy, on the evaluator", cases, details)
    times = [each for each in ordered_map(_time_of_migration, chosen, jobs) if each]
    yield f"a template and its import, on the evaluator: {_milliseconds(times)}"
    title = "a template and its damaged import, on nuclei"
    yield from _figures(title, _on_nuclei(chosen[:_MOST_ON_NUCLEI], seed, jobs), details)


def _figures(title: str, cases: Sequence[Case], details: bool) -> Iterator[str]:
    found = [case for case in cases if case.is_found]
    missed = [case for case in cases if not case.is_found]
    unknown = sum(case.result.outcome == "unknown" for case in missed)
    shown = sum(bool(case.result.example and case.result.example.fails_on) for case in found)
    yield f"damage found in {title}: {share(len(found), len(cases))}"
    yield f"  the rest: {unknown:,} unknown, {len(missed) - unknown:,} not seen"
    yield f"  found, with a test that passes on one side and fails on the other: {share(shown, len(found))}"
    totals, hits = Counter(case.kind for case in cases), Counter(case.kind for case in found)
    yield "  " + ", ".join(f"{kind} {hits[kind]}/{totals[kind]}" for kind in sorted(totals))
    if any(case.seconds for case in cases):
        yield f"  {_milliseconds([case.seconds for case in cases])}"
    for case in cases if details else ():
        if not (case.is_found and case.result.example and case.result.example.fails_on):
            yield f"    {case.name} ({case.kind}): {case.result.outcome}; {case.result.reason:.150}"


def _milliseconds(seconds: Sequence[float]) -> str:
    return f"{1000 * sum(seconds) / max(len(seconds), 1):.0f} ms of processor time for each"


def sound_and_damaged(entry: Entry, seed: int, old_form: str, new_form: str) -> tuple[str, str, str] | None:
    """The kind of damage, the old text and the new. None if the file does not import."""
    try:
        texts = {"template": entry.text, "rule": import_entry(entry).text}
    except RefusedError:
        return None
    copies = damaged(texts[new_form], Random(f"{seed} {entry.name}"), entry.file.read_word_list)
    return next(((copy.kind, texts[old_form], copy.text) for copy in copies), None)


def _read(entry: Entry, old: str, new: str) -> Versions:
    origin = origin_of(entry.file)._replace(name="text")
    return version_of(old, origin), version_of(new, origin)


def _on_evaluator(seed: int, form: str, entry: Entry) -> Case | None:
    if not (texts := sound_and_damaged(entry, seed, form, form)):
        return None
    start = time.process_time()
    result = compare(*_read(entry, *texts[1:]))
    return Case(entry.name, texts[0], result, time.process_time() - start)


def _time_of_migration(entry: Entry) -> float | None:
    try:
        text = import_entry(entry).text
    except RefusedError:
        return None
    start = time.process_time()
    compare(*_read(entry, entry.text, text))
    return time.process_time() - start


def _on_nuclei(entries: Sequence[Entry], seed: int, jobs: int) -> list[Case]:
    texts = {entry: each for entry in entries if (each := sound_and_damaged(entry, seed, "template", "rule"))}
    named = [(entry.name, _read(entry, old, new)) for entry, (_, old, new) in texts.items()]
    compared = side_by_side("nuclei", named, 0, jobs)
    return [
        Case(name, kind, result)
        for (name, result), (kind, _, _) in zip(compared, texts.values(), strict=True)
    ]
