"""Counts Python's function calls, which follow processor time and do not drift with the machine's load."""

import sys
from functools import partial

import pytest

import policyql
from benchmarks.speed.workloads import policyql_rule
from policyql.llm import handle_call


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
        pytest.param(partial(policyql.compile, target="nuclei"), 2700, id="nuclei"),
        pytest.param(partial(policyql.compile, target="xray"), 3100, id="xray"),
        pytest.param(handle_call, 8200, id="handle_call"),
    ],
)
def test_a_plain_rule_takes_little_work(job, ceiling):
    # The first rule pays for imports.
    job(policyql_rule(0))
    assert calls_for(job, policyql_rule(1)) <= ceiling
