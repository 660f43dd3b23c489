"""A seeded run on one target, and its figures."""

from collections import Counter
from itertools import count, islice

from tests.differential.rules import generate
from tests.differential.trials import compare

_RULES_AT_ONCE = 300
# What a target refuses outright. Most rules leave it out, so that the rest of them gets to run.
_LACKING = {
    "nuclei": frozenset(),
    "xray": frozenset({"json", "tls", "mixed", "verbatim", "repeated header", "wait", "PURGE"}),
}
# What nobody knows about a target, so that there is nothing to compare; docs/evidence.md lists it.
_UNKNOWN = {"nuclei": frozenset(), "xray": frozenset({"framing", "cut body", "own encodings"})}


def specimens(target, seed):
    for number in count():
        yield generate(seed, number, _UNKNOWN[target] | (_LACKING[target] if number % 8 else frozenset()))


class Tally:
    def __init__(self, target):
        self.target = target
        self.results = Counter()
        self.codes = {"refused": Counter(), "explained": Counter()}
        self.fired = 0
        # Disagreements, and rules that the checker rejects, which are the generator's fault or the checker's.
        self.faults = []

    @property
    def compared(self):
        return sum(self.results[result] for result in ("agreed", "explained", "unexplained"))

    def add(self, comparison):
        self.results[comparison.result] += 1
        self.fired += comparison.fired
        if comparison.result in self.codes:
            self.codes[comparison.result].update(comparison.details)
        elif comparison.result != "agreed":
            self.faults.append(comparison)

    def __str__(self):
        lines = [
            f"{self.target}: {self.compared} pairs compared, {self.fired / max(self.compared, 1):.1%} firing"
        ]
        for result in ("agreed", "explained", "unexplained", "refused", "ill-formed"):
            codes = ", ".join(f"{code} {n}" for code, n in self.codes.get(result, Counter()).most_common())
            lines.append(f"  {result:12}{self.results[result]:6}  {codes}".rstrip())
        return "\n".join(lines)


def run(target, pairs, seed, progress=lambda tally: None):
    """Goes on until `pairs` pairs have run on the scanner; refused ones are counted besides."""
    tally, source = Tally(target), specimens(target, seed)
    while tally.compared < pairs:
        before = tally.compared
        for comparison in compare(islice(source, min(_RULES_AT_ONCE, (pairs - before) // 2 + 20)), target):
            if tally.compared < pairs:
                tally.add(comparison)
        if tally.compared == before:
            raise RuntimeError(f"no generated rule compiles:\n{tally}")
        progress(tally)
    return tally
