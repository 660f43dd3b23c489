"""What running side by side shows of each file."""

import resource
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.corpus.entries import Entry, RefusedError, Sabotage, import_entry
from benchmarks.corpus.figures import by_cause, share
from benchmarks.corpus.sides.comparison import Run, difference
from benchmarks.corpus.sides.pairs import LeftOutError, make_pair
from benchmarks.corpus.sides.trials import Trial, run_side, trials_for
from benchmarks.corpus.survey import describe_crash
from policyql.comparison.findings import finding_differences
from policyql.engines.loopback.server import Loopback
from policyql.testing.solver.scenarios import NEAR_MISS

# About 1,000 servers, which one scanner process takes at once.
_FILES_PER_BATCH = 80
_OPEN_FILES = 8192


class Mismatch(NamedTuple):
    kind: str
    detail: str


class Finding(NamedTuple):
    """Of one imported file. A run counts as firing or missing only if both versions agree on it."""

    name: str
    left_out: str = ""
    servers: int = 0
    firing: int = 0
    near_misses: int = 0
    mismatches: tuple[Mismatch, ...] = ()
    # Differences that were gone when the same server was tried again.
    unrepeated: int = 0
    # How the JSONL differs where both fire, and whether a note of the import says that it may.
    changes: tuple[Mismatch, ...] = ()
    is_announced: bool = False


def batches(entries: Sequence[Entry]) -> list[list[Entry]]:
    """A batch lasts as long as its slowest file, so those that wait go together."""
    ordered = sorted(
        entries, key=lambda entry: [word not in entry.text for word in ("interactsh", "duration")]
    )
    return [ordered[start : start + _FILES_PER_BATCH] for start in range(0, len(ordered), _FILES_PER_BATCH)]


def compare_batch(entries: Sequence[Entry], seed: int = 0, sabotage: Sabotage = str) -> list[Finding]:
    """The entries are all for one scanner. Those that do not import give no finding."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))
    findings: dict[str, Finding] = {}
    trials: list[Trial] = []
    with Loopback() as loopback:
        for entry in entries:
            try:
                trials += list(
                    trials_for(make_pair(entry, import_entry(entry, sabotage), seed), loopback, seed)
                )
                findings[entry.name] = Finding(entry.name)
            except RefusedError:
                continue
            except LeftOutError as reason:
                findings[entry.name] = Finding(entry.name, str(reason))
            except Exception as error:
                findings[entry.name] = Finding(
                    entry.name, mismatches=(Mismatch("crash", describe_crash(error)),)
                )
        runs = _run_both(trials)
        doubted = [i for i, trial in enumerate(trials) if difference(trial.pair, *runs[i])]
        # A busy machine can stretch a delay or lose a callback, so a difference has to show twice.
        for index, both in zip(doubted, _run_both([trials[index] for index in doubted]), strict=True):
            runs[index] = both
    for index, trial in enumerate(trials):
        name = trial.pair.name
        findings[name] = _counted(findings[name], trial, *runs[index], index in doubted)
    return list(findings.values())


def equivalence_figures(findings: Sequence[Finding], details: bool) -> Iterator[str]:
    ran = [each for each in findings if not each.left_out]
    fired = [each for each in ran if each.firing]
    differing = [each for each in ran if each.mismatches]
    servers, firing, misses = (
        sum(getattr(each, n) for each in ran) for n in ("servers", "firing", "near_misses")
    )
    yield f"side by side on {servers:,} servers: {firing:,} fire both, {misses:,} are near misses for both"
    yield f"seen firing: {share(len(fired), len(findings))}"
    yield f"seen firing and just missing: {share(sum(each.near_misses > 0 for each in fired), len(findings))}"
    yield f"never steered to fire: {share(len(ran) - len(fired), len(findings))}"
    yield from (f"         {each.name}" for each in ran if details and not each.firing)
    yield f"left out: {share(len(findings) - len(ran), len(findings))}"
    yield from by_cause((each.left_out, each.name) for each in findings if each.left_out)
    yield from _finding_figures(fired, details)
    yield f"differences that did not show a second time: {sum(each.unrepeated for each in ran)}"
    yield f"differ from the original: {share(len(differing), len(ran))}"
    for each in differing:
        kinds = Counter(mismatch.kind for mismatch in each.mismatches)
        yield f"    {each.name}: {', '.join(f'{kind} ({count})' for kind, count in kinds.items())}"
        if details:
            yield from dict(reversed(each.mismatches)).values()


def _finding_figures(fired: Sequence[Finding], details: bool) -> Iterator[str]:
    changed = [each for each in fired if each.changes]
    yield f"give the same findings, of those seen firing: {share(len(fired) - len(changed), len(fired))}"
    yield f"draw a note, of the others: {share(sum(each.is_announced for each in changed), len(changed))}"
    yield from by_cause((kind, each.name) for each in changed for kind in dict(each.changes))
    for each in changed if details else ():
        yield f"    {each.name}{' (announced)' if each.is_announced else ''}"
        yield from dict(reversed(each.changes)).values()


def _run_both(trials: Sequence[Trial]) -> list[tuple[Run, Run]]:
    return list(zip(run_side(trials, True), run_side(trials, False), strict=True)) if trials else []


def _counted(finding: Finding, trial: Trial, original: Run, recompiled: Run, doubted: bool) -> Finding:
    finding = finding._replace(servers=finding.servers + 1)
    if found := difference(trial.pair, original, recompiled):
        lines = [
            f"{found.kind} where {trial.kind}; fires on the evaluator: {trial.forecast.fired}",
            f"  original:   {found.original!r:.700}",
            f"  recompiled: {found.recompiled!r:.700}",
            f"  answers:    {[tuple(answer) for answer in trial.playbook.answers]!r:.700}",
        ]
        mismatch = Mismatch(found.kind, "\n".join(f"        {line}" for line in lines))
        finding = finding._replace(mismatches=(*finding.mismatches, mismatch))
    if original.fired and recompiled.fired:
        changes = [
            Mismatch(kind, f"        {kind} where {trial.kind}: {old!r:.300} became {new!r:.300}")
            for kind, old, new in finding_differences(original.findings, recompiled.findings)
        ]
        is_announced = any("the finding can change" in note for note in trial.pair.notes)
        finding = finding._replace(changes=(*finding.changes, *changes), is_announced=is_announced)
    silent = not original.fired and not recompiled.fired and bool(original.requests)
    return finding._replace(
        firing=finding.firing + (original.fired and recompiled.fired),
        near_misses=finding.near_misses + (silent and trial.kind == NEAR_MISS),
        unrepeated=finding.unrepeated + (doubted and not found),
    )
