"""Writes a difference as a `test` block, and tries the block on both versions.

A test cannot ask what was sent. So for a difference in requests, its server answers only the request that
one version sends, and the other version is then silent:

    test "found by diff" fires {
      on GET "/status" when request_header("X-Mode") == "debug" { body: "Acme" }
    }
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple

from policyql.comparison import differences as kinds
from policyql.comparison.differences import Difference, evaluated
from policyql.comparison.pairs import Pair, Side
from policyql.comparison.servers import Trial
from policyql.comparison.shrinking import shrunk
from policyql.evaluator import Answer, Attempt, EvaluationError, Outcome, Scan, Server, StepTrace, evaluate
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.scan import SIMULATED_ORIGIN, with_scheme
from policyql.formatter import format_item, format_tree
from policyql.pipeline import analyse
from policyql.syntax import nodes
from policyql.testing.literals import free_name
from policyql.testing.playing import play
from policyql.testing.records.rehearsal import as_a_test_sees
from policyql.testing.records.writing import Transcriber
from policyql.testing.solver.playbook import NOT_FOUND, Playbook

_NAME = "found by diff"
_MOST_DIFFERENCES = 4
# Gives a server that has not been asked anything yet.
Fresh = Callable[[], Server]
Verdict = Literal["passes", "fails", "does not check"]


class Example(NamedTuple):
    # Indented as it stands in a rule.
    test: str
    # "old" or "new".
    passes_on: str
    # Empty if no test can tell the two apart, as when only the severity differs.
    fails_on: str = ""


class _Draft(NamedTuple):
    test: nodes.Test
    # The side whose run it describes.
    subject: Side
    # Whether a scanner gave the other side another verdict on this server.
    is_known_to_fail: bool = False


def example_of(pair: Pair, found: Sequence[tuple[Difference, Trial]]) -> Example | None:
    """The first test that passes on one side and fails on the other, or else the nearest to that."""
    nearest: dict[Verdict, Example] = {}
    by_promise = sorted(found[:_MOST_DIFFERENCES], key=lambda each: each[0].kind in kinds.ABOUT_REQUESTS)
    for draft in (draft for each in by_promise for draft in _drafts(pair, *each)):
        if _verdict(draft.subject, draft.test) != "passes":
            continue
        other = pair.other(draft.subject)
        verdict = "fails" if draft.is_known_to_fail else _verdict(other, draft.test)
        example = Example(format_item(draft.test), draft.subject.label, other.label)
        if verdict == "fails":
            return example
        nearest.setdefault(verdict, example._replace(fails_on="") if verdict == "passes" else example)
    return nearest.get("does not check") or nearest.get("passes")


def _drafts(pair: Pair, difference: Difference, trial: Trial) -> Iterator[_Draft]:
    target = parse_url(trial.scan.url)
    scan = pair.scan(with_scheme(SIMULATED_ORIGIN, target.scheme) + target.path.decode())
    if (playbook := trial.scenario.build(scan)) is None:
        return
    subjects = [side for side in pair.sides if len(side.version.parts) == len(side.rules) == 1]

    def shows(candidate: Playbook) -> bool:
        old, new = (evaluated(side, candidate, scan).findings for side in pair.sides)
        if difference.kind == kinds.VERDICT:
            return bool(old) != bool(new)
        return sorted((f.name, f.values, f.meta) for f in old) != sorted(
            (f.name, f.values, f.meta) for f in new
        )

    if difference.kind in kinds.ABOUT_REQUESTS:
        for otherwise, side in product((NOT_FOUND, None), subjects):
            exact = _answering_only(evaluate(side.rules[0], playbook.server(), scan), otherwise)
            yield from (_Draft(test, side) for test in _tests(pair, side, exact, scan))
    elif all(side.rules for side in pair.sides) and shows(playbook):
        small = shrunk(playbook, shows)
        is_known = difference.kind == kinds.VERDICT and len(subjects) == 1
        for side in subjects:
            yield from (_Draft(test, side, is_known) for test in _tests(pair, side, small.server, scan))
    else:
        # Only a scanner saw it, or it lies in what no test asks for. Either way, describe the rule.
        for side in sorted(subjects, key=lambda side: side.version.is_yaml)[:1]:
            fires = bool(evaluated(side, playbook, scan).findings)
            was_seen = getattr(difference, side.label) == ("fires" if fires else "silent")
            for test in _tests(pair, side, playbook.server, scan, is_short=False):
                yield _with_count(test, side, difference) or _Draft(test, side, was_seen)


def _with_count(test: nodes.Test, side: Side, difference: Difference) -> _Draft | None:
    """Where the number of findings differs, the test has to state it."""
    if difference.kind != "number of findings":
        return None
    number = nodes.Field(nodes.Name("findings"), nodes.Integer(int(getattr(difference, side.label))))
    items = [item for item in test.items if not (isinstance(item, nodes.Field) and item.name == number.name)]
    return _Draft(test.replace(items=(*items, number)), side, True)


def _answering_only(outcome: Outcome, otherwise: Answer | None) -> Fresh:
    answers = {as_a_test_sees(request): answer for request, answer in reversed(outcome.exchanges)}
    return lambda: lambda request: answers.get(as_a_test_sees(request), otherwise)


def _tests(pair: Pair, side: Side, fresh: Fresh, scan: Scan, is_short: bool = True) -> Iterator[nodes.Test]:
    """Ways to write what `side` does on the server, shortest first. They answer the other side too."""
    [part] = side.version.parts
    assert part.rule is not None
    outcome = evaluate(side.rules[0], fresh(), scan)
    theirs = [each for rule in pair.other(side).rules for each in evaluate(rule, fresh(), scan).exchanges]
    more = StepTrace(part.rule.runs[0], [Attempt({}, theirs, "", [])], False)
    both = outcome._replace(steps=[*outcome.steps, more])
    inputs = {each.name: scan.inputs[each.name] for each in part.rule.inputs if each.name in scan.inputs}
    tests = []
    for with_names in (True, False):
        writer = Transcriber(part.rule, both, scan._replace(inputs=inputs), with_names)
        whole = writer.test(free_name(_NAME, part.rule), outcome.fired)
        answered = whole.replace(items=tuple(item for item in whole.items if not _is_not_found(item)))
        plain = answered.replace(items=tuple(i for i in answered.items if not isinstance(i, nodes.Expect)))
        tests += [plain, answered, whole] if is_short else [answered, whole]
    return iter(dict.fromkeys(tests))


def _is_not_found(item: nodes.Item) -> bool:
    """Such a reply says what a test's server does anyway."""
    status = nodes.Field(nodes.Name("status"), nodes.Integer(NOT_FOUND.status))
    return isinstance(item, nodes.Reply) and item.items == (status,)


def _verdict(side: Side, test: nodes.Test) -> Verdict:
    """Pastes the test into the rule and runs it. Where there is not just one rule, nothing is shown."""
    part = side.version.parts[0]
    if part.tree is None or len(side.version.parts) > 1:
        return "passes"
    [written] = part.tree.rules
    text = format_tree(part.tree.replace(rules=(written.replace(items=(*written.items, test)),)))
    # The text is PolicyQL even if the rule was imported, and the extension says so.
    for rule in analyse(text, f"{part.origin.name}.pql", loader=part.origin.loader).rules:
        try:
            return "passes" if play(rule, rule.tests[-1], None).passed else "fails"
        except EvaluationError:
            return "fails"
    return "does not check"
