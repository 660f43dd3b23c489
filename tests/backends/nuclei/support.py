"""Compiles rules for nuclei, and writes answers for it."""

import yaml

from policyql.evaluator import Answer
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
