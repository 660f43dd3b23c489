"""Scans one plain page with the originals and with the compiled set, with nuclei's clustering on."""

import re
import resource
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.corpus.entries import Entry, RefusedError, import_entry
from benchmarks.corpus.figures import share
from benchmarks.corpus.scanners import names_another_host
from policyql.cli.workers import ordered_map
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.confinement import NotConfinedError, confine
from policyql.engines.nuclei.process import NucleiError, run_offline
from policyql.evaluator import Answer, HttpMessage, Message
from policyql.pipeline import analyse
from tests.engines.programs import engine

_PAGE = Answer(
    200,
    (("Content-Type", b"text/html"),),
    b"<!doctype html><html><head><title>Welcome</title></head><body><p>Nothing here yet.</p></body></html>",
)
_PANELS_AND_TECHNOLOGIES = {"exposed-panels", "technologies"}
# Each set is scanned so many times, in turns, so that a change in the machine's load meets both alike.
_ROUNDS = 5
_LISTED = 15


class Twin(NamedTuple):
    """A template as it was written, and the files that its import compiles to."""

    entry: Entry
    # With its word lists written in.
    original: str
    compiled: list[str]

    @property
    def gains_flow(self) -> bool:
        return not _has_flow(self.original) and any(map(_has_flow, self.compiled))

    @property
    def growth(self) -> float:
        """Comments, such as a signature, are not counted."""
        return sum(map(_size, self.compiled)) / _size(self.original)


class Traffic(NamedTuple):
    requests: Counter[str]
    # How many of them differ in method, target or body. Sharing alone can save only the others.
    distinct: int
    processor_seconds: float
    elapsed_seconds: float


def traffic_figures(entries: Sequence[Entry], jobs: int, details: bool) -> Iterator[str]:
    twins = [twin for twin in ordered_map(_twin, entries, jobs) if twin]
    panels = [twin for twin in twins if _PANELS_AND_TECHNOLOGIES & set(twin.entry.file.folder.parts)]
    if twins and len(panels) < len(twins):
        yield from _figures("all http templates", twins, details)
    if panels:
        yield from _figures("exposed-panels and technologies", panels, details)


def _figures(title: str, twins: Sequence[Twin], details: bool) -> Iterator[str]:
    originals, compiled = (
        [twin.original for twin in twins],
        [text for twin in twins for text in twin.compiled],
    )
    rounds = [(_scan(originals), _scan(compiled)) for _ in range(_ROUNDS)]
    theirs, ours = rounds[0]
    sent_before, sent_after = theirs.requests.total(), ours.requests.total()
    flows = [twin for twin in twins if twin.gains_flow]
    yield f"one plain page, {title} ({len(twins):,}), as written and compiled:"
    yield f"  requests: {sent_before:,} and {sent_after:,} ({sent_after / max(sent_before, 1):.2f} times)"
    yield f"  distinct requests: {theirs.distinct:,} and {ours.distinct:,}"
    yield "  processor time: " + _times(
        [(old.processor_seconds, new.processor_seconds) for old, new in rounds]
    )
    yield "  elapsed time: " + _times([(old.elapsed_seconds, new.elapsed_seconds) for old, new in rounds])
    yield f"  gain a flow: {share(len(flows), len(twins))}"
    yield f"  median size: {median(twin.growth for twin in twins):.2f} times the original's"
    if details:
        for request, count in (ours.requests - theirs.requests).most_common(_LISTED):
            yield f"{count:>7,}  more of {request:.150}"
        yield from (f"         gains a flow: {twin.entry.name}" for twin in flows)
        for twin in sorted(twins, key=lambda twin: -twin.growth)[:_LISTED]:
            yield f"         {twin.growth:.1f} times the size: {twin.entry.name}"


def _twin(entry: Entry) -> Twin | None:
    """None for a template that is not imported, is not for http, or could reach past the server."""
    try:
        analysis = analyse(import_entry(entry).text, targets=["nuclei"])
        original = confine(entry.text, entry.file.read_word_list)
    except (RefusedError, NotConfinedError):
        return None
    may_leave = original.needs_base_path or any(map(names_another_host, analysis.rules))
    if may_leave or original.protocols != {"http"} or not analysis.outputs:
        return None
    return Twin(entry, original.text, [output.text for output in analysis.outputs])


def _scan(templates: Sequence[str]) -> Traffic:
    files = {f"template-{index:05}.yaml": text for index, text in enumerate(templates)}
    with Loopback() as loopback:
        endpoint = loopback.open().play(lambda _: _PAGE)
        gate = loopback.gate()
        used, started = _seconds_of_children(), time.monotonic()
        _, log = run_offline(engine("nuclei"), files, [endpoint.url()], ["-t", "."], proxy=gate.url)
        seconds = (_seconds_of_children() - used, time.monotonic() - started)
    if complaint := re.search(r"Could not (?:parse|load).*template-\d+\.yaml.*", log):
        raise NucleiError(complaint[0])
    sent = [(_request_line(each), isinstance(each, HttpMessage) and each.body) for each in endpoint.received]
    return Traffic(Counter(line for line, _ in sent), len(set(sent)), *seconds)


def _times(rounds: Sequence[tuple[float, float]]) -> str:
    """The median of each side, and the median and the range of the rounds' ratios."""
    before, after = (median(side) for side in zip(*rounds, strict=True))
    ratios = [new / old for old, new in rounds]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return f"{before:.1f} s and {after:.1f} s ({median(ratios):.2f} times; {spread})"


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _request_line(message: Message) -> str:
    if isinstance(message, HttpMessage):
        return f"{message.method} {message.target.decode(errors='replace')}"
    return "a request that is not HTTP"


def _has_flow(template: str) -> bool:
    return re.search(r"(?m)^flow:", template) is not None


def _size(template: str) -> int:
    return len(re.sub(r"(?m)^#.*\n?", "", template).encode())
