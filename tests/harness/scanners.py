"""Runs compiled rules on either scanner, and gives what happened in the same form as for the evaluator."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import NamedTuple

from policyql import ir
from policyql.engines.loopback.server import Endpoint, protocol_for
from policyql.engines.nuclei.batch import Job, PrintedFinding, run_nuclei
from policyql.engines.nuclei.engine import uses_callbacks
from policyql.engines.nuclei.values import as_shown, shown_by
from policyql.evaluator import Message, Server
from policyql.functions.patterns import valid_text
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
    # The values of a lone finding that shows no list and nothing bare. `printed` has those of any.
    reported: dict[str, str]
    requests: list[Message]
    error: str | None = None
    # When each request arrived, in seconds. The evaluator has no clock.
    times: tuple[float, ...] = ()
    printed: tuple[PrintedFinding, ...] = ()
    # Set where rows race: the order of `requests` is then free, and these may be sent too.
    spare_requests: list[Message] | None = None


class Scanner(NamedTuple):
    run: Callable[[list[Trial]], list[Observation]]
    # How a base path has to be written for this scanner.
    base: Callable[[str], str] = str
    # Whether `report bare(x)` leaves out the name, and `report meta(x)` stands apart from the evidence.
    shows_bare: bool = True
    # Whether each of a rule's files sends all of its requests, or only those that lead to its own finding.
    every_file_sends_all: bool = True


def observation_of(outcome, shows_bare=True):
    findings = [found if shows_bare else found._replace(bare=(), meta_keys=()) for found in outcome.findings]
    reported = {name: as_shown(value) for name, value in outcome.reported.items()}
    printed = tuple(map(_printed_by_evaluator, findings))
    return Observation(len(printed), reported, outcome.requests, printed=printed)


def _printed_by_evaluator(found):
    meta = tuple(sorted((key, valid_text(text)) for key, text in found.meta.items()))
    return PrintedFinding(
        found.name, found.title, found.severity, tuple(map(valid_text, found.evidence)), meta
    )


def in_order(printed):
    """Findings in a form to compare. No scanner promises their order, or that of their evidence."""
    return sorted((each._replace(evidence=tuple(sorted(each.evidence))) for each in printed), key=repr)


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
            shown_by(result) | _meta_by_name(result, trial.rule),
            _received(trial),
            result.error or _oddity(result, trial.rule),
            _times(trial),
            tuple(result.without_variables(trial.inputs.keys() - dict(trial.rule.meta).values()).printed),
        )
        for trial, result in zip(trials, results, strict=True)
    ]


def _meta_by_name(result, rule):
    meta = dict(entry for finding in result.printed for entry in finding.meta)
    return {name: meta[key] for name, key in rule.meta if key in meta}


def _oddity(result, rule):
    kinds = {finding["type"] for finding in result.findings}
    replaces_type = any(given.name == "type" for given in rule.inputs)
    if not (replaces_type or kinds <= {"http", "tcp", "ssl"}):
        return f"a finding comes from a helper request: {kinds}"
    has_one_value_each = not (rule.bare or rule.findings) and all(
        variable.type is not ir.Type.LIST for variable in rule.reported
    )
    if has_one_value_each and len(result.findings) == 1 and len(shown_by(result)) < len(result.extracted):
        return f"one capture has several values: {result.extracted}"
    return None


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
            (_printed_by_xray(result),) * result.findings,
        )
        for trial, result in zip(trials, results, strict=True)
    ]


def _printed_by_xray(result):
    detail = {path: valid_text(value) for path, value in result.detail.items()}
    evidence = tuple(f"{name}={as_shown(value)}" for name, value in result.reported.items())
    return PrintedFinding(
        detail.get("finding"), detail.get("name", ""), detail.get("vulnerability.level", "unknown"), evidence
    )


def _as_directory(base):
    return base and base.removesuffix("/") + "/"


SCANNERS = {
    "nuclei": Scanner(_on_nuclei),
    "xray": Scanner(_on_xray, _as_directory, shows_bare=False, every_file_sends_all=False),
}
