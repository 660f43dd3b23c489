"""A rule and its optimised form, on generated rules and servers."""

from collections import Counter
from functools import cache
from importlib import import_module

import pytest

from policyql.backends import load_target
from policyql.diagnostics import Report
from policyql.engines.loopback.tls import serving_handshakes
from policyql.evaluator import Scan, evaluate
from policyql.optimiser import optimise
from policyql.pipeline import analyse, emit
from tests.differential.rules import generate

SEED, RULES = 7, 700
# Each rewrite, as a function that returns its first argument, or None, if it does not apply.
REWRITES = [
    "policyql.optimiser._with_shared_tests_hoisted",
    "policyql.optimiser._without",
    "policyql.optimiser.expressions._simplified_call",
    "policyql.optimiser.expressions._simplified_comparison",
    "policyql.optimiser.expressions._simplified_search",
    "policyql.optimiser.conditions._without_absorbed",
    "policyql.optimiser.conditions._without_implied",
    "policyql.optimiser.conditions._factored",
    "policyql.optimiser.ranges._merge",
    "policyql.optimiser.captures._inlined",
    "policyql.optimiser.captures.search_for_presence",
    "policyql.optimiser.captures._computed_once",
]
# These say that a value may hold some byte. Without an idle function, more is known of it.
ABOUT_POSSIBLE_BYTES = {
    "xray-invalid-utf8",
    "xray-path-value",
    "nuclei-query-value",
    "nuclei-needless-cleanup",
}
# This is about one needle, and rightly goes with it where a shorter needle decides the search.
ABOUT_A_NEEDLE = {"nuclei-charset"}


@cache
def sample():
    specimens = [generate(SEED, number) for number in range(RULES)]
    analyses = [analyse(each.source, loader=each.load) for each in specimens]
    return [
        (specimen, analysis) for specimen, analysis in zip(specimens, analyses, strict=True) if analysis.rules
    ]


@cache
def changed():
    triples = [(specimen, analysis, optimise(analysis.rules[0])) for specimen, analysis in sample()]
    return [triple for triple in triples if triple[2] is not triple[1].rules[0]]


def observed(rule, specimen, script):
    scan = Scan(f"{specimen.scheme}://127.0.0.1:8000{specimen.base}", dict(specimen.inputs))
    outcome = evaluate(rule, serving_handshakes(script.server()), scan)
    return outcome.findings, outcome.requests


def test_the_findings_and_the_requests_are_the_same():
    fired = Counter()
    for specimen, analysis, optimised in changed():
        for script in specimen.scripts:
            expected = observed(analysis.rules[0], specimen, script)
            assert observed(optimised, specimen, script) == expected, specimen.source
            fired[bool(expected[0])] += 1
    assert min(fired[True], fired[False]) > RULES // 10


@pytest.mark.parametrize("target", ["nuclei", "xray"])
def test_no_kind_of_diagnostic_is_gained_and_no_warning_lost(target):
    def diagnostics(analysis, optimised):
        report = Report(analysis.source)
        report.sources = analysis.sources
        emit(analysis.rules[0], load_target(target)._replace(optimised=optimised), report, validate=False)
        return {(each.severity, each.code) for each in report.diagnostics}

    for specimen, analysis, _ in changed():
        before, after = diagnostics(analysis, False), diagnostics(analysis, True)
        assert after <= before, specimen.source
        assert {code for _, code in before - after} <= ABOUT_POSSIBLE_BYTES | ABOUT_A_NEEDLE, specimen.source


def test_each_rewrite_applies_in_the_sample(monkeypatch):
    applied = Counter()

    def counting(path):
        module, _, name = path.rpartition(".")
        rewrite = getattr(import_module(module), name)

        def counted(*arguments):
            result = rewrite(*arguments)
            applied[path] += result is not None and result not in arguments
            return result

        return counted

    for path in REWRITES:
        monkeypatch.setattr(path, counting(path))
    for _, analysis in sample():
        optimise(analysis.rules[0])
    assert [path for path in REWRITES if applied[path] < 3] == []
