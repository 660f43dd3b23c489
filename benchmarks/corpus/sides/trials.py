"""Serves a pair's scenarios on loopback, and runs each version on its scanner."""

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from benchmarks.corpus.sides.comparison import Run, keeps_sequence
from benchmarks.corpus.sides.pairs import Pair
from policyql.comparison.findings import from_jsonl
from policyql.comparison.variations import richer_scenarios
from policyql.engines.loopback.server import CallBack, Endpoint, Loopback, protocol_for
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.engines.nuclei.engine import uses_callbacks
from policyql.evaluator import Answer, Outcome, Scan, evaluate
from policyql.evaluator.http.client import HEADER_CONTROLS
from policyql.testing.solver.callback_names import STAND_INS
from policyql.testing.solver.drafts import FRAMING
from policyql.testing.solver.playbook import Playbook, redirects_away
from policyql.testing.solver.scenarios import Director
from tests.engines import xray
from tests.engines.programs import engine, interactsh

# Milliseconds that one server may keep a scanner waiting, over all its answers.
MOST_DELAY = 16_000
# Scans at work at one time. With many more, a busy machine lets requests time out.
_AT_ONCE = 25


class Trial(NamedTuple):
    pair: Pair
    kind: str
    playbook: Playbook
    endpoint: Endpoint
    target: str
    # The evaluator's forecast. It spares waiting on tcp and helps to explain a mismatch; it judges nothing.
    forecast: Outcome


def trials_for(pair: Pair, loopback: Loopback, seed: int) -> Iterator[Trial]:
    endpoint, seen = loopback.open(), set()
    scenarios = list(Director(pair.rule, pair.words, keeps_sequence(pair), seed).scenarios())
    if scenarios:
        scenarios += richer_scenarios(scenarios[0].build, pair.words, pair.values)
    for kind, build, base, *_ in scenarios:
        # xray appends to the target's directory.
        url = endpoint.url(base if pair.scanner == "xray" else pair.base or base.removesuffix("/"))
        scan = Scan(url, pair.inputs, seed, STAND_INS[pair.scanner])
        playbook = build(scan)
        if playbook is None or not all(map(_can_be_served, playbook.answers)):
            continue
        identity = (url.removeprefix(endpoint.url()), repr(playbook.answers).replace(str(endpoint.port), ""))
        if identity in seen or sum(answer.delay for answer in playbook.answers) > MOST_DELAY:
            continue
        seen.add(identity)
        target = url.removeprefix("http://") if protocol_for(pair.rule) == "tcp" else url
        yield Trial(pair, kind, playbook, endpoint, target, evaluate(pair.rule, playbook.server(), scan))
        endpoint = loopback.open()


def run_side(trials: Sequence[Trial], original: bool) -> list[Run]:
    """The trials are all for one scanner."""
    texts = [[trial.pair.original] if original else trial.pair.recompiled for trial in trials]
    if trials[0].pair.scanner == "xray":
        with xray.XrayRunner() as runner:
            _serve(trials, runner.call_back)
            results = runner.run(
                [xray.Job(files[0], trial.target) for files, trial in zip(texts, trials, strict=True)]
            )
        # An original may rely on CEL's errors; compiled output must have none.
        verdicts = [
            (each.findings > 0, each.error or "; ".join([] if original else each.faults), ())
            for each in results
        ]
    else:
        jobs = [
            Job(
                text,
                trial.target,
                tuple((trial.pair.original_inputs if original else trial.pair.inputs).items()),
            )
            for text, trial in zip(texts, trials, strict=True)
        ]
        waiting = sum(any(answer.delay for answer in trial.playbook.answers) for trial in trials)
        parallel = _AT_ONCE + min(waiting, 200)
        with (
            interactsh()
            if any(map(calls_back, (trial.pair for trial in trials)))
            else nullcontext() as listener
        ):
            _serve(trials, listener and listener.call_back)
            found = run_nuclei(
                engine("nuclei"), jobs, callback_server=listener and listener.url, parallel=parallel
            )
        verdicts = [
            (bool(each.findings), each.error or "", tuple(map(from_jsonl, each.findings))) for each in found
        ]
    return [
        Run(fired, list(trial.endpoint.received), error, findings)
        for trial, (fired, error, findings) in zip(trials, verdicts, strict=True)
    ]


def calls_back(pair: Pair) -> bool:
    return "interactsh" in pair.original or uses_callbacks(pair.rule)


def _serve(trials: Sequence[Trial], call_back: CallBack | None) -> None:
    for trial in trials:
        protocol = protocol_for(trial.pair.rule)
        expected = trial.forecast.requests if protocol != "http" else ()
        trial.endpoint.play(
            trial.playbook.server(), protocol=protocol, expected=expected, call_back=call_back
        )


def _can_be_served(answer: Answer) -> bool:
    well_formed = all(
        re.fullmatch(r"[\w-]+", name, re.ASCII)
        and not re.search(HEADER_CONTROLS, value)
        and (
            name.lower() not in FRAMING
            or (name.lower(), value) == ("content-length", b"%d" % len(answer.body))
        )
        for name, value in answer.headers
    )
    return well_formed and not redirects_away(answer)
