"""One run of a rule against the server of one test."""

from typing import NamedTuple

from policyql import ir
from policyql.evaluator import (
    Outcome,
    ReadFile,
    ScriptedServer,
    evaluate,
    has_expected_findings,
    scan_for_test,
    unmet_expectations,
)
from policyql.evaluator.values import Seen


class Play(NamedTuple):
    test: ir.Test
    read_file: ReadFile | None
    outcome: Outcome
    unmet: list[tuple[ir.Expression, Seen]]
    unused: list[ir.Reply]

    @property
    def passed(self) -> bool:
        return has_expected_findings(self.test, self.outcome.findings) and not self.unmet


def play(rule: ir.Rule, test: ir.Test, read_file: ReadFile | None) -> Play:
    """Raises `EvaluationError`."""
    scan = scan_for_test(test)
    server = ScriptedServer(rule, test, scan, read_file)
    outcome = evaluate(rule, server, scan)
    unused = [reply for position, reply in enumerate(test.replies) if position not in server.used]
    return Play(test, read_file, outcome, unmet_expectations(rule, test, server, outcome.findings), unused)
