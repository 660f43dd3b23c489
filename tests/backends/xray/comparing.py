"""Runs all the files of a rule on the runner, and holds them to the evaluator."""

from collections import Counter
from typing import NamedTuple

import yaml

from policyql.backends import load_target
from policyql.backends.validation import schema_faults
from policyql.engines.loopback.server import protocol_for
from policyql.evaluator import Answer, Scan, evaluate
from policyql.evaluator.messages import TcpMessage, first_header
from policyql.functions.patterns import valid_text
from policyql.pipeline import analyse
from tests.engines.xray import READINGS, Job, input_pins
from tests.support import rule_with

# With `errors_propagate`, CEL goes on after an unanswered step, and `!r0()` fails.
OTHER_READINGS = tuple(reading for reading in READINGS if reading != "errors_propagate")


def files_of(items):
    """The typed rule, the text of each of its files by name, and the codes of the warnings."""
    analysis = analyse(rule_with(items), targets=["xray"])
    assert analysis.outputs, "\n".join(map(str, analysis.diagnostics))
    files = {output.file_name: output.text for output in analysis.outputs}
    assert len(files) == len(analysis.outputs)
    for name, text in files.items():
        document = yaml.load(text, yaml.CSafeLoader)
        assert schema_faults(document, load_target("xray")) == []
        assert f"{document['name']}.yml" == f"poc-yaml-{name}"
    return analysis.rules[0], files, {found.code for found in analysis.diagnostics}


def refusals_of(items):
    """The message and the help of each refusal."""
    analysis = analyse(rule_with(items), targets=["xray"])
    errors = [found for found in analysis.diagnostics if found.severity == "error"]
    assert not analysis.outputs
    assert {found.code for found in errors} == {"xray-unsupported"}, errors
    return " ".join(f"{found.message}: {found.help}" for found in errors)


def site(pages):
    """A server with a body or an `Answer` for each path; None drops the connection."""

    def answer(message):
        found = pages.get(message.target.decode(), Answer(404))
        return Answer(body=found.encode()) if isinstance(found, str) else found

    return answer


class Shown(NamedTuple):
    name: str
    title: str
    severity: str
    evidence: tuple[tuple[str, str], ...]


class Comparer(NamedTuple):
    xray: object
    loopback: object

    def __call__(self, items, *servers, readings=((), OTHER_READINGS), **inputs):
        """For each server, the names of the findings. A server may be given as the pages of a `site`."""
        rule, files, _ = files_of(items)
        servers = [site(server) if isinstance(server, dict) else server for server in servers]
        return [self.compare(rule, list(files.values()), server, readings, inputs) for server in servers]

    def compare(self, rule, pocs, server, readings, inputs):
        endpoint = self.loopback.open()
        outcome = evaluate(rule, server, Scan(endpoint.url("/"), inputs))
        expected = [
            Shown(found.name or "", found.title, found.severity, _as_evidence(found.reported))
            for found in outcome.findings
        ]
        for reading in readings:
            shown, sent = [], []
            for poc in pocs:
                endpoint.play(
                    server,
                    protocol=protocol_for(rule),
                    expected=outcome.requests,
                    call_back=self.xray.call_back,
                )
                job = Job(poc, endpoint.url("/"), pins=input_pins(rule, poc, inputs), readings=reading)
                [result] = self.xray.run([job])
                assert (result.error, result.faults) == ("", []), poc
                shown += [_shown_by(result)] * result.findings
                sent.append(list(map(_as_sent, endpoint.received)))
            assert Counter(shown) == Counter(expected), "---\n".join(pocs)
            _check_requests(sent, list(map(_as_sent, outcome.requests)), "---\n".join(pocs))
        return sorted(each.name for each in expected)


def _check_requests(sent, expected, pocs):
    """One file sends just what the rule does. Of several, none sends anything else, or in another order."""
    if len(sent) == 1:
        assert sent[0] == expected, pocs
    for requests in sent:
        remaining = map(_without_cookie_of_cleanup, expected)
        assert all(request in remaining for request in map(_without_cookie_of_cleanup, requests)), pocs


def _without_cookie_of_cleanup(request):
    """A file may stop sooner than the rule, and then cleans up with the cookies that it has by then."""
    return request[:-1] if request[0] == "DELETE" else request


def _as_sent(message):
    if isinstance(message, TcpMessage):
        return "tcp", message.data
    return message.method, message.target, message.body, first_header(message.headers, "Cookie")


def _shown_by(result):
    name, title, level = (
        result.detail.get(key, b"").decode() for key in ("finding", "name", "vulnerability.level")
    )
    return Shown(name, title, level, _as_evidence(result.reported))


def _as_evidence(reported):
    texts = {name: valid_text(v) if isinstance(v, bytes) else str(v).lower() for name, v in reported.items()}
    return tuple(sorted(texts.items()))
