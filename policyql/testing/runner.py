"""Runs one rule's tests and decoys. Nothing here opens a file or a connection."""

from collections.abc import Collection, Sequence

from policyql import effort, ir
from policyql.analysis.sizes import nested_size
from policyql.diagnostics import Report
from policyql.evaluator import EvaluationError, Outcome, ReadFile, evaluate
from policyql.ir.walk import clause_expressions, subexpressions
from policyql.source import Source
from policyql.testing.coverage import note_gaps
from policyql.testing.decoys import DECOYS, Decoy, scan_for_decoys, with_distinct_rows
from policyql.testing.narration import evidence, narrate, narrate_values
from policyql.testing.playing import Play, play
from policyql.testing.results import Result
from policyql.testing.spelling import spell

_ATTEMPTS_TOLD = 5


def run_rule(
    rule: ir.Rule,
    source: Source,
    read_file: ReadFile | None = None,
    allow: Collection[str] = (),
    report: Report | None = None,
    decoys: bool = True,
) -> list[Result]:
    """The tests in order, then the decoys. Never raises for a fault in the rule.

    `allow` adds to the rule's own `allow:`. `report` gets the notes on what the tests leave out.
    """
    allowed = {*rule.info.allow, *allow}
    results, plays = [], []
    for test in rule.tests:
        try:
            _spend_on_opening(rule)
            plays.append(play(rule, test, read_file))
            results.append(_judge(rule, plays[-1], source))
        except EvaluationError as error:
            results.append(Result(rule.id, test.name, "test", False, test.span, error.message))
    if report is not None:
        note_gaps(rule, plays, all(result.passed for result in results), allowed, report)
    if decoys:
        short = rule.replace(condition=with_distinct_rows(rule.condition))
        tried = (_try_decoy(rule if d.listens else short, d, source, d.name in allowed) for d in DECOYS)
        results += [result for result in tried if result]
    return [result._replace(line=source.position(result.span.start)[0]) for result in results]


def _spend_on_opening(rule: ir.Rule) -> None:
    """Every run sets up its target, inputs and lets anew."""
    effort.spend(32 * len(rule.inputs), operations=16 + 4 * len(rule.lets) + len(rule.reported))


def _spend_on_narration(outcome: Outcome, expects: Sequence[ir.Expression] = ()) -> None:
    """A trace spells each part of each clause, parts of parts included, for a few attempts of a step."""
    if not effort.is_counted():
        return
    roots = list(expects)
    for step in outcome.steps:
        roots += clause_expressions(step.run.step) * min(len(step.attempts), _ATTEMPTS_TOLD)
    effort.spend(
        80 * nested_size(*roots), operations=len(subexpressions(*roots)) + 4 * len(outcome.exchanges)
    )


def _narrated(outcome: Outcome, source: Source) -> list[str]:
    """Names are shown whole, so only the trace itself tells how long it is."""
    trace = narrate(outcome, source)
    effort.spend(4 * sum(map(len, trace)))
    return trace


def _judge(rule: ir.Rule, played: Play, source: Source) -> Result:
    test, outcome = played.test, played.outcome
    if played.passed:
        return Result(rule.id, test.name, "test", True, test.span)
    _spend_on_narration(outcome, test.expects)
    trace = _narrated(outcome, source)
    if outcome.missing_inputs:
        name = outcome.missing_inputs[0]
        reason = f'the rule sent nothing, because `{name}` has no value; add `input {name} = "…"` to the test'
    elif outcome.fired != test.fires:
        reason = (
            "the rule fired, and should be silent"
            if outcome.fired
            else "the rule was silent, and should fire"
        )
        trace += _unused_replies(played, source)
    else:
        reason = f"`expect {spell(played.unmet[0][0])}` is false"
    for expectation, seen in played.unmet if outcome.fired == test.fires else ():
        trace += [f"false  expect {spell(expectation)}", *narrate_values(expectation, seen, set(), "  ")]
    return Result(rule.id, test.name, "test", False, test.span, reason, tuple(trace))


def _unused_replies(played: Play, source: Source) -> list[str]:
    lines = [f"the reply on line {source.position(r.span.start)[0]} fitted no request" for r in played.unused]
    if lines and played.test.base.strip(b"/"):
        lines.append("the path after `on` is the whole path that the server sees, `base:` included")
    effort.spend(operations=len(lines))
    return lines


def _try_decoy(rule: ir.Rule, decoy: Decoy, source: Source, allowed: bool) -> Result | None:
    """None if the decoy has no bearing on the rule, as a tcp service has none on an http rule."""
    servers = decoy.servers(rule)
    if not servers:
        return None
    passed = Result(rule.id, decoy.name, "decoy", True, rule.span)
    scan = scan_for_decoys(rule)
    for server in servers:
        try:
            _spend_on_opening(rule)
            outcome = evaluate(rule, server, scan)
        except EvaluationError as error:
            return passed._replace(passed=False, reason=error.message)
        if outcome.fired and allowed:
            return passed._replace(allowed=True)
        if outcome.fired:
            _spend_on_narration(outcome)
            reason = f"fired on {decoy.what}: {evidence(outcome)}"
            return passed._replace(passed=False, reason=reason, trace=tuple(_narrated(outcome, source)))
    return passed
