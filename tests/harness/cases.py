"""Compile, serve, compare: runs a table of cases on one scanner, in one batch, beside the evaluator.

runs = run_cases({"hello": Case('http a { GET "/" match body == "hi" }', Answer(body=b"hi"))}, "xray")
assert_agrees(runs["hello"], fires=True)
"""

from typing import Any, NamedTuple

from policyql.engines.loopback.server import Loopback
from policyql.evaluator import Answer, HttpMessage, Scan, evaluate
from policyql.evaluator.messages import header_values
from policyql.pipeline import analyse
from tests.harness.scanners import SCANNERS, Observation, Trial, observation_of


class Case(NamedTuple):
    # A rule without its `rule ... { }`, its severity and, optionally, its name.
    items: str
    # One answer for every request, answers by request target (None drops; the rest get 404), or a function.
    server: Any
    fires: bool = True
    base: str = ""
    inputs: tuple = ()


class Run(NamedTuple):
    """What the evaluator predicted and what the scanner did. Both are None if the rule was refused."""

    errors: list
    expected: Observation | None = None
    actual: Observation | None = None


def analysed(items, target):
    named = "" if items.startswith("name:") else 'name: "Example"'
    return analyse(f"rule example {{\n{named} {items}\nseverity: info\n}}\n", targets=[target], validate=True)


def as_server(server):
    if isinstance(server, dict):
        return lambda message: server.get(message.target.decode("latin-1"), Answer(404))
    return server if callable(server) else lambda message: server


def run_cases(cases, target):
    """A `Run` by name. A case that does not compile gives its errors, so that only its own test fails."""
    scanner, runs, trials = SCANNERS[target], {}, {}
    with Loopback() as loopback:
        for name, case in cases.items():
            analysis = analysed(case.items, target)
            if not analysis.outputs:
                runs[name] = Run([found for found in analysis.diagnostics if found.severity == "error"])
                continue
            [rule], [output] = analysis.rules, analysis.outputs
            server, endpoint = as_server(case.server), loopback.open()
            scan = Scan(endpoint.url(scanner.base(case.base)), dict(case.inputs))
            predicted = evaluate(rule, server, scan)
            runs[name] = Run([], observation_of(predicted))
            trials[name] = Trial(
                rule, output.text, scan.url, scan.inputs, server, predicted.requests, [endpoint]
            )
        observations = scanner.run(list(trials.values()))
    for name, observation in zip(trials, observations, strict=True):
        runs[name] = runs[name]._replace(actual=observation)
    return runs


def assert_verdict(run, fires):
    assert run.errors == []
    assert run.actual.error is None
    assert run.expected.findings == run.actual.findings == int(fires)


def assert_agrees(run, fires, *, evidence_in_order=True):
    """The verdict, the evidence and every request. A client may add headers of its own."""
    assert_verdict(run, fires)
    assert run.actual.reported == run.expected.reported
    if evidence_in_order:
        assert list(run.actual.reported) == list(run.expected.reported)
    assert len(run.actual.requests) == len(run.expected.requests)
    for received, expected in zip(run.actual.requests, run.expected.requests, strict=True):
        if not isinstance(expected, HttpMessage):
            assert received.data == expected.data
            continue
        assert (received.method, received.target) == (expected.method, expected.target)
        assert received.body == expected.body
        for name in {"Cookie", *(name for name, _ in expected.headers)}:
            assert header_values(received.headers, name) == header_values(expected.headers, name)
