"""Scans one plain page with the originals and with the compiled set, with nuclei's clustering on."""

import re
import resource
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
# The least processor time of so many scans is taken, since a busy machine only adds to it.
_ROUNDS = 2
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
    seconds: float


def traffic_figures(entries: Sequence[Entry], jobs: int, details: bool) -> Iterator[str]:
    twins = [twin for twin in ordered_map(_twin, entries, jobs) if twin]
    panels = [twin for twin in twins if _PANELS_AND_TECHNOLOGIES & set(twin.entry.file.folder.parts)]
    if twins and len(panels) < len(twins):
        yield from _figures("all http templates", twins, details)
    if panels:
        yield from _figures("exposed-panels and technologies", panels, details)


def _figures(title: str, twins: Sequence[Twin], details: bool) -> Iterator[str]:
    theirs = _scan([twin.original for twin in twins])
    ours = _scan([text for twin in twins for text in twin.compiled])
    sent_before, sent_after = theirs.requests.total(), ours.requests.total()
    flows = [twin for twin in twins if twin.gains_flow]
    yield f"one plain page, {title} ({len(twins):,}), as written and compiled:"
    yield f"  requests: {sent_before:,} and {sent_after:,} ({sent_after / max(sent_before, 1):.2f} times)"
    ratio = ours.seconds / theirs.seconds
    yield f"  processor time: {theirs.seconds:.1f} s and {ours.seconds:.1f} s ({ratio:.2f} times)"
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
    scans = []
    for _ in range(_ROUNDS):
        with Loopback() as loopback:
            endpoint = loopback.open().play(lambda _: _PAGE)
            gate = loopback.gate()
            before = _seconds_of_children()
            _, log = run_offline(engine("nuclei"), files, [endpoint.url()], ["-t", "."], proxy=gate.url)
            seconds = _seconds_of_children() - before
        if complaint := re.search(r"Could not (?:parse|load).*template-\d+\.yaml.*", log):
            raise NucleiError(complaint[0])
        scans.append(Traffic(Counter(map(_request_line, endpoint.received)), seconds))
    return min(scans, key=lambda scan: scan.seconds)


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
