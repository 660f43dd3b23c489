"""What a rule works out by itself and then looks for in an answer, such as `md5(token)`.

When a recording disguises the token, the hash in the answer has to change with it. So the hash is marked as
an echo, and is worked out anew for each version of the recording.
"""

from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import Attempt, Outcome
from policyql.evaluator.trace import texts_of
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import operands_of, subexpressions, variables_in
from policyql.testing.records.rehearsal import attempts_of
from policyql.testing.values_seen import TESTS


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
    """Whether it reads the answer to its own step. A capture is not followed."""
    return any(isinstance(part, ir.Received) or is_response_call(part) for part in subexpressions(expression))


def is_response_call(expression: ir.Expression) -> bool:
    return isinstance(expression, ir.Call) and BUILTINS[expression.function].group is Group.RESPONSE


def _known_operands(attempt: Attempt) -> Iterator[tuple[ir.Expression, bytes]]:
    judgements = attempt.all_judgements
    own_captures = {each.clause.name for each in judgements if isinstance(each.clause, ir.Capture)}
    for judgement in judgements:
        tests = (expression for expression, _ in judgement.seen if isinstance(expression, TESTS))
        operands = {id(operand) for test in tests for operand in operands_of(test)}
        for expression, value in judgement.seen:
            if id(expression) not in operands or expression.type not in (ir.Type.STRING, ir.Type.INT):
                continue
            names = {each.name for each in variables_in(expression) if each.kind == "capture"}
            if not reads_response(expression) and names.isdisjoint(own_captures):
                yield expression, texts_of(value)[0]
