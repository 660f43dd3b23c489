"""Scores an answer in PolicyQL, on the evaluator."""

from benchmarks.authoring.suite import HiddenServer, Score, Task
from policyql import ir
from policyql.evaluator import EvaluationError, Scan, evaluate
from policyql.evaluator.scan import SIMULATED_ORIGIN
from policyql.llm.review import UnfitError, analyse_untrusted, bounded


def score_rule(task: Task, text: str) -> Score:
    """It must compile for nuclei, the baseline's scanner. Its own tests count for nothing."""
    try:
        with bounded():
            analysis = analyse_untrusted(text, ["nuclei"], ())
            if not analysis.outputs or len(analysis.tree.rules) != 1:
                return Score(False)
            [rule] = analysis.rules
            return Score(True, tuple(_is_right(rule, hidden) for hidden in task.servers()))
    except (UnfitError, EvaluationError):
        return Score(False)


def _is_right(rule: ir.Rule, hidden: HiddenServer) -> bool:
    return evaluate(rule, hidden.server, Scan(SIMULATED_ORIGIN + hidden.base)).fired == hidden.fires
