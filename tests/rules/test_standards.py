"""What docs/library.md promises of every rule."""

import re

import pytest

from lab.library import DEFINITIONS, FOLDER, PATHS, analysed, rule_named
from policyql import ir
from policyql.evaluator import ScriptedServer, TlsMessage, evaluate, scan_for_test
from policyql.evaluator.messages import body_of
from policyql.ir.walk import calls_to, rule_expressions
from policyql.testing.playing import play

READING_METHODS = {"GET", "HEAD", "OPTIONS", "PROPFIND", "TRACE"}
CREDENTIALS = re.compile(rb"(?im)^authorization: |^(AUTH|PASS) \S|pass(word|wd)?\W{0,2}[=:]")
BOUND = re.compile(r'"([0-9]+(?:\.[0-9]+)+)"')


def text_of(name):
    return PATHS[name].read_text(encoding="utf-8")


def bounds_in(text):
    """The version numbers that stand alone in a string, between the metadata and the tests."""
    return list(BOUND.finditer(text, text.index('"tested-on"'), text.index('\n  test "')))


CVES = [name for name, path in PATHS.items() if path.parent.name == "cves"]
VERSION_CHECKS = [name for name in CVES if calls_to(("version",), *rule_expressions(rule_named(name)))]


def test_ids_are_unique():
    assert len(list(FOLDER.rglob("*.pql"))) == len(PATHS) + len(list(DEFINITIONS.rglob("*.pql")))


@pytest.mark.parametrize("name", PATHS)
def test_a_rule_is_described_and_tested(name):
    rule = rule_named(name)
    assert all([rule.info.description, rule.info.remediation, rule.info.tags, rule.info.references])
    assert all(reference.startswith("https://") for reference in rule.info.references)
    assert {test.fires for test in rule.tests} == {True, False}
    assert not rule.all_reported or any(test.expects for test in rule.tests)
    assert not rule.info.allow or re.search(r"(?m)^ *# .*\n *allow:", text_of(name))


@pytest.mark.parametrize("name", PATHS)
def test_a_rule_is_harmless(name):
    rule = rule_named(name)
    assert not rule.info.intrusive
    may_post = "default-login" in rule.info.tags or "harmless-because" in dict(rule.info.metadata)
    for request in (step.request for step in rule.all_steps):
        if isinstance(request, ir.HttpRequest):
            assert request.method in READING_METHODS | ({"POST"} if may_post else set())
            assert request.redirects in ("none", "same_host")


def sent_in(request):
    headers = (f"{name}: ".encode() + value for name, value in getattr(request, "headers", ()))
    return b"\n".join([getattr(request, "target", b""), *headers, body_of(request)])


@pytest.mark.parametrize("name", PATHS)
def test_a_rule_that_tries_a_login_can_be_left_out(name):
    rule = rule_named(name)
    outcomes = (play(rule, test, None).outcome for test in rule.tests if test.fires)
    requests = [request for outcome in outcomes for request in outcome.requests]
    sends_credentials = any(
        CREDENTIALS.search(sent_in(request)) for request in requests if not isinstance(request, TlsMessage)
    )
    if sends_credentials or name.endswith("default-login"):
        assert "default-login" in rule.info.tags


def test_no_rule_reports_the_secret_that_it_finds():
    """The secrets in rules' tests begin with `made-up`."""
    reported = {}
    for name in PATHS:
        rule = rule_named(name)
        for test in rule.tests:
            if test.fires and "made-up" in repr(test.replies):
                scan = scan_for_test(test)
                reported[name, test.name] = evaluate(rule, ScriptedServer(rule, test, scan), scan).reported
    assert reported
    assert {key: values for key, values in reported.items() if "made-up" in repr(values)} == {}


def neighbours(bound):
    """The next version, and one before it."""
    parts = [int(part) for part in bound.split(".")]
    last = max(index for index, part in enumerate(parts) if part)
    for moved in ([*parts[:-1], parts[-1] + 1], [*parts[:last], parts[last] - 1]):
        yield ".".join(map(str, moved))


@pytest.mark.parametrize("name", VERSION_CHECKS)
def test_moving_any_bound_of_a_version_check_fails_a_test(name):
    text = text_of(name)
    assert bounds_in(text)
    for bound in bounds_in(text):
        for moved in neighbours(bound[1]):
            [rule] = analysed(PATHS[name], text[: bound.start(1)] + moved + text[bound.end(1) :]).rules
            passes = all(play(rule, test, None).passed for test in rule.tests)
            assert not passes, f"{bound[1]} can become {moved}"


@pytest.mark.parametrize("name", CVES)
def test_a_cve_is_named_and_a_version_check_warns_of_backports(name):
    info = rule_named(name).info
    assert info.cve == (name,)
    assert f"https://nvd.nist.gov/vuln/detail/{name}" in info.references
    assert "backport" in info.description or name not in VERSION_CHECKS
