"""Compiles every case, and runs all of them on one engine at once."""

from functools import cache
from itertools import islice
from typing import NamedTuple

from policyql.engines.loopback.server import HOST, Loopback
from policyql.evaluator import Answer, HttpMessage, Outcome, Scan, ScriptedServer, evaluate
from policyql.pipeline import analyse
from tests.constructs.cases import (
    dialogues,
    each,
    edges,
    functions,
    lists,
    meta,
    operators,
    policies,
    requests,
    sockets,
    steps,
)
from tests.constructs.model import DEAD, OWN_TEST
from tests.harness.scanners import SCANNERS, Observation, Trial, observation_of
from tests.optimiser import construct_cases

_MODULES = (
    construct_cases,
    dialogues,
    each,
    edges,
    functions,
    lists,
    meta,
    operators,
    policies,
    requests,
    sockets,
    steps,
)
CASES = [case for module in _MODULES for case in module.CASES]


class Ports(NamedTuple):
    own: int = 1
    other: int = 2

    def fill(self, text):
        for name, port in (("<port>", self.own), ("<other>", self.other)):
            text = (
                text.replace(name, str(port))
                if isinstance(text, str)
                else text.replace(name.encode(), b"%d" % port)
            )
        return text


class Played(NamedTuple):
    observation: Observation
    ports: Ports


class _Staged(NamedTuple):
    trials: list[Trial]
    ports: Ports
    predicted: Outcome


@cache
def analysed(source, *targets):
    """Output is validated against the target's schema; a fault is among the diagnostics."""
    return analyse(source, targets=targets, validate=True)


@cache
def played_on(engine):
    """By (case name, whether it must fire). A case that does not compile is left out."""
    with Loopback() as loopback:
        staged = {
            (case.name, fires): _stage(case, fires, engine, loopback)
            for case in CASES
            if engine not in case.moot
            for fires in (True, False)
        }
        ready = {key: each for key, each in staged.items() if each}
        if engine == "evaluator":
            return {key: Played(observation_of(each.predicted), each.ports) for key, each in ready.items()}
        observations = iter(SCANNERS[engine].run([trial for each in ready.values() for trial in each.trials]))
    return {
        key: Played(_as_one(list(islice(observations, len(each.trials)))), each.ports)
        for key, each in ready.items()
    }


def _as_one(observations):
    """What the files of one rule did together. A request that several of them send counts once."""
    if len(observations) == 1:
        return observations[0]
    requests = {(each.method, each.target, each.body): each for one in observations for each in one.requests}
    return Observation(
        sum(each.findings for each in observations),
        {name: value for each in observations for name, value in each.reported.items()},
        list(requests.values()),
        next((each.error for each in observations if each.error), None),
        printed=tuple(finding for each in observations for finding in each.printed),
    )


def _stage(case, fires, engine, loopback):
    scene, scanner = case.fires if fires else case.silent, SCANNERS.get(engine)
    endpoints = [loopback.refusing() if scene.server is DEAD else loopback.open()]
    if "<other>" in case.source + repr(scene.server):
        endpoints.append(loopback.open())
    ports = Ports(*(endpoint.port for endpoint in endpoints))
    analysis = analysed(ports.fill(case.source), *([engine] if scanner else []))
    if not (analysis.outputs if scanner else analysis.rules):
        return None
    [rule] = analysis.rules
    base = scanner.base(case.base) if scanner else case.base
    # Without a scheme, the target is a bare host and the rule's own `port:` has to lead to the server.
    url = endpoints[0].url(base, case.scheme) if case.scheme else HOST
    scan = Scan(url if case.scheme else f"http://{url}", case.inputs)
    predicted = evaluate(rule, _server(scene.server, ports, rule, fires, scan), scan)
    if scene.server is DEAD:
        predicted = predicted._replace(steps=[])
    trials = []
    for output in analysis.outputs:
        if trials:
            # Each further file gets a port of its own.
            endpoints = [loopback.open()]
            url = endpoints[0].url(base, case.scheme)
        server = _server(scene.server, ports, rule, fires, scan)
        trials.append(Trial(rule, output.text, url, case.inputs, server, predicted.requests, endpoints))
    return _Staged(trials, ports, predicted)


def _server(written, ports, rule, fires, scan):
    if written is OWN_TEST:
        [test] = [test for test in rule.tests if test.fires == fires]
        return ScriptedServer(rule, test, scan, {"beside.txt": b"from a file"}.__getitem__)

    def server(message):
        answer = None if written is DEAD else written(message) if callable(written) else written
        if isinstance(answer, dict):
            path = message.target.partition(b"?")[0].decode() if isinstance(message, HttpMessage) else ""
            answer = answer.get(path, Answer(404))
        if answer is None:
            return None
        headers = tuple((name, ports.fill(value)) for name, value in answer.headers)
        return answer._replace(headers=headers, body=ports.fill(answer.body))

    return server
