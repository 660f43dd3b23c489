"""A seeded run on one target, and its figures."""

import gc
import resource
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from textwrap import fill

from tests.differential.constructs import CONSTRUCTS
from tests.differential.rules import generate
from tests.differential.trials import compare
from tests.engines.programs import engine

_RULES_AT_ONCE = 400
_OPEN_FILES = 10_000
_PROGRAMS = {"nuclei": "nuclei", "xray": "xray-runner"}
# What a target refuses outright. Most rules leave it out, so that the rest of them gets to run.
_LACKING = {
    "nuclei": frozenset(),
    "xray": frozenset(
        [
            *("json", "tls", "mixed", "verbatim", "repeated header", "wait", "PURGE", "tls step", "cookies"),
            *("json_all", "walk", "callback_request", "free lists", "free dialogue"),
        ]
    ),
}
# What nobody knows about a target or it does not promise, so that there is nothing to compare.
# docs/evidence.md lists it.
_UNKNOWN = {
    "nuclei": frozenset({"echoed placeholder"}),
    "xray": frozenset({"framing", "cut body", "own encodings", "ordered rows"}),
}


def specimens(target, seed, numbers=None):
    for number in numbers or count():
        yield generate(seed, number, _UNKNOWN[target] | (_LACKING[target] if number % 8 else frozenset()))


class Tally:
    def __init__(self, target):
        self.target = target
        self.results = Counter()
        self.codes = {"refused": Counter(), "explained": Counter(), "unrepeated": Counter()}
        self.fired = 0
        # How many of the compared pairs had each construct.
        self.constructs = Counter()
        # Disagreements, and rules that the checker rejects, which are the generator's fault or the checker's.
        self.faults = []

    @property
    def compared(self):
        return sum(self.results[result] for result in ("agreed", "explained", "unrepeated", "unexplained"))

    def add(self, comparison):
        self.results[comparison.result] += 1
        self.fired += comparison.fired
        self.constructs.update(comparison.constructs)
        if comparison.result in self.codes:
            self.codes[comparison.result].update(comparison.details)
        elif comparison.result != "agreed":
            self.faults.append(comparison)

    def __str__(self):
        lines = [
            f"{self.target}: {self.compared} pairs compared, {self.fired / max(self.compared, 1):.1%} firing"
        ]
        for result in ("agreed", "explained", "unrepeated", "unexplained", "refused", "ill-formed"):
            codes = ", ".join(f"{code} {n}" for code, n in self.codes.get(result, Counter()).most_common())
            lines.append(f"  {result:12}{self.results[result]:6}  {codes}".rstrip())
        counts = ", ".join(f"{name} {self.constructs[name]}" for name in CONSTRUCTS)
        return "\n".join(
            [*lines, fill(f"pairs with: {counts}", 110, initial_indent="  ", subsequent_indent="    ")]
        )


def run(target, pairs, seed, progress=lambda tally: None, jobs=1):
    """Goes on until `pairs` pairs have run on the scanner; refused ones are counted besides.

    Batches are counted in the order of their rules, so the number of `jobs` changes no figure.
    """
    engine(_PROGRAMS[target])
    tally, running, start = Tally(target), deque(), 0
    size = min(_RULES_AT_ONCE, pairs * 6 // 10 // jobs + 20)
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        while (before := tally.compared) < pairs:
            # A rule makes two pairs. A batch waits behind each that runs, so that no process stands idle.
            while len(running) < 2 * jobs and before + 2 * size * len(running) < pairs:
                running.append(pool.submit(_compare_batch, target, seed, range(start, start + size)))
                start += size
            for comparison in running.popleft().result():
                if tally.compared < pairs:
                    tally.add(comparison)
            if tally.compared == before:
                raise RuntimeError(f"no generated rule compiles:\n{tally}")
            progress(tally)
    return tally


def _compare_batch(target, seed, numbers):
    # Each file of each pair holds a port, and a process may commonly hold only 1024 unless it asks.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if most < 0 else min(most, _OPEN_FILES), most))
    # A batch keeps what it makes until its end, so looking for garbage sooner is wasted time.
    gc.collect()
    gc.disable()
    return _with_second_tries(compare(specimens(target, seed, numbers), target), target)


def _with_second_tries(comparisons, target):
    """Dialogues and resets depend on timing, so a difference that does not show again is counted apart."""
    for position, first in enumerate(comparisons):
        if first.result == "unexplained":
            again = compare([first.specimen] * 2, target)
            if all(each.result in ("agreed", "explained") for each in again):
                comparisons[position] = first._replace(result="unrepeated", details=first.details[:1])
    return comparisons
