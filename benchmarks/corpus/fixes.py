"""Whether the lints and decoys foresee the false positives that maintainers later had to repair."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.corpus.entries import Entry
from benchmarks.corpus.figures import share
from benchmarks.corpus.survey import Survey, survey
from policyql.cli.workers import ordered_map

# These say nothing about false positives.
_NOT_COUNTED = frozenset(["undefined-placeholder", "undeclared-state-change"])


def fix_figures(entries: Sequence[Entry], jobs: int, details: bool) -> Iterator[str]:
    """A pair is two files of one name, in the folders `before` and `after`. Other files are passed over."""
    by_path = {Path(entry.file.name): entry for entry in entries}
    paired = [
        (entry, by_path[repaired])
        for path, entry in by_path.items()
        if path.parent.name == "before"
        and (repaired := path.parent.with_name("after") / path.name) in by_path
    ]
    if not paired:
        return
    files = [entry for pair in paired for entry in pair]
    surveys = list(ordered_map(partial(survey, ("lints", "decoys")), files, jobs))
    pairs = [pair for pair in zip(surveys[::2], surveys[1::2], strict=True) if all(s.imported for s in pair)]
    yield f"fixes that import, before and after: {share(len(pairs), len(paired))}"
    yield f"flagged before the fix: {share(sum(bool(_flags(before)) for before, _ in pairs), len(pairs))}"
    yield f"flagged after the fix: {share(sum(bool(_flags(after)) for _, after in pairs), len(pairs))}"
    for before, after in pairs if details else ():
        old, new = (", ".join(_flags(each)) or "nothing" for each in (before, after))
        yield f"    {before.entry.name}: {old}; after the fix: {new}"


def _flags(found: Survey) -> list[str]:
    warnings = {code for code, severity in found.lints if severity == "warning"} - _NOT_COUNTED
    return [*sorted(warnings), *(name for name, _ in found.fooled_by)]
