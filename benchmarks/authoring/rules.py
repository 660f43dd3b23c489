"""Scores an answer in PolicyQL, on the evaluator."""

from benchmarks.authoring.suite import Score, Task
from policyql.evaluator import EvaluationError, evaluate
from policyql.llm.review import UnfitError, analyse_untrusted, bounded


def score_rule(task: Task, text: str) -> Score:
    """It must compile for nuclei, the baseline's scanner. Its own tests count for nothing."""
    try:
        with bounded():
            analysis = analyse_untrusted(text, ["nuclei"], ())
            if not analysis.outputs or len(analysis.tree.rules) != 1:
                return Score(False)
            [rule] = analysis.rules
            return Score(
                True, tuple(evaluate(rule, server).fired == fires for server, fires in task.servers())
            )
    except (UnfitError, EvaluationError):
        return Score(False)
