"""The whole library passes every command, and its own tests on both scanners."""

import json

from policyql.engines.loopback.server import Loopback
from policyql.evaluator import ScriptedServer, evaluate, pin_random, scan_for_test
from tests.engines.programs import put_on_path
from tests.harness.scanners import SCANNERS, Trial, observation_of
from tests.rules.library import FOLDER, PATHS, output_for, rule_named, speaks_tcp
from tests.support import run_cli


def results_of(*options):
    done = run_cli("test", "--format", "json", *options, FOLDER)
    printed = json.loads(done.stdout)
    assert [result for result in printed["results"] if not result["passed"]] == []
    # Not even a note: every `match` and every reply earns its place.
    assert (printed["diagnostics"], done.exit_code) == ([], 0)
    return [result for result in printed["results"] if result["kind"] == "test"]


def number_of_tests():
    return sum(len(rule_named(name).tests) for name in PATHS)


def test_check_strict_finds_nothing():
    done = run_cli("check", "--strict", FOLDER)
    assert done.exit_code == 0, done.output
    assert f"{len(PATHS)} rules checked, nothing to report" in done.output


def test_every_rule_is_formatted():
    done = run_cli("fmt", "--check", FOLDER)
    assert done.exit_code == 0, done.output


def test_tests_and_decoys_pass():
    assert len(results_of()) == number_of_tests()


def test_tests_pass_on_nuclei(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "bin", "nuclei")
    assert len(results_of("--engine", "nuclei")) == number_of_tests()


def test_every_rule_compiles_for_both_scanners_and_fits_their_schemas(tmp_path):
    done = run_cli("compile", FOLDER, "-t", "nuclei", "-t", "xray", "--validate", "-o", tmp_path)
    assert done.exit_code == 0, done.output
    assert "warning[" not in done.output
    assert [len(list((tmp_path / name).rglob("*.y*ml"))) for name in ("nuclei", "xray")] == [len(PATHS)] * 2


def test_tests_pass_on_the_xray_runner():
    """The evaluator meets each `expect`, so the runner does if it reports the same values."""
    trials, expected = {}, {}
    with Loopback() as loopback:
        for name in PATHS:
            rule = pin_random(rule_named(name))
            output = output_for(rule, "xray")
            for test in rule.tests:
                endpoint = loopback.open()
                scan = scan_for_test(test, endpoint.url())
                server = ScriptedServer(rule, test, scan)
                outcome = evaluate(rule, server, scan)
                target = scan.url.removeprefix("http://") if speaks_tcp(name) else f"{scan.url}/"
                key = name, test.name
                trials[key] = Trial(rule, output, target, {}, server, outcome.requests, [endpoint])
                expected[key] = (None, int(test.fires), observation_of(outcome).reported)
        observed = SCANNERS["xray"].run(list(trials.values()))
    assert len(trials) == number_of_tests()
    assert dict(zip(trials, ((o.error, o.findings, o.reported) for o in observed), strict=True)) == expected
