"""Compiles rules for nuclei, and runs them beside the evaluator."""

from typing import Any, NamedTuple

import yaml

from policyql.engines.loopback.server import Loopback, protocol_for
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import Answer, HttpMessage, Scan, evaluate
from policyql.evaluator.messages import header_values
from policyql.pipeline import analyse
from tests.engines.programs import engine


def analysed(items):
    named = "" if items.startswith("name:") else 'name: "Example"'
    source = f"rule example {{\n{named} {items}\nseverity: info\n}}\n"
    return analyse(source, targets=["nuclei"], validate=True)


def codes(items):
    return [found.code for found in analysed(items).diagnostics]


def compiled(items):
    analysis = analysed(items)
    assert analysis.outputs, [found.message for found in analysis.diagnostics]
    return analysis.rules[0], analysis.outputs[0].text


def template(items):
    return yaml.safe_load(compiled(items)[1])


def reply(body=b"", *headers, status=200, **more):
    fields = tuple((name, value.encode()) for name, _, value in (line.partition(": ") for line in headers))
    data = body.encode() if isinstance(body, str) else body
    # With a length, the answer is whole before a race in nuclei can close the connection under it.
    return Answer(status, (*fields, ("Content-Length", b"%d" % len(data))), data, **more)


def moved(location, *headers):
    return reply("moved", f"Location: {location}", *headers, status=302)


class Case(NamedTuple):
    items: str
    # One answer for every request, answers by request target (None drops; the rest get 404), or a function.
    server: Any
    fires: bool = True
    base: str = ""
    inputs: tuple = ()


def as_server(server):
    if isinstance(server, dict):
        return lambda message: server.get(message.target.decode("latin-1"), Answer(404))
    return server if callable(server) else lambda message: server


class Run(NamedTuple):
    rule: Any
    expected: Any
    result: Any
    received: list
    times: list


def run_cases(cases, listener=None):
    """All in one batch. A case that does not compile gives its error, so that only its own test fails."""
    runs, pending = {}, {}
    with Loopback() as loopback:
        for name, case in cases.items():
            try:
                rule, text = compiled(case.items)
            except AssertionError as error:
                runs[name] = error
                continue
            server, endpoint = as_server(case.server), loopback.open()
            scan = Scan(endpoint.url(case.base), dict(case.inputs))
            expected = evaluate(rule, server, scan)
            call_back = listener and listener.call_back
            endpoint.play(
                server, protocol=protocol_for(rule), expected=expected.requests, call_back=call_back
            )
            pending[name] = rule, expected, endpoint, Job(text, scan.url, case.inputs)
        jobs = [job for *_, job in pending.values()]
        results = run_nuclei(engine("nuclei"), jobs, callback_server=listener and listener.url)
    for (name, (rule, expected, endpoint, _)), result in zip(pending.items(), results, strict=True):
        runs[name] = Run(rule, expected, result, endpoint.received, endpoint.times)
    return runs


def assert_verdict(run, fires):
    assert isinstance(run, Run), run
    assert run.result.error is None
    assert run.expected.fired == fires
    assert [finding["type"] in ("http", "tcp") for finding in run.result.findings] == [True] * fires


def assert_agrees(run, fires):
    assert_verdict(run, fires)
    shown = [f"{name}={_text(value)}" for name, value in run.expected.reported.items()]
    assert run.result.extracted == shown
    assert len(run.received) == len(run.expected.requests)
    for received, expected in zip(run.received, run.expected.requests, strict=True):
        if not isinstance(expected, HttpMessage):
            assert received.data == expected.data
            continue
        assert (received.method, received.target, received.body) == (
            expected.method,
            expected.target,
            expected.body,
        )
        for name in {"Cookie", *(name for name, _ in expected.headers)}:
            assert header_values(received.headers, name) == header_values(expected.headers, name)


def _text(value):
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value).lower()
