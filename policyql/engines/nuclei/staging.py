"""Makes a test ready for the real nuclei: its templates, its server on loopback, and what should happen."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from policyql import ir
from policyql.engines.compiling import NotCompiledError, compiled_texts
from policyql.engines.loopback.fence import Fence
from policyql.engines.loopback.server import Endpoint, protocol_for
from policyql.engines.loopback.tls import CertificateError, as_served, serving_handshakes
from policyql.engines.loopback.wire import encoding_bodies
from policyql.engines.nuclei.batch import Job
from policyql.engines.nuclei.callbacks import Interactsh
from policyql.evaluator import (
    EvaluationError,
    Outcome,
    ReadFile,
    Scan,
    ScriptedServer,
    evaluate,
    has_expected_findings,
    pin_random,
    scan_for_test,
    unmet_expectations,
)
from policyql.functions.table import CALLBACK_BUILTINS
from policyql.functions.tls import Handshake
from policyql.ir.build import TooLargeError
from policyql.ir.walk import calls_to, rule_expressions

LEAVES_LOOPBACK = "nuclei would follow a redirect away from the test's server"
NO_LISTENER = "a callback needs `interactsh-server` on PATH; the public callback servers are never used"
_CHOSEN_FINGERPRINT = "the test depends on `cert_sha256`, and no certificate can be made to have a chosen one"


class Case(NamedTuple):
    rule: ir.Rule
    test: ir.Test
    read_file: ReadFile | None = None
    # The project's settings for nuclei.
    settings: Mapping[str, object] | None = None


class StagedTest(NamedTuple):
    """A test that is being served. Its rule has no random value left."""

    rule: ir.Rule
    test: ir.Test
    server: ScriptedServer
    predicted: Outcome
    fence: Fence
    endpoint: Endpoint
    job: Job
    scan: Scan


class StagingError(Exception):
    """The test cannot be given to nuclei. It has "failed" if the fault is in the rule or the test."""

    def __init__(self, status: Literal["failed", "not_run"], reason: str) -> None:
        super().__init__(reason)
        self.status = status


def uses_callbacks(rule: ir.Rule) -> bool:
    return bool(calls_to(CALLBACK_BUILTINS, *rule_expressions(rule)))


def stage(case: Case, endpoint: Endpoint, listener: Interactsh | None) -> StagedTest:
    """Starts to play the test's server on `endpoint`. Raises `StagingError`."""
    if listener is None and uses_callbacks(case.rule):
        raise StagingError("not_run", NO_LISTENER)
    scan = scan_for_test(case.test, endpoint.url())
    try:
        rule = pin_random(case.rule.replace(tests=(case.test,)), scan.seed)
        # What a template guards against depends on all of the rule's tests.
        templates = compiled_texts(rule.replace(tests=case.rule.tests), "nuclei", case.settings)
        [test] = rule.tests
        server = ScriptedServer(rule, test, scan, case.read_file)
        predicted = predict(rule, server, scan)
    except NotCompiledError as error:
        raise StagingError("failed", f"the rule does not compile: {error}") from None
    except CertificateError as error:
        raise StagingError("not_run", str(error)) from None
    except EvaluationError as error:
        raise StagingError("failed", str(error)) from None
    except TooLargeError:
        raise StagingError("failed", "with its random values pinned, the rule is too large") from None
    fence = Fence(encoding_bodies(server), rule, predicted, endpoint)
    if fence.crossed:
        raise StagingError("not_run", LEAVES_LOOPBACK)
    endpoint.play(
        listener.known_as(scan.callback_host, fence) if listener else fence,
        protocol=protocol_for(rule),
        expected=predicted.requests,
        call_back=listener.call_back if listener else None,
    )
    job = Job(templates, scan.url, test.inputs)
    return StagedTest(rule, test, server, predicted, fence, endpoint, job, scan)


def predict(rule: ir.Rule, server: ScriptedServer, scan: Scan) -> Outcome:
    """The run of the rule's one test, with the handshakes that a real server can give."""
    as_written = evaluate(rule, server, scan)
    if not any(exchange.answer and exchange.answer.handshake for exchange in as_written.exchanges):
        return as_written
    served = evaluate(rule, serving_handshakes(server), scan)
    _require_handshakes(rule, as_written)
    if _passes(rule, server, as_written) != _passes(rule, server, served):
        raise StagingError("not_run", _CHOSEN_FINGERPRINT)
    return served


def _require_handshakes(rule: ir.Rule, outcome: Outcome) -> None:
    """Refuses a test that chooses a value which the rule reads and which no real handshake can have."""
    read = {call.function for call in calls_to(("cipher", "cert_sha256"), *rule_expressions(rule))}
    for wanted in filter(None, (answer.handshake for _, answer in outcome.exchanges if answer)):
        if "cert_sha256" in read and wanted.cert_sha256 != Handshake().cert_sha256:
            raise StagingError("not_run", _CHOSEN_FINGERPRINT)
        if "cipher" in read and as_served(wanted).cipher != wanted.cipher:
            version = wanted.tls_version.decode()
            raise StagingError(
                "not_run", f"the test's `cipher` cannot be served to nuclei over TLS {version}"
            )


def _passes(rule: ir.Rule, server: ScriptedServer, outcome: Outcome) -> bool:
    [test] = rule.tests
    return has_expected_findings(test, outcome.findings) and not unmet_expectations(
        rule, test, server, outcome.findings
    )
