"""Counts Python's function calls, which follow processor time and do not drift with the machine's load."""

import sys
from functools import partial

import pytest

import policyql
from benchmarks.speed.workloads import policyql_rule
from policyql.diagnostics import Report
from policyql.importers import import_yaml
from policyql.llm import handle_call
from policyql.source import Source


def calls_for(job, text):
    calls = 0

    def count(_frame, event, _argument):
        nonlocal calls
        if event == "call":
            calls += 1

    earlier = sys.getprofile()
    sys.setprofile(count)
    try:
        job(text)
    finally:
        sys.setprofile(earlier)
    return calls


# Each ceiling is about a tenth above the count on Python 3.11. Measure docs/speed.md before raising one.
@pytest.mark.parametrize(
    ("job", "ceiling"),
    [
        pytest.param(partial(policyql.compile, target="nuclei"), 2950, id="nuclei"),
        pytest.param(partial(policyql.compile, target="xray"), 3400, id="xray"),
        pytest.param(handle_call, 10_300, id="handle_call"),
    ],
)
def test_a_plain_rule_takes_little_work(job, ceiling):
    # The first rule pays for imports.
    job(policyql_rule(0))
    assert calls_for(job, policyql_rule(1)) <= ceiling


def with_extractors(count):
    """No two sizes share a pattern, so that no cache helps."""
    patterns = ", ".join(f"'key{count}_{number}=([a-z]+)'" for number in range(count))
    return f"""\
id: keys
info: {{name: Keys, author: us, severity: info}}
http:
  - path: ["{{{{BaseURL}}}}/"]
    extractors: [{{type: regex, regex: [{patterns}]}}]
"""


def test_importing_grows_in_step_with_the_extractors():
    def job(text):
        source = Source(text, "keys.yaml")
        assert import_yaml(source, Report(source)).rules

    job(with_extractors(1))
    assert calls_for(job, with_extractors(200)) < 4.5 * calls_for(job, with_extractors(50))
