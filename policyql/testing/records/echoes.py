"""What a rule works out by itself and then looks for in an answer, such as `md5(token)`."""

from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import Attempt, Outcome
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import operands_of, subexpressions
from policyql.testing.records.rehearsal import attempts_of

TESTS = (ir.Search, ir.Compare, ir.Member)


class Echo(NamedTuple):
    """Names one expression in one attempt, in any run of the rule that takes the same course."""

    attempt: int
    expression_id: int


def echoes_in(outcome: Outcome) -> dict[Echo, bytes]:
    """The value of each operand of a test that was known before the answer came."""
    return {
        Echo(position, id(expression)): value
        for position, attempt in enumerate(attempts_of(outcome))
        for expression, value in _known_operands(attempt)
    }


def reads_response(expression: ir.Expression) -> bool:
    calls = (each for each in subexpressions(expression) if isinstance(each, ir.Call))
    return any(BUILTINS[call.function].group is Group.RESPONSE for call in calls)


def _known_operands(attempt: Attempt) -> Iterator[tuple[ir.Expression, bytes]]:
    own = {each.clause.name for each in attempt.judgements if isinstance(each.clause, ir.Capture)}
    for judgement in attempt.judgements:
        tests = (expression for expression, _ in judgement.seen if isinstance(expression, TESTS))
        operands = {id(operand) for test in tests for operand in operands_of(test)}
        for expression, value in judgement.seen:
            if id(expression) not in operands or expression.type not in (ir.Type.STRING, ir.Type.INT):
                continue
            names = {each.name for each in subexpressions(expression) if isinstance(each, ir.Variable)}
            if not reads_response(expression) and not names & own:
                yield expression, value if isinstance(value, bytes) else b"%d" % value
