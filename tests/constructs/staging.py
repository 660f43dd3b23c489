"""Compiles every case, and runs all of them on one engine at once."""

from functools import cache
from typing import NamedTuple

from policyql.engines.loopback.server import HOST, Loopback
from policyql.evaluator import Answer, HttpMessage, Scan, ScriptedServer, evaluate
from policyql.pipeline import analyse
from tests.constructs.cases import (
    dialogues,
    edges,
    functions,
    lists,
    operators,
    policies,
    requests,
    sockets,
    steps,
)
from tests.constructs.model import DEAD, OWN_TEST
from tests.harness.scanners import SCANNERS, Observation, Trial, observation_of

_MODULES = (dialogues, edges, functions, lists, operators, policies, requests, sockets, steps)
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
            observations = [observation_of(predicted) for _, _, predicted in ready.values()]
        else:
            observations = SCANNERS[engine].run([trial for trial, _, _ in ready.values()])
    return {
        key: Played(observation, ready[key][1]) for key, observation in zip(ready, observations, strict=True)
    }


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
    # Without a scheme, the target is a bare host and the rule's own `port:` has to lead to the server.
    url = (
        endpoints[0].url(scanner.base(case.base) if scanner else case.base, case.scheme)
        if case.scheme
        else HOST
    )
    scan = Scan(url if case.scheme else f"http://{url}", case.inputs)
    predicted = evaluate(rule, _server(scene.server, ports, rule, fires, scan), scan)
    if scene.server is DEAD:
        predicted = predicted._replace(steps=[])
    output = analysis.outputs[0].text if scanner else ""
    server = _server(scene.server, ports, rule, fires, scan)
    return Trial(rule, output, url, case.inputs, server, predicted.requests, endpoints), ports, predicted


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
