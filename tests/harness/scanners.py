"""Runs compiled rules on either scanner, and gives what happened in the same form as for the evaluator."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import NamedTuple

from policyql import ir
from policyql.engines.loopback.server import Endpoint, protocol_for
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.engines.nuclei.engine import uses_callbacks
from policyql.engines.nuclei.values import as_shown, shown_by
from policyql.evaluator import Message, Server
from tests.engines import xray
from tests.engines.programs import engine, interactsh

# Under the first of those left out, CEL goes on after an unanswered step, so requests cannot be compared.
# Under the second, no PoC can keep a server's own `{{name}}` intact; docs/xray.md says so.
_OTHER_READINGS = tuple(
    reading for reading in xray.READINGS if reading not in ("errors_propagate", "repeated_insertion")
)


class Trial(NamedTuple):
    rule: ir.Rule
    output: str
    target: str
    inputs: Mapping[str, bytes]
    server: Server
    # The requests that will probably come; see `Endpoint.play`.
    expected: list[Message]
    # The server answers on all of these.
    endpoints: list[Endpoint]
    # Whether the xray runner gives the other plausible answer to each open question about xray.
    other_readings: bool = False


class Observation(NamedTuple):
    findings: int
    reported: dict[str, str]
    requests: list[Message]
    error: str | None = None
    # When each request arrived, in seconds. The evaluator has no clock.
    times: tuple[float, ...] = ()


class Scanner(NamedTuple):
    run: Callable[[list[Trial]], list[Observation]]
    # How a base path has to be written for this scanner.
    base: Callable[[str], str] = str


def observation_of(outcome):
    reported = {name: as_shown(value) for name, value in outcome.reported.items()}
    return Observation(int(outcome.fired), reported, outcome.requests)


def _serve(trials, call_back):
    for trial in trials:
        for endpoint in trial.endpoints:
            endpoint.play(
                trial.server, protocol=protocol_for(trial.rule), expected=trial.expected, call_back=call_back
            )


def _received(trial):
    arrivals = [
        pair for endpoint in trial.endpoints for pair in zip(endpoint.times, endpoint.received, strict=True)
    ]
    return [message for _, message in sorted(arrivals, key=lambda arrival: arrival[0])]


def _times(trial):
    return tuple(sorted(time for endpoint in trial.endpoints for time in endpoint.times))


def _on_nuclei(trials):
    jobs = [Job(trial.output, trial.target, tuple(trial.inputs.items())) for trial in trials]
    with interactsh() if any(uses_callbacks(trial.rule) for trial in trials) else nullcontext() as listener:
        _serve(trials, listener and listener.call_back)
        results = run_nuclei(engine("nuclei"), jobs, callback_server=listener and listener.url)
    return [
        Observation(
            len(result.findings),
            shown_by(result),
            _received(trial),
            result.error or _repeats(result) or _oddity(result),
            _times(trial),
        )
        for trial, result in zip(trials, results, strict=True)
    ]


def _repeats(result):
    repeated = len(result.findings) == 1 and len(shown_by(result)) < len(result.extracted)
    return f"one capture has several values: {result.extracted}" if repeated else None


def _oddity(result):
    kinds = {finding["type"] for finding in result.findings}
    if not kinds <= {"http", "tcp", "ssl"}:
        return f"a finding comes from a helper request: {kinds}"
    has_stray_evidence = len(result.findings) <= 1 and len(shown_by(result)) != len(result.extracted)
    return f"evidence that is no capture: {result.extracted}" if has_stray_evidence else None


def _on_xray(trials):
    """An operator gives xray an input by editing its line in `set`, which the runner's pins do."""
    jobs = [
        xray.Job(
            trial.output,
            trial.target,
            pins=xray.input_pins(trial.rule, trial.output, trial.inputs),
            readings=_OTHER_READINGS if trial.other_readings else (),
        )
        for trial in trials
    ]
    with xray.XrayRunner() as runner:
        _serve(trials, runner.call_back)
        results = runner.run(jobs)
    return [
        Observation(
            result.findings,
            {name: as_shown(value) for name, value in result.reported.items()},
            _received(trial),
            result.error or "; ".join(result.faults) or None,
            _times(trial),
        )
        for trial, result in zip(trials, results, strict=True)
    ]


def _as_directory(base):
    return base and base.removesuffix("/") + "/"


SCANNERS = {"nuclei": Scanner(_on_nuclei), "xray": Scanner(_on_xray, _as_directory)}
