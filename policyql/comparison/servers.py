"""The servers that a pair is tried on, built from both of its sides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from policyql import ir
from policyql.comparison.pairs import Pair, Side
from policyql.comparison.patterns import (
    patterns_in,
    with_match_preceded,
    with_match_replaced,
)
from policyql.comparison.rewording import Rewording
from policyql.comparison.variations import changed, each_page, richer_scenarios, scenarios_for_settings
from policyql.comparison.words import Vocabulary, Word, texts_matching, vocabulary_of
from policyql.diagnostics import quoted
from policyql.evaluator import EvaluationError, ReadFile, Scan, ScriptedServer, evaluate, scan_for_test
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.scan import schemes_for
from policyql.ir.walk import calls_to, constant_text, rule_expressions
from policyql.testing.solver import FIRES, NEAR_HIT, NEAR_MISS, Playbook, obstacle
from policyql.testing.solver.aims import Aim, solutions
from policyql.testing.solver.goals import RuleFormula, pivots
from policyql.testing.solver.playbook import PlaybookLine
from policyql.testing.solver.scenarios import Director, Scenario

# For building the servers of one pair: about ten seconds.
MOST_EFFORT = 400_000_000
TOO_LARGE = "it is too large to steer"
_MOST_ROWS = 8
_TELLING = "a text fits only one of the patterns"


class Trial(NamedTuple):
    """One server, as it was built for one scan."""

    scenario: Scenario
    playbook: Playbook
    scan: Scan


class _Role(NamedTuple):
    """How a test bears on the verdict."""

    fires_when: bool
    is_under_and: bool


class Steering:
    """Only if requests come `in_sequence` can two that are alike get different answers."""

    def __init__(self, pair: Pair, in_sequence: bool = True) -> None:
        self._pair, self._in_sequence = pair, in_sequence
        self.rewording = Rewording(pair)
        old, new = ({}, {}) if pair.has_same_rules else map(_tests_of, pair.sides)
        are_both_known = bool(pair.old.rules and pair.new.rules)
        # The tests that only one side has, each with that side's label.
        self._changed = {
            test: side.label
            for side, own, theirs in ((pair.old, old, new), (pair.new, new, old))
            for test in own
            if are_both_known and test not in theirs
        }
        self._focus = {*self._changed, *(test for test in old.keys() & new.keys() if old[test] != new[test])}
        self._hit: set[ir.Expression] = set()
        self._missed: set[ir.Expression] = set()
        sides = [pair.old if pair.old.version.is_yaml else pair.new] if pair.has_same_rules else pair.sides
        self._by_rule = [(side, rule, self._directed(side, rule)) for side in sides for rule in side.rules]

    @property
    def firing(self) -> list[Scenario]:
        return [scenarios[0] for _, _, scenarios in self._by_rule if scenarios]

    def scenarios(self) -> Iterator[Scenario]:
        """Each is also tried on https, if the scheme may matter to either side."""
        schemes = schemes_for(*self._pair.rules)
        for scenario in self._by_promise():
            for scheme in dict.fromkeys((scenario.scheme, *schemes)):
                yield scenario._replace(scheme=scheme)

    def _by_promise(self) -> Iterator[Scenario]:
        """Those that are likeliest to show a difference come first."""
        pair, directed = self._pair, self._by_rule
        own = [scenario for _, _, scenarios in directed for scenario in scenarios]
        yield from self.firing
        yield from (each for each in own if each.test in self._focus)
        yield from (each for side in pair.sides for each in _from_tests(side))
        yield from (each for side in pair.sides for each in self._for_changed_rows(side))
        for side, _, scenarios in directed:
            yield from self._for_patterns(side, scenarios)
        if pair.old.rules and pair.new.rules and settings_of(pair.old) != settings_of(pair.new):
            for fire in self.firing:
                yield from scenarios_for_settings(fire.build, _requests_of(pair.rules))
        yield from (each for each in own if each.kind != FIRES and each.test not in self._focus)
        for side, rule, scenarios in directed:
            for fire in scenarios[:1]:
                words, values = _vocabulary(side, rule)
                yield from richer_scenarios(fire.build, words, values)

    def trial(self, scenario: Scenario, scan: Scan) -> Trial | None:
        """None if the solver finds no such server."""
        playbook = scenario.build(scan)
        return None if playbook is None else Trial(scenario, playbook, scan)

    def tried(self, scenario: Scenario) -> None:
        if scenario.test is not None:
            (self._hit if scenario.kind == NEAR_HIT else self._missed).add(scenario.test)

    def unsteered(self) -> Iterator[tuple[ir.Expression, str]]:
        """The changed tests that have not been seen to decide both ways, each with its side's label."""
        steered = self._hit & self._missed
        return (each for each in self._changed.items() if each[0] not in steered)

    def _directed(self, side: Side, rule: ir.Rule) -> list[Scenario]:
        # A template that cannot be imported steers by its words alone.
        other = self._pair.other(side)
        texts = [part.yaml for part in (*side.version.parts, *(() if other.rules else other.version.parts))]
        words = [word for text in texts if text for word in vocabulary_of(text).words]
        director = Director(rule, words, self._in_sequence, self._pair.seed, self._focus.__contains__)
        return list(director.scenarios())

    def _for_changed_rows(self, side: Side) -> Iterator[Scenario]:
        """The other servers let only the first row of a `for` fire, or the last."""

        def firing(rule: ir.Rule, row: int, scan: Scan) -> Playbook | None:
            found = solutions(RuleFormula(rule, row), Aim(), scan, self._in_sequence)
            return next((each.playbook for each in found), None)

        others = self._pair.other(side).rules
        theirs = {row for rule in others for loop in rule.loops for row in loop.rows}
        for rule in side.rules if theirs else ():
            rows = {at for loop in rule.loops for at, row in enumerate(loop.rows) if row not in theirs}
            if rows and not obstacle(rule):
                for row in sorted(rows)[:_MOST_ROWS]:
                    yield Scenario("a changed row fires", partial(firing, rule, row))

    def _for_patterns(self, side: Side, scenarios: Sequence[Scenario]) -> Iterator[Scenario]:
        for label, reading, _, (_, text) in self.rewording.rivalries:
            if label != side.label or text is None:
                continue
            pattern = reading.pattern
            replacing = partial(each_page, partial(with_match_replaced, pattern, text))
            preceding = partial(each_page, partial(with_match_preceded, pattern, text))
            for base in scenarios:
                turns_on_it = base.test is not None and (
                    base.test in self._focus or pattern in patterns_in([base.test])
                )
                if base.kind == FIRES or (turns_on_it and base.kind in (NEAR_HIT, NEAR_MISS)):
                    yield Scenario(_TELLING, changed(base.build, replacing))
                    yield Scenario(_TELLING, changed(base.build, preceding))


def _from_tests(side: Side) -> Iterator[Scenario]:
    """A rule's own tests may reach what the solver cannot, such as a page with a given digest."""
    for part, _, rule in side.pinned:
        if rule is None:
            continue
        for test in rule.tests:
            build = partial(_played, rule, test, part.origin.read_file)
            base = parse_url(scan_for_test(test).url).path.decode()
            yield Scenario(f"as in the test {quoted(test.name)}", build, base, scheme=test.scheme)


def _played(rule: ir.Rule, test: ir.Test, read_file: ReadFile | None, scan: Scan) -> Playbook | None:
    try:
        exchanges = evaluate(rule, ScriptedServer(rule, test, scan, read_file), scan).exchanges
    except EvaluationError:
        return None
    return Playbook([PlaybookLine(request, answer) for request, answer in exchanges if answer])


def settings_of(side: Side) -> list[tuple[object, ...]]:
    """For each step, its port and how it treats redirects, cookies and time."""
    names = ("redirects", "max_redirects", "cookies", "timeout", "wait", "port")
    return [tuple(getattr(request, name, None) for name in names) for request in _requests_of(side.rules)]


def _requests_of(rules: Sequence[ir.Rule]) -> list[ir.Request]:
    return [step.request for rule in rules for step in rule.all_steps]


def _tests_of(side: Side) -> dict[ir.Expression, set[_Role]]:
    tests = defaultdict(set)
    formulas = [RuleFormula(rule) for rule in side.rules if not obstacle(rule)]
    for pivot in (pivot for formula in formulas for pivot in pivots(formula.root)):
        is_under_and = not pivot.context or pivot.context[-1][1]
        tests[pivot.test.expression].add(_Role(pivot.fires_when, is_under_and))
    return dict(tests)


def _vocabulary(side: Side, rule: ir.Rule) -> Vocabulary:
    """A template's own, or else what the rule looks for and extracts in a body."""
    if side.version.is_yaml:
        found = [vocabulary_of(part.yaml) for part in side.version.parts]
        return Vocabulary(
            [w for each in found for w in each.words], [v for each in found for v in each.values]
        )
    tests = [test for test in _tests_of(side) if isinstance(test, ir.Search) and test.operator != "matches"]
    words = [Word(text, text) for test in tests if (text := constant_text(test.needle))]
    patterns = patterns_in(calls_to(("extract", "extract_all"), *rule_expressions(rule)))
    return Vocabulary(words, [Word(each, text) for each in patterns for text in texts_matching(each, 2)])
