"""On every engine, a case gives its findings on one server, not on the other, and sends what it says."""

import re

import pytest

from policyql.engines.nuclei.values import as_shown
from policyql.evaluator import TcpMessage, TlsMessage
from policyql.evaluator.messages import header_values
from tests.constructs.model import as_bytes
from tests.constructs.staging import CASES, Ports, analysed, played_on
from tests.harness.scanners import SCANNERS, in_order

# One worker runs all the cases of an engine, since they share a scan.
RUNS = [
    pytest.param(
        engine, case, id=f"{engine}-{case.name}", marks=pytest.mark.xdist_group(f"constructs-{engine}")
    )
    for engine in ("evaluator", *SCANNERS)
    for case in CASES
    if engine not in case.moot
]


@pytest.mark.parametrize(("engine", "case"), RUNS)
def test_construct(engine, case):
    diagnostics = analysed(Ports().fill(case.source), *{engine} & SCANNERS.keys()).diagnostics
    errors = {found.code for found in diagnostics if found.severity == "error"}
    assert errors == ({case.refused[engine]} if engine in case.refused else set()), diagnostics
    if warning := {**case.habit, **case.harmless}.get(engine):
        assert warning in [found.code for found in diagnostics]
    if engine in case.habit:
        with pytest.raises(AssertionError):
            check_both_servers(engine, case)
    elif not errors:
        check_both_servers(engine, case)


def check_both_servers(engine, case):
    reported = {name: as_shown(as_bytes(value)) for name, value in case.reported.items()}
    for fires, scene in ((True, case.fires), (False, case.silent)):
        observation, ports = played_on(engine)[case.name, fires]
        assert observation.error is None
        check_requests(observation.requests, scene.sent, ports)
        if fires and case.meta and (engine not in SCANNERS or SCANNERS[engine].shows_bare):
            assert [dict(each.meta) for each in in_order(observation.printed)] == case.meta
        if fires and case.findings:
            printed = [(each.name, each.severity, *each.evidence) for each in in_order(observation.printed)]
            assert printed == case.findings
        else:
            assert (observation.findings, observation.reported) == ((1, reported) if fires else (0, {}))


def check_requests(received, sent, ports):
    def check(actual, wanted):
        if isinstance(wanted, re.Pattern):
            assert wanted.fullmatch(actual)
        else:
            assert actual == ports.fill(as_bytes(wanted))

    if received and all(isinstance(message, TlsMessage) for message in received):
        # nuclei tries a failed handshake again with other TLS libraries.
        received = received[:1]
    assert len(received) == len(sent), received
    for message, (line, headers, body) in zip(received, sent, strict=True):
        if isinstance(message, TlsMessage):
            check(b"HANDSHAKE", line)
            continue
        if isinstance(message, TcpMessage):
            check(b"TLS" if message.tls else b"TCP", line)
            check(message.data, body)
            continue
        check(message.method.encode() + b" " + message.target, line)
        check(message.body, body)
        for name, value in headers.items():
            values = [] if value is None else value if isinstance(value, list) else [value]
            assert header_values(message.headers, name) == [ports.fill(as_bytes(each)) for each in values]
