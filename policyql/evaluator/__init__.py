"""The executable definition of the language: `evaluate` runs a typed rule against any `Server`."""

from policyql.evaluator.callbacks import carries_callback
from policyql.evaluator.messages import Answer, HttpMessage, Message, Server, TcpMessage, TlsMessage
from policyql.evaluator.pinning import pin_random
from policyql.evaluator.replies import (
    ReadFile,
    ScriptedServer,
    has_expected_findings,
    scan_for_test,
    unmet_expectations,
)
from policyql.evaluator.run import evaluate
from policyql.evaluator.scan import Scan
from policyql.evaluator.trace import Attempt, Exchange, Found, Judgement, Outcome, StepTrace
from policyql.evaluator.values import EvaluationError

__all__ = [
    "Answer", "Attempt", "EvaluationError", "Exchange", "Found", "HttpMessage", "Judgement", "Message",
    "Outcome", "ReadFile", "Scan", "ScriptedServer", "Server", "StepTrace", "TcpMessage", "TlsMessage",
    "carries_callback", "evaluate", "has_expected_findings", "pin_random", "scan_for_test",
    "unmet_expectations",
]  # fmt: skip
