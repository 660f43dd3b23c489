"""Compiles rules for nuclei, writes answers for it, and scans with it."""

import yaml

from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.process import run_offline
from policyql.evaluator import Answer
from tests.engines.programs import engine
from tests.harness import cases


def analysed(items):
    return cases.analysed(items, "nuclei")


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


def scan_server(templates, answer, *arguments, protocol="http"):
    """nuclei's JSONL lines, and the messages that the server got. The first template leads a cluster."""
    files = {f"t{index}.yaml": text for index, text in enumerate(templates)}
    with Loopback() as loopback:
        endpoint = loopback.open().play(answer, protocol=protocol)
        lines, _ = run_offline(engine("nuclei"), files, [endpoint.url()], ["-t", ".", *arguments])
    return lines, endpoint.received
