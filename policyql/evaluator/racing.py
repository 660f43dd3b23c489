"""What else a rule may do where the rows of a `for` race.

`evaluate` tries rows in turn. A scanner that sends them at once names whichever matches first, and may have
sent any of the others by then. So each row is run alone here. For

    http login for user in ["admin", "root", "guest"] { … parallel: true }

there are three runs. If `admin` and `guest` fire, a scanner may name either.
"""

from collections.abc import Callable, Iterator

from policyql import ir
from policyql.evaluator.messages import Server
from policyql.evaluator.run import evaluate
from policyql.evaluator.scan import Scan
from policyql.evaluator.trace import Outcome


def rows_run_alone(
    rule: ir.Rule, fresh_server: Callable[[], Server], scan: Scan, *, as_payloads: bool = False
) -> list[Outcome]:
    """One run for each row of each `parallel` loop that stops at a match.

    `as_payloads` is for the import of a template that has payloads. nuclei sends all of those at once, also
    across the requests of a block, whatever the import says.
    """
    conditions = _with_one_row(rule.condition, as_payloads)
    return [evaluate(rule.replace(condition=each), fresh_server(), scan) for each in conditions]


def has_parallel_rows(rule: ir.Rule) -> bool:
    return any(loop.at_once != 1 for loop in rule.loops)


def _with_one_row(condition: ir.Condition, as_payloads: bool) -> Iterator[ir.Condition]:
    """Copies in which one racing loop has a single row, and nothing is tried if that row fails."""
    if isinstance(condition, ir.Branch):
        operands = condition.operands
        for at, operand in enumerate(operands):
            for cut in _with_one_row(operand, as_payloads):
                if condition.operator == "and":
                    yield condition.replace(operands=(*operands[:at], cut, *operands[at + 1 :]))
                elif as_payloads or condition.each or at == 0:
                    yield cut
                else:
                    yield condition.replace(operands=(*operands[:at], cut))
    elif condition.negated:
        return
    elif isinstance(condition, ir.Repeat):
        yield from (condition.replace(loop=loop) for loop in _single_rows(condition.loop, as_payloads))
        yield from (condition.replace(body=body) for body in _with_one_row(condition.body, as_payloads))
    elif condition.step.loop:
        for loop in _single_rows(condition.step.loop, as_payloads):
            yield condition.replace(step=condition.step.replace(loop=loop))


def _single_rows(loop: ir.Loop, as_payloads: bool) -> list[ir.Loop]:
    races = (as_payloads or loop.at_once != 1) and not loop.each
    return [loop.replace(rows=(row,)) for row in loop.rows] if races else []
