"""A rule as the lints see it: one formula over facts, through steps, negation, loops and captures.

What a test proves depends on what is claimed: a missing header is enough for a `low` finding, and not for a
`high` one. So a rule gets one `Study` for each different claim among its findings. Each holds just the routes
that give a finding with that claim. A rule without `finding` blocks has one study.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, assert_never

from policyql import effort, ir
from policyql.analysis.findings import may_give_no_name
from policyql.ir import build
from policyql.ir.rewrite import with_item
from policyql.ir.walk import operands_of, rule_expressions, subexpressions
from policyql.lints.attempts import SampledAttempt, attempts_of
from policyql.lints.facts import Claim, Fact, Kind, claim_of, judge, judge_answer
from policyql.lints.lists import FilledLists
from policyql.lints.readings import Reading, read
from policyql.lints.routes import RouteFormula
from policyql.lints.samples import World
from policyql.lints.specificity import ENOUGH
from policyql.lints.unrolling import Joined, Rows, Tried, Unrolled, Walked, attempts_in, unroll


class Survey:
    """What is known of a rule whatever it claims."""

    def __init__(self, rule: ir.Rule) -> None:
        self.rule = rule
        # Every expression that runs while scanning, as written.
        self.expressions = subexpressions(*rule_expressions(rule))
        self.samples = World.of(rule)
        self.condition = unroll(rule.condition, self.samples)
        self.attempts = list(attempts_in(self.condition))
        for step in rule.cleanups:
            self.attempts += attempts_of(ir.Run(step, False, step.span), self.samples, 1)
        self.filled_lists = FilledLists(self.attempts)
        self.claim = claim_of(rule.info)
        # By the finding's place, which stays the same in every row of a loop.
        self.finding_claims = {each.span: claim_of(each.info(rule.info)) for each in rule.findings}

    def studies(self) -> Iterator["Study"]:
        unnamed = [self.claim] if may_give_no_name(self.rule.condition) else []
        for claim in dict.fromkeys([*unnamed, *self.finding_claims.values()]):
            yield Study(self, claim)


class _Ways(NamedTuple):
    """The formula's nodes for a part of the condition. None stands for no such route."""

    every: int
    # Those that give no named finding.
    unnamed: int | None
    # Those that give a named finding with the study's claim.
    claimed: int | None


class Study:
    def __init__(self, survey: Survey, claim: Claim) -> None:
        self.survey = survey
        self.rule = survey.rule
        self.claim = claim
        self.expressions = survey.expressions
        self.routes: RouteFormula[Fact] = RouteFormula()
        self._when_empty = World(survey.samples)
        self._readings: dict[str, Reading] = {}
        # The node for a bool capture being true, and for it being false.
        self._flags: dict[tuple[str, bool], int] = {}
        self._last_read: tuple[ir.Expression, SampledAttempt, Reading] | None = None
        # The name of the finding whose clauses are being read.
        self._finding = ""
        ways = self._condition(survey.condition)
        roots = [ways.claimed, ways.unnamed if claim == survey.claim else None]
        self.routes.root = self.routes.join(False, [root for root in roots if root is not None])
        # The facts that are on some route.
        self.facts = self.routes.facts_on_routes(lambda _: 0)
        self.kinds = {fact.kind for fact in self.facts}
        self.has_weak_route = bool(self.routes.facts_on_routes(lambda fact: fact.weight, ENOUGH))

    @property
    def cve(self) -> str | None:
        """The first CVE that the rule names. Some templates name one only in their id."""
        name = next(iter(self.rule.info.cve), self.rule.id.upper())
        return name if name.startswith("CVE-") else None

    def _condition(self, part: Unrolled) -> _Ways:
        match part:
            case Tried():
                return self._step(part)
            case Joined():
                return self._join(part.operator == "and", list(map(self._condition, part.parts)))
            case Rows():
                return self._join(part.needs_all, list(map(self._condition, part.parts)))
            case Walked():
                return self._walk(part)
            case _:
                assert_never(part)

    def _join(self, needs_all: bool, parts: Sequence[_Ways]) -> _Ways:
        every = self.routes.join(needs_all, [part.every for part in parts])
        if all(part.unnamed == part.every for part in parts):
            return _Ways(every, every, None)
        unnamed = [part.unnamed for part in parts]
        if not needs_all:
            return _Ways(every, self._either(unnamed), self._either([part.claimed for part in parts]))
        # One part gives the finding, and the others hold in any way. Going left to right keeps that linear.
        before, claimed = parts[0].every, parts[0].claimed
        for part in parts[1:]:
            claimed = self._either([self._all([claimed, part.every]), self._all([before, part.claimed])])
            before = self.routes.join(True, [before, part.every])
        return _Ways(every, self._all(unnamed), claimed)

    def _either(self, nodes: Sequence[int | None]) -> int | None:
        present = [node for node in nodes if node is not None]
        return self.routes.join(False, present) if present else None

    def _all(self, nodes: Sequence[int | None]) -> int | None:
        present = [node for node in nodes if node is not None]
        return self.routes.join(True, present) if len(present) == len(nodes) else None

    def _walk(self, walk: Walked) -> _Ways:
        first = next(attempts_in(walk.body), None)
        if first is None:
            return self._condition(walk.body)
        self._readings[walk.item.name] = read(walk.items, first, self._readings)
        # A walk needs an item. A required capture has counted that already.
        is_counted = self.survey.filled_lists.is_required(walk.items)
        tests = [] if is_counted else [self._test(build.is_filled(walk.items, walk.items.span), True, first)]
        filled = self.routes.join(True, tests)
        return self._join(True, [_Ways(filled, filled, None), self._condition(walk.body)])

    def _step(self, tried: Tried) -> _Ways:
        earlier = {key: self._flags.pop(key, None) for key in _flag_keys(tried.run.step)}
        choices = {key: [] if node is None else [node] for key, node in earlier.items()}
        rows = []
        for attempt in tried.attempts:
            rows.append(self._attempt(attempt))
            for key, found in choices.items():
                found.append(self._flags[key])
        # Later steps may see the value from any row, or from another side of an `or`.
        self._flags.update({key: self.routes.join(False, found) for key, found in choices.items()})
        return self._join(tried.run.negated, rows)

    def _attempt(self, attempt: SampledAttempt) -> _Ways:
        join = self.routes.join
        clauses = self._clauses(attempt.step.clauses, not attempt.run.negated, attempt)
        own = join(True, [self.routes.fact(judge_answer(attempt)), clauses])
        if not attempt.step.findings:
            return _Ways(own, own, None)
        findings = []
        for finding in attempt.step.findings:
            self._finding = finding.name
            holds = self._clauses(finding.clauses, True, attempt)
            is_claimed = self.survey.finding_claims[finding.span] == self.claim
            findings.append(_Ways(holds, None, holds if is_claimed else None))
        self._finding = ""
        return self._join(True, [_Ways(own, own, None), self._join(False, findings)])

    def _clauses(self, clauses: Sequence[ir.Clause], holds: bool, attempt: SampledAttempt) -> int:
        nodes = []
        for clause in clauses:
            if isinstance(clause, ir.Match):
                nodes.append(self._test(clause.condition, holds, attempt))
                continue
            if clause.must_be_filled:
                nodes.append(self._test(_is_filled(clause), holds, attempt))
            self._capture(clause, attempt)
        return self.routes.join(holds, nodes)

    def _capture(self, capture: ir.Capture, attempt: SampledAttempt) -> None:
        if capture.value.type is ir.Type.BOOL:
            for holds in (True, False):
                self._flags[capture.name, holds] = self._test(capture.value, holds, attempt)
        self._readings[capture.name] = read(capture.value, attempt, self._readings)
        self._last_read = None
        self._when_empty.define(capture.name, capture.value)

    def _test(self, test: ir.Expression, holds: bool, attempt: SampledAttempt) -> int:
        join = self.routes.join
        match test:
            case ir.Constant():
                return join(test.value == holds, ())
            case ir.Not():
                return self._test(test.operand, not holds, attempt)
            case ir.Logic():
                operands = [self._test(operand, holds, attempt) for operand in test.operands]
                return join((test.operator == "and") == holds, operands)
            case ir.Variable() if (test.name, holds) in self._flags:
                return self._flags[test.name, holds]
            case ir.Member():
                options = (ir.Compare("==", test.subject, option, test.span) for option in test.options)
                return join(not holds, [self._test(option, holds, attempt) for option in options])
            case ir.Compare(operator, ir.Constant(bool(value)), other) | ir.Compare(
                operator, other, ir.Constant(bool(value))
            ):
                return self._test(other, holds == (value == (operator == "==")), attempt)
            case ir.Quantified():
                return self._quantified(test, holds, attempt)
        return self._fact(test, holds, attempt)

    def _quantified(self, test: ir.Quantified, holds: bool, attempt: SampledAttempt) -> int:
        """An item is judged as the single value would be: one of `header_all("X")` as `header("X")`."""
        needs_an_item = (test.quantifier == "any") == holds
        is_absence = self._when_empty.value(with_item(test.test, build.text(b"", test.span))) == holds
        if needs_an_item and is_absence and not self.survey.filled_lists.is_required(test.items):
            filled = self._test(build.is_filled(test.items, test.span), True, attempt)
            return self.routes.join(True, [filled, self._test(test.test, holds, attempt)])
        if needs_an_item or is_absence or self.survey.filled_lists.is_guarded(test):
            return self._test(test.test, holds, attempt)
        # It asks something of each item, but an empty list passes.
        return self._fact(test, holds, attempt)

    def _fact(self, test: ir.Expression, holds: bool, attempt: SampledAttempt) -> int:
        effort.spend(operations=6)
        reading = self._read(test, attempt)
        origin = reading.attempts[0] if len(reading.attempts) == 1 else attempt
        fact = Fact(test, holds, reading, origin, finding=self._finding)
        return self.routes.fact(judge(fact, self.claim, self._when_empty))

    def _read(self, test: ir.Expression, attempt: SampledAttempt) -> Reading:
        """The tests of a list of constants share their subject, and so its reading."""
        operands = operands_of(test)
        if not isinstance(test, ir.Search | ir.Compare) or not isinstance(operands[1], ir.Constant):
            return read(test, attempt, self._readings)
        last = self._last_read
        if last is None or last[0] is not operands[0] or last[1] is not attempt:
            last = self._last_read = operands[0], attempt, read(operands[0], attempt, self._readings)
        return last[2]


def one_per_step(facts: Iterable[Fact], kind: Kind) -> list[Fact]:
    """The first fact of this kind in each step, each of its findings and each use of a definition."""
    first: dict[tuple[str, str, int], Fact] = {}
    for fact in facts:
        if fact.kind is kind:
            first.setdefault((fact.attempt.step.name, fact.finding, fact.test.span.file), fact)
    return list(first.values())


def one_per_finding(facts: Iterable[Fact]) -> list[Fact]:
    """The first fact in each finding, and the first outside any."""
    first: dict[str, Fact] = {}
    for fact in facts:
        first.setdefault(fact.finding, fact)
    return list(first.values())


def _is_filled(capture: ir.Capture) -> ir.Expression:
    if capture.value.type is ir.Type.LIST:
        return build.is_filled(capture.value, capture.span)
    # Not folded, so that a constant stays a fact on its route.
    return ir.Compare("!=", capture.value, build.text(b"", capture.span), capture.span)


def _flag_keys(step: ir.Step) -> list[tuple[str, bool]]:
    names = [capture.name for capture in step.captures if capture.value.type is ir.Type.BOOL]
    return [(name, holds) for name in names for holds in (True, False)]
