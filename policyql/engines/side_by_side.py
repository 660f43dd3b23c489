"""Compares two versions on a real scanner. Each server is served on loopback, and scanned with both."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from policyql import effort
from policyql.analysis.sizes import most_requests
from policyql.comparison.announcing import kinds_on_evaluator, scanned_differences
from policyql.comparison.differences import ABOUT_LABELS, Difference, Run, outcomes_of
from policyql.comparison.evaluating import on_evaluator
from policyql.comparison.findings import Printed
from policyql.comparison.pairs import Pair, Pinned, Side
from policyql.comparison.requests import Wire
from policyql.comparison.results import Result
from policyql.comparison.servers import MOST_EFFORT, TOO_LARGE, Steering, Trial, settings_of
from policyql.comparison.tally import Tally, settled_in_advance
from policyql.comparison.versions import Version
from policyql.engines.compiling import NotCompiledError, compiled_texts
from policyql.engines.loopback.server import CallBack, Endpoint, Loopback, protocol_for
from policyql.engines.loopback.tls import CertificateError, as_served
from policyql.engines.nuclei.original_pinning import UnpinnedError, pin_original
from policyql.evaluator import Answer, EvaluationError, Message, Server
from policyql.ir.build import TooLargeError
from policyql.testing.records.rehearsal import fits_a_reply
from policyql.testing.solver.callback_names import STAND_INS
from policyql.testing.solver.drafts import FRAMING
from policyql.testing.solver.playbook import redirects_away

MOST_REQUESTS = 40
# Milliseconds that one server may keep a scanner waiting, over all its answers.
_MOST_DELAY = 16_000
# Each server holds a socket, and each scan a few more.
_OPEN_FILES = 8192
_SERVERS_AT_ONCE = 1000
# A random value or the time, in a template.
_UNREPEATABLE = r"(?i)\{\{randstr|\b(?:rand_?[a-z_]+|unix_?time|date_?time)\("


class NotRunError(Exception):
    """The text says why a version cannot be given to the scanner."""


class File(NamedTuple):
    """A template or a PoC, ready to run."""

    text: str
    inputs: Mapping[str, bytes]
    is_original: bool = False
    needs_base_path: bool = False


class Served(NamedTuple):
    """One file and the server that it is to scan."""

    file: File
    endpoint: Endpoint
    trial: Trial
    pair: Pair
    # What the evaluator sends. It spares waiting on tcp, and judges nothing.
    expected: Sequence[Message]

    @property
    def target(self) -> str:
        is_http = protocol_for(self.pair.rules[0]) in ("http", "any")
        return self.trial.scan.url if is_http else self.trial.scan.url.removeprefix("http://")

    def play(self, call_back: CallBack | None) -> None:
        """Starts the server afresh."""
        server: Server = self.trial.playbook.server()
        protocols = {protocol_for(rule) for rule in self.pair.rules}
        protocol = protocols.pop() if len(protocols) == 1 else "any"
        self.endpoint.play(server, protocol=protocol, expected=self.expected, call_back=call_back)


class Scanned(NamedTuple):
    findings: Sequence[Printed]
    error: str = ""


class Scanner(Protocol):
    """nuclei, or in the corpus benchmark also the runner that stands in for xray."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> Mapping[str, object] | None:
        """The project's, for compiling."""

    def original(self, text: str, pinned: Pinned, inputs: Mapping[str, bytes]) -> File:
        """YAML in the scanner's own format. Raises `NotRunError` if it could reach past its server."""

    def compiled(self, text: str, pinned: Pinned, inputs: Mapping[str, bytes]) -> File:
        """Raises `NotRunError`."""

    def scan(self, served: Sequence[Served], loopback: Loopback) -> list[Scanned]:
        """Plays each server and runs its file. No two have the same endpoint."""


def compare_on(scanner: Scanner, versions: Sequence[tuple[Version, Version]], seed: int = 0) -> list[Result]:
    """One result for each pair of an old and a new version."""
    most_servers = _room_for_servers()
    results: dict[int, Result] = {}
    waiting = list(enumerate(versions))[::-1]
    while waiting:
        with Loopback() as loopback:
            comparisons: dict[int, _Comparison] = {}
            while waiting and sum(len(each.servings) for each in comparisons.values()) < most_servers:
                position, (old, new) = waiting.pop()
                prepared = _prepared(scanner, old, new, seed, loopback)
                if isinstance(prepared, Result):
                    results[position] = prepared
                else:
                    comparisons[position] = prepared
            _run(scanner, [serving for each in comparisons.values() for serving in each.servings], loopback)
        results |= {position: comparison.result() for position, comparison in comparisons.items()}
    return [results[position] for position in range(len(versions))]


class _Comparison:
    """One pair, with its files and its servers."""

    def __init__(self, scanner: Scanner, pair: Pair, loopback: Loopback) -> None:
        self.pair, self.wire = pair, Wire(pair)
        self.files = {side.label: _files_of(scanner, pair, side) for side in pair.sides}
        self._steering = Steering(pair, self.wire.keeps_sequence)
        self.servings = list(self._servings(scanner.name, loopback))

    def result(self) -> Result:
        tally = Tally(self.pair, self._steering)
        for serving in self.servings:
            tally.add(serving.trial, serving.runs["old"], serving.runs["new"], serving.differences())
        result = tally.result()
        # A port or a timeout does not show on these servers.
        if result.outcome == "same" and set(settings_of(self.pair.old)) != set(settings_of(self.pair.new)):
            simulated = on_evaluator(self.pair)
            return simulated if simulated.outcome == "different" else result
        return result

    def _servings(self, scanner: str, loopback: Loopback) -> Iterator["_Serving"]:
        needs_base_path = any(file.needs_base_path for files in self.files.values() for file in files)
        endpoint, seen = loopback.open(), set()
        for scenario in self._steering.scenarios():
            # xray appends to the target's directory.
            base = scenario.base if scanner == "xray" else scenario.base.removesuffix("/")
            base = "/base" if needs_base_path else base
            scan = self.pair.scan(endpoint.url(base, scenario.scheme))._replace(
                callback_host=STAND_INS[scanner]
            )
            trial = self._steering.trial(scenario, scan)
            if trial is None or not _can_be_served(trial.playbook.answers):
                continue
            identity = (scenario.scheme, base, repr(trial.playbook).replace(str(endpoint.port), ""))
            if identity in seen:
                self._steering.tried(scenario)
                continue
            seen.add(identity)
            yield _Serving(self, trial, endpoint)
            endpoint = loopback.open()


class _Serving:
    """One server, and what each side did on it."""

    def __init__(self, comparison: _Comparison, trial: Trial, endpoint: Endpoint) -> None:
        self.comparison, self.trial, self.endpoint = comparison, trial, endpoint
        self.runs: dict[str, Run] = {}

    def served(self, label: str, file: File) -> Served:
        pair = self.comparison.pair
        side = pair.old if (label == "old" and pair.old.rules) or not pair.new.rules else pair.new
        is_http = all(protocol_for(rule) == "http" for rule in pair.rules)
        expected = () if is_http else outcomes_of(side, self.trial.playbook, self.trial.scan)[0].requests
        return Served(file, self.endpoint, self.trial, pair, expected)

    def differences(self) -> list[Difference]:
        pair, wire = self.comparison.pair, self.comparison.wire
        return scanned_differences(pair, wire, self.trial, self.runs["old"], self.runs["new"])

    def may_differ_by_chance(self) -> bool:
        """Whether there is a difference that no note and no run on the evaluator foretells."""
        kinds = {each.kind for each in self.differences() if not each.announced_by}
        if kinds.issubset(ABOUT_LABELS):
            return False
        return not kinds_on_evaluator(self.comparison.pair, self.trial)


def _prepared(
    scanner: Scanner, old: Version, new: Version, seed: int, loopback: Loopback
) -> _Comparison | Result:
    try:
        pair = Pair(old, new, seed, plain=True)
        with effort.ceiling(MOST_EFFORT):
            return settled_in_advance(pair) or _Comparison(scanner, pair, loopback)
    except (NotRunError, EvaluationError) as error:
        return Result(new.id, "unknown", f"not run: {error}")
    except (TooLargeError, effort.EffortError):
        return Result(new.id, "unknown", TOO_LARGE)


def _files_of(scanner: Scanner, pair: Pair, side: Side) -> list[File]:
    files = []
    for pinned in side.pinned:
        part = pinned.part
        try:
            if part.rule and most_requests(part.rule) > MOST_REQUESTS:
                raise NotRunError(f"it sends more than {MOST_REQUESTS} requests")
            if part.language == scanner.name:
                files.append(scanner.original(_pinned_text(pinned, pair.seed), pinned, pair.inputs))
            else:
                files += [scanner.compiled(text, pinned, pair.inputs) for text in _compiled(scanner, pinned)]
        except NotRunError as error:
            raise NotRunError(f"{part.origin.name}: {error}") from None
    return files


def _pinned_text(pinned: Pinned, seed: int) -> str:
    part = pinned.part
    if part.rule is None:
        if re.search(_UNREPEATABLE, part.yaml):
            raise NotRunError(f"it has a value that differs from scan to scan, and {part.fault}")
        return part.yaml
    try:
        return pin_original(part.yaml, part.rule.replace(lets=pinned.lets), seed).text
    except UnpinnedError:
        raise NotRunError("it has a random value that cannot be fixed") from None


def _compiled(scanner: Scanner, pinned: Pinned) -> list[str]:
    if pinned.rule is None:
        raise NotRunError(pinned.part.fault)
    try:
        return compiled_texts(pinned.rule, scanner.name, scanner.settings)
    except NotCompiledError as error:
        raise NotRunError(f"it does not compile for {scanner.name}: {error}") from None


def _run(scanner: Scanner, servings: Sequence[_Serving], loopback: Loopback) -> None:
    _run_once(scanner, servings, loopback)
    # A busy machine can stretch a delay or lose a callback, so a difference has to show twice.
    doubted = [serving for serving in servings if serving.may_differ_by_chance()]
    _run_once(scanner, doubted, loopback)


def _run_once(scanner: Scanner, servings: Sequence[_Serving], loopback: Loopback) -> None:
    """A side's files take turns, so that each meets a fresh server."""
    for label in ("old", "new"):
        for serving in servings:
            serving.runs[label] = Run([], [])
        for turn in range(max((len(serving.comparison.files[label]) for serving in servings), default=0)):
            due = [serving for serving in servings if turn < len(serving.comparison.files[label])]
            served = [serving.served(label, serving.comparison.files[label][turn]) for serving in due]
            for serving, scanned in zip(due, scanner.scan(served, loopback), strict=True):
                findings, requests, error = serving.runs[label]
                fault = scanned.error and f"{scanner.name} did not run the {label} version: {scanned.error}"
                received = list(serving.endpoint.received)
                serving.runs[label] = Run(
                    [*findings, *scanned.findings], [*requests, received], error or fault
                )


def _can_be_served(answers: Sequence[Answer]) -> bool:
    is_quick = sum(answer.delay for answer in answers) <= _MOST_DELAY
    return is_quick and all(_is_well_formed(answer) and not redirects_away(answer) for answer in answers)


def _is_well_formed(answer: Answer) -> bool:
    try:
        if answer.handshake:
            as_served(answer.handshake)
    except CertificateError:
        return False
    true_length = ("content-length", b"%d" % len(answer.body))
    return all(
        fits_a_reply(name, value) and (name.lower() not in FRAMING or (name.lower(), value) == true_length)
        for name, value in answer.headers
    )


def _room_for_servers() -> int:
    """Raises the limit on open files if that is allowed. Windows has none."""
    try:
        import resource
    except ImportError:
        return _SERVERS_AT_ONCE
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard), hard)
            )
    return max(1, min(_SERVERS_AT_ONCE, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4))
