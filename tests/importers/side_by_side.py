"""Runs templates beside their imports, compiled back, on the real nuclei."""

from typing import NamedTuple

from policyql.engines.loopback.server import Loopback, protocol_for
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import Scan, evaluate
from policyql.pipeline import compile_outputs
from tests.engines.programs import engine
from tests.importers.support import imported_rule, imported_text, on_the_wire, site


class Trial(NamedTuple):
    text: str
    # As for `site`, or a function of the message.
    routes: object
    # What both versions must print, as `summary` writes it.
    lines: list[str]
    same_requests: bool = True
    base: str = ""

    @property
    def server(self):
        return self.routes if callable(self.routes) else site(self.routes)


def summary(line):
    """Such as `matcher:old 1.2 meta:user=ann`."""
    names = [f"{kind}:{line[f'{kind}-name']}" for kind in ("matcher", "extractor") if f"{kind}-name" in line]
    row = [f"meta:{name}={value}" for name, value in (line.get("meta") or {}).items() if value]
    values = sorted({*(line.get("extracted-results") or ()), *row} - {""})
    return " ".join([*names, *values])


def faults_in(trials, listener=None):
    """How the original, its import on the evaluator or that compiled back differs from each trial's lines."""
    faults, runs = [], []
    with Loopback() as loopback:
        for name, trial in trials.items():
            rule = imported_rule(trial.text)
            compiled = [each.text for each in compile_outputs(imported_text(trial.text), "a.pql", "nuclei")]
            for version in (trial.text, compiled):
                endpoint = loopback.open()
                url = endpoint.url(trial.base)
                outcome = evaluate(rule, trial.server, Scan(url))
                call_back = listener and listener.call_back
                endpoint.play(
                    trial.server, protocol=protocol_for(rule), expected=outcome.requests, call_back=call_back
                )
                runs.append((Job(version, url), endpoint))
            if len(outcome.findings) != len(trial.lines):
                faults.append(f"{name}: the evaluator gives {outcome.findings}")
        jobs = [job for job, _ in runs]
        results = iter(run_nuclei(engine("nuclei"), jobs, callback_server=listener and listener.url))
    endpoints = (endpoint for _, endpoint in runs)
    for name, trial in trials.items():
        sent = []
        for version in ("original", "import"):
            result, endpoint = next(results), next(endpoints)
            printed = sorted(map(summary, result.findings))
            if result.error or printed != sorted(trial.lines):
                faults.append(f"{name}: the {version} prints {result.error or printed}")
            if trial.same_requests:
                sent.append(sorted(repr(on_the_wire(message)) for message in endpoint.received))
        if sent and sent[0] != sent[1]:
            faults.append(f"{name}: the original sends {sent[0]}, the import {sent[1]}")
    return faults
