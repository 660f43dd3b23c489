"""Notes on what a rule's tests leave out. They fail nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.evaluator import EvaluationError
from policyql.ir.rewrite import map_steps
from policyql.testing.playing import Play, play

# Each trial runs the whole rule again. Past this many, a clause that decided a step counts as tested.
_TRIALS = 100


def note_gaps(
    rule: ir.Rule, plays: list[Play], all_passed: bool, allowed: Collection[str], report: Report
) -> None:
    if "unused-reply" not in allowed:
        for played in plays:
            for reply in played.unused:
                message = f"no request of test {quoted(played.test.name)} got this reply"
                help = (
                    "check its method, path and `when`, and that the rule gets this far; otherwise remove it"
                )
                report.note("unused-reply", reply.span, message, help)
    if plays and all_passed and "untested-clause" not in allowed:
        for run, clause in _removable(rule, plays):
            kind = "fires" if run.negated else "silent"
            help = f"add a `{kind}` test whose server satisfies the rest of this step, but not this clause"
            report.note(
                "untested-clause", clause.span, "every test would still pass without this clause", help
            )


def _removable(rule: ir.Rule, plays: list[Play]) -> Iterator[tuple[ir.Run, ir.Match]]:
    """Removing a clause can change only a test in which it was once the only false clause of its step."""
    decided: dict[int, dict[int, Play]] = defaultdict(dict)
    for position, played in enumerate(plays):
        for attempt in (attempt for step in played.outcome.steps for attempt in step.attempts):
            false = [judgement.clause for judgement in attempt.judgements if not judgement.held]
            if len(false) == 1:
                decided[id(false[0])][position] = played
    trials = 0
    for run, clause in [(leaf, match) for leaf in rule.runs for match in leaf.step.matches]:
        affected = decided[id(clause)].values()
        trials += len(affected)
        if not affected or (trials <= _TRIALS and _pass_without(clause, rule, affected)):
            yield run, clause


def _pass_without(clause: ir.Match, rule: ir.Rule, plays: Collection[Play]) -> bool:
    weakened = rule.replace(condition=map_steps(rule.condition, lambda step: _without(clause, step)))
    try:
        return all(play(weakened, played.test, played.read_file).passed for played in plays)
    except EvaluationError:
        return False


def _without(clause: ir.Match, step: ir.Step) -> ir.Step:
    return step.replace(clauses=tuple(other for other in step.clauses if other is not clause))
