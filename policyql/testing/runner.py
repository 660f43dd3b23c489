"""Runs one rule's tests and decoys. Nothing here opens a file or a connection."""

from collections.abc import Collection, Sequence

from policyql import effort, ir
from policyql.analysis.findings import may_give_several
from policyql.analysis.sizes import nested_size
from policyql.diagnostics import Report
from policyql.diagnostics.render import printable
from policyql.evaluator import EvaluationError, Outcome, ReadFile, Scan, evaluate, has_expected_findings
from policyql.ir.walk import clause_expressions, subexpressions
from policyql.source import Source, SourceMap
from policyql.testing.coverage import note_gaps
from policyql.testing.decoy_limits import WalkTooLong, for_the_verdict, with_distinct_rows, with_walks_limited
from policyql.testing.decoys import DECOYS, Decoy, scans_for_decoys
from policyql.testing.narration import narrate, narrate_findings
from policyql.testing.places import line_of, place_of
from policyql.testing.playing import Play, play
from policyql.testing.reasons import disputed_names, fooled_by, wrong_findings
from policyql.testing.results import Result
from policyql.testing.spelling import spell
from policyql.testing.values_seen import narrate_values

# About how many attempts of a step a trace shows.
_ATTEMPTS_TOLD = 5


def run_rule(
    rule: ir.Rule,
    source: Source | SourceMap,
    read_file: ReadFile | None = None,
    allow: Collection[str] = (),
    report: Report | None = None,
    decoys: bool = True,
) -> list[Result]:
    """The tests in order, then the decoys, of which a policy meets none. Never raises for a rule's fault.

    With the `SourceMap` of the rule's compilation, traces and notes also point into definitions. `allow`
    adds to the rule's own `allow:`. `report` gets the notes on what the tests leave out.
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
        if isinstance(source, SourceMap):
            # Only this map can resolve the spans that the notes will have.
            report.sources = source
        note_gaps(rule, plays, all(result.passed for result in results), allowed, report)
    if decoys and not rule.info.policy:
        results += _try_decoys(rule, source, allowed)
    return [_placed(result, rule, source) for result in results]


def _placed(result: Result, rule: ir.Rule, source: Source | SourceMap) -> Result:
    """A test that a definition brought in stands at the `run`."""
    if isinstance(source, SourceMap):
        return placed(result, source)
    span = rule.span if result.span.file else result.span
    return result._replace(span=span, line=source.position(span.start)[0])


def placed(result: Result, sources: SourceMap) -> Result:
    """The result with its file and line."""
    span = sources.outermost_use(result.span)
    file, line, _ = place_of(span, sources)
    return result._replace(span=span, line=line, file=file if span.file else "")


def _judge(rule: ir.Rule, played: Play, source: Source | SourceMap) -> Result:
    test, outcome = played.test, played.outcome
    if played.passed:
        return Result(rule.id, test.name, "test", True, test.span)
    missing, extra = disputed_names(test, outcome.findings)
    trace = _narrated(outcome, source, test.expects, focus={*missing, *extra})
    if may_give_several(rule):
        trace += narrate_findings(outcome.findings)
    if outcome.missing_inputs:
        name = outcome.missing_inputs[0]
        reason = f'the rule sent nothing, because `{name}` has no value; add `input {name} = "…"` to the test'
    elif not has_expected_findings(test, outcome.findings):
        reason = wrong_findings(test, outcome.findings)
        trace += _unused_replies(played, source)
    else:
        reason = f"`expect {spell(played.unmet[0][0])}` is false"
        reason += " of every finding" if len(outcome.findings) > 1 else ""
    if outcome.fired == test.fires:
        for expectation, seen in played.unmet:
            trace += [f"false  expect {spell(expectation)}", *narrate_values(expectation, seen, set(), "  ")]
    return Result(rule.id, test.name, "test", False, test.span, reason, tuple(trace))


def _unused_replies(played: Play, source: Source | SourceMap) -> list[str]:
    lines = [f"the reply on {printable(line_of(r.span, source))} fitted no request" for r in played.unused]
    if lines and played.test.base.strip(b"/"):
        lines.append("the path after `on` is the whole path that the server sees, `base:` included")
    effort.spend(operations=len(lines))
    return lines


def _try_decoys(rule: ir.Rule, source: Source | SourceMap, allowed: Collection[str]) -> list[Result]:
    rule = for_the_verdict(rule)
    short = with_distinct_rows(rule)
    scans = scans_for_decoys(rule)
    tried = (
        _try_decoy(rule if each.listens else short, each, scans, source, each.name in allowed)
        for each in DECOYS
    )
    return [result for result in tried if result]


def _try_decoy(
    rule: ir.Rule, decoy: Decoy, scans: Sequence[Scan], source: Source | SourceMap, is_allowed: bool
) -> Result | None:
    """None if the decoy has no bearing on the rule, as a tcp service has none on an http rule."""
    trials = [(scan, server) for scan in scans for server in decoy.servers(rule)]
    if not trials:
        return None
    passed = Result(rule.id, decoy.name, "decoy", True, rule.span)
    for scan, server in trials:
        try:
            _spend_on_opening(rule)
            outcome = evaluate(rule, with_walks_limited(server, rule), scan, explains_silence=False)
        except WalkTooLong as error:
            passed = passed._replace(reason=str(error))
            continue
        except EvaluationError as error:
            return passed._replace(passed=False, reason=error.message)
        if outcome.fired and is_allowed:
            return passed._replace(allowed=True, reason="")
        if outcome.fired:
            trace = tuple(_narrated(outcome, source))
            return passed._replace(passed=False, reason=fooled_by(decoy.what, outcome), trace=trace)
    return passed


def _narrated(
    outcome: Outcome,
    source: Source | SourceMap,
    expects: Sequence[ir.Expression] = (),
    focus: Collection[str] = (),
) -> list[str]:
    """The trace, with its effort counted. That of spelling the `expects` is counted with it."""
    _spend_on_narration(outcome, expects)
    trace = narrate(outcome, source, focus)
    # Names are shown whole, so only the trace itself tells how long it is.
    effort.spend(4 * sum(map(len, trace)))
    return trace


def _spend_on_opening(rule: ir.Rule) -> None:
    """Every run sets up its target, inputs and lets anew."""
    effort.spend(32 * len(rule.inputs), operations=16 + 4 * len(rule.lets) + len(rule.reported))


def _spend_on_narration(outcome: Outcome, expects: Sequence[ir.Expression]) -> None:
    """A trace spells each part of each clause, parts of parts included, for a few attempts of a step."""
    if not effort.is_counted():
        return
    roots = list(expects)
    for step in outcome.steps:
        roots += clause_expressions(step.run.step) * min(len(step.attempts), _ATTEMPTS_TOLD)
    effort.spend(
        80 * nested_size(*roots), operations=len(subexpressions(*roots)) + 4 * len(outcome.exchanges)
    )
