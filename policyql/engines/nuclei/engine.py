"""Runs rules' tests on the real nuclei: each test's server is served on loopback and scanned."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple

from policyql import ir
from policyql.backends import load_target
from policyql.backends.nuclei.versions import is_supported, supported_range
from policyql.diagnostics import Report, quoted
from policyql.engines.loopback.fence import Fence
from policyql.engines.loopback.programs import ProgramError
from policyql.engines.loopback.server import Endpoint, Loopback, protocol_for
from policyql.engines.loopback.tls import CertificateError
from policyql.engines.loopback.wire import encoding_bodies
from policyql.engines.nuclei.batch import BatchResult, Job, run_nuclei
from policyql.engines.nuclei.callbacks import Interactsh, interactsh_server
from policyql.engines.nuclei.process import NucleiError, version_of
from policyql.engines.nuclei.values import reported_by
from policyql.evaluator import (
    EvaluationError,
    Message,
    ReadFile,
    ScriptedServer,
    evaluate,
    pin_random,
    scan_for_test,
    unmet_expectations,
)
from policyql.evaluator.trace import Outcome
from policyql.ir.build import TooLargeError
from policyql.ir.walk import calls_to, rule_expressions
from policyql.source import Source

__all__ = ["Case", "NucleiError", "NucleiVerdict", "run_on_nuclei"]

# Each test holds a socket, and a process may commonly hold 1024.
_TESTS_AT_ONCE = 500
_NO_LISTENER = "a callback needs `interactsh-server` on PATH; the public callback servers are never used"
_LEAVES_LOOPBACK = "nuclei would follow a redirect away from the test's server"


class Case(NamedTuple):
    rule: ir.Rule
    test: ir.Test
    read_file: ReadFile | None = None


class NucleiVerdict(NamedTuple):
    status: Literal["passed", "failed", "not_run"]
    reason: str
    # What the test's server received.
    requests: list[Message]


class _Trial(NamedTuple):
    """A test that is being served. Its rule has no random value left."""

    rule: ir.Rule
    test: ir.Test
    server: ScriptedServer
    predicted: Outcome
    fence: Fence
    endpoint: Endpoint
    job: Job


def run_on_nuclei(cases: Sequence[Case]) -> list[NucleiVerdict]:
    """One verdict for each case. Raises `NucleiError` if nothing can be run."""
    nuclei = shutil.which("nuclei")
    if nuclei is None:
        raise NucleiError("there is no `nuclei` on PATH; install it, or use `--engine builtin`")
    version = version_of(nuclei)
    if version and not is_supported(version):
        raise NucleiError(
            f"nuclei v{version} is not supported: templates are made for {supported_range()}; "
            "put one of those on PATH, or use `--engine builtin`"
        )
    try:
        with ExitStack() as stack:
            program = any(uses_callbacks(case.rule) for case in cases) and shutil.which("interactsh-server")
            listener = stack.enter_context(interactsh_server(program)) if program else None
            groups = (cases[start : start + _TESTS_AT_ONCE] for start in range(0, len(cases), _TESTS_AT_ONCE))
            return [verdict for group in groups for verdict in _run_group(nuclei, group, listener)]
    except (ProgramError, CertificateError, EvaluationError, OSError) as error:
        raise NucleiError(f"cannot serve the tests: {error}") from None


def uses_callbacks(rule: ir.Rule) -> bool:
    return bool(calls_to(("callback_host", "callback_url", "called_back"), *rule_expressions(rule)))


def _run_group(nuclei: str, cases: Sequence[Case], listener: Interactsh | None) -> list[NucleiVerdict]:
    with Loopback() as loopback:
        prepared = [_prepare(case, loopback, listener) for case in cases]
        jobs = [trial.job for trial in prepared if isinstance(trial, _Trial)]
        results = iter(run_nuclei(nuclei, jobs, callback_server=listener.url if listener else None))
    return [_judge(trial, next(results)) if isinstance(trial, _Trial) else trial for trial in prepared]


def _prepare(case: Case, loopback: Loopback, listener: Interactsh | None) -> _Trial | NucleiVerdict:
    if listener is None and uses_callbacks(case.rule):
        return NucleiVerdict("not_run", _NO_LISTENER, [])
    endpoint = loopback.open()
    scan = scan_for_test(case.test, endpoint.url())
    target, report = load_target("nuclei"), Report(Source("", ""))
    try:
        rule = pin_random(case.rule.replace(tests=(case.test,)), scan.seed)
        document = target.lower(rule, report)
        server = ScriptedServer(rule, rule.tests[0], scan, case.read_file)
        predicted = evaluate(rule, server, scan)
    except EvaluationError as error:
        return NucleiVerdict("failed", str(error), [])
    except TooLargeError:
        return NucleiVerdict("failed", "with its random values pinned, the rule is too large", [])
    if refusal := next((found for found in report.diagnostics if found.severity == "error"), None):
        return NucleiVerdict("failed", f"the rule does not compile: {refusal.message}", [])
    fence = Fence(encoding_bodies(server), rule, predicted, endpoint)
    if fence.crossed:
        return NucleiVerdict("not_run", _LEAVES_LOOPBACK, [])
    endpoint.play(
        listener.known_as(scan.callback_host, fence) if listener else fence,
        protocol=protocol_for(rule),
        expected=predicted.requests,
        call_back=listener.call_back if listener else None,
    )
    job = Job(target.render(document), scan.url, case.test.inputs)
    return _Trial(rule, rule.tests[0], server, predicted, fence, endpoint, job)


def _judge(trial: _Trial, result: BatchResult) -> NucleiVerdict:
    if trial.fence.crossed:
        return NucleiVerdict("not_run", _LEAVES_LOOPBACK, trial.endpoint.received)
    fault = _fault(trial, result)
    return NucleiVerdict("failed" if fault else "passed", fault, trial.endpoint.received)


def _fault(trial: _Trial, result: BatchResult) -> str:
    if result.error:
        return f"nuclei did not run the template: {result.error}"
    count = len(result.findings)
    if count > 1:
        return f"nuclei reported {count} findings, and a rule yields at most one"
    if bool(count) != trial.test.fires:
        fault = "nuclei reported a finding" if count else "nuclei reported nothing"
        return fault + (", unlike the built-in engine" if trial.predicted.fired != bool(count) else "")
    reported = reported_by(result, trial.rule, trial.predicted.reported)
    if unmet_expectations(trial.rule, trial.test, trial.server, reported):
        shown = ", ".join(map(quoted, result.extracted)) or "no value"
        return f"an `expect` is false: nuclei reported {shown}"
    return ""
