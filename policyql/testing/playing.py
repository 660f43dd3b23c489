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
    # Each `expect` that is false, with the values that it saw.
    unmet: list[tuple[ir.Expression, Seen]]
    # The replies that some request got, and the others.
    used: list[ir.Reply]
    unused: list[ir.Reply]

    @property
    def passed(self) -> bool:
        return has_expected_findings(self.test, self.outcome.findings) and not self.unmet


def play(rule: ir.Rule, test: ir.Test, read_file: ReadFile | None) -> Play:
    """Raises `EvaluationError`."""
    scan = scan_for_test(test)
    server = ScriptedServer(rule, test, scan, read_file)
    outcome = evaluate(rule, server, scan)
    used = [test.replies[position] for position in sorted(server.used)]
    unused = [reply for position, reply in enumerate(test.replies) if position not in server.used]
    unmet = unmet_expectations(rule, test, server, outcome.findings)
    return Play(test, read_file, outcome, unmet, used, unused)
