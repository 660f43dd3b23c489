"""The whole library passes every command, and its own tests on both scanners."""

import json

import pytest

from lab.library import FOLDER, PATHS, rule_named
from policyql.engines.loopback.server import Loopback, protocol_for
from policyql.evaluator import ScriptedServer, evaluate, pin_random, scan_for_test
from tests.engines.programs import put_on_path
from tests.harness.scanners import SCANNERS, Trial, observation_of
from tests.rules.library import FOR_XRAY, xray_files
from tests.support import run_cli

CATEGORIES = sorted({path.parent.name for path in PATHS.values()})


def in_category(category, names=PATHS):
    return [name for name in names if PATHS[name].parent.name == category]


def assert_tests_pass(names, *options):
    done = run_cli("test", "--format", "json", *options, *map(PATHS.get, names))
    printed = json.loads(done.stdout)
    assert [result for result in printed["results"] if not result["passed"]] == []
    # Not even a note: every `match` and every reply earns its place.
    assert (printed["diagnostics"], done.exit_code) == ([], 0)
    tests = [result for result in printed["results"] if result["kind"] == "test"]
    assert len(tests) == sum(len(rule_named(name).tests) for name in names)


def test_check_strict_finds_nothing():
    done = run_cli("check", "--strict", FOLDER)
    assert done.exit_code == 0, done.output
    assert f"{len(PATHS)} rules checked, nothing to report" in done.output


def test_every_rule_is_formatted():
    done = run_cli("fmt", "--check", FOLDER)
    assert done.exit_code == 0, done.output


def test_tests_and_decoys_pass():
    assert_tests_pass(PATHS)


@pytest.mark.parametrize("category", CATEGORIES)
def test_tests_pass_on_nuclei(category, monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "bin", "nuclei")
    assert_tests_pass(in_category(category), "--engine", "nuclei")


@pytest.mark.parametrize(("scanner", "names"), [("nuclei", PATHS), ("xray", FOR_XRAY)])
def test_every_rule_compiles_and_fits_the_scanners_schema(scanner, names, tmp_path):
    done = run_cli("compile", *map(PATHS.get, names), "-t", scanner, "--validate", "-o", tmp_path)
    assert done.exit_code == 0, done.output
    assert "warning[" not in done.output
    assert len(list(tmp_path.rglob("*.y*ml"))) >= len(names)


def test_only_what_xray_cannot_take_is_tagged_nuclei_only():
    assert [name for name in PATHS if xray_files(rule_named(name))] == FOR_XRAY


@pytest.mark.parametrize("category", CATEGORIES)
def test_tests_pass_on_the_xray_runner(category):
    """The evaluator meets each `expect`, so the runner does if it reports the same values."""
    trials, outcomes = [], {}
    with Loopback() as loopback:
        for name in in_category(category, FOR_XRAY):
            rule = pin_random(rule_named(name))
            files = xray_files(rule)
            for test, output in ((test, output) for test in rule.tests for output in files):
                endpoint = loopback.open()
                scan = scan_for_test(test, endpoint.url())
                server = ScriptedServer(rule, test, scan)
                outcome = outcomes[name, test.name] = evaluate(rule, server, scan)
                target = scan.url.removeprefix("http://") if protocol_for(rule) == "tcp" else f"{scan.url}/"
                trial = Trial(rule, output, target, scan.inputs, server, outcome.requests, [endpoint])
                trials.append(((name, test.name), trial))
        observed = SCANNERS["xray"].run([trial for _, trial in trials])
    assert [each.error for each in observed if each.error] == []
    printed = {key: [] for key in outcomes}
    for (key, _), observation in zip(trials, observed, strict=True):
        printed[key] += observation.printed
    expected = {key: observation_of(outcome, shows_bare=False).printed for key, outcome in outcomes.items()}
    assert {key: shown(each) for key, each in printed.items()} == {
        key: shown(each) for key, each in expected.items()
    }


def shown(findings):
    return sorted((finding.name or "", sorted(finding.evidence)) for finding in findings)
