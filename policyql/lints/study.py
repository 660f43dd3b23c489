"""A rule as the lints see it: one formula over facts, through steps, negation, loops and captures."""

from collections.abc import Iterable

from policyql import effort, ir
from policyql.ir.walk import operands_of, rule_expressions, subexpressions
from policyql.lints.attempts import SampledAttempt, attempts_of
from policyql.lints.facts import Fact, Kind, judge
from policyql.lints.readings import NOTHING, Reading, read
from policyql.lints.routes import RouteFormula
from policyql.lints.samples import World
from policyql.lints.specificity import ENOUGH


class Study:
    def __init__(self, rule: ir.Rule) -> None:
        self.rule = rule
        self.routes: RouteFormula[Fact] = RouteFormula()
        self.attempts: dict[str, list[SampledAttempt]] = {}
        # Every expression that runs while scanning, as written.
        self.expressions = subexpressions(*rule_expressions(rule))
        self._samples = World.of(rule)
        self._when_empty = World(self._samples)
        self._readings: dict[str, Reading] = {}
        # The node for a bool capture being true, and for it being false.
        self._flags: dict[tuple[str, bool], int] = {}
        self._last_read: tuple[ir.Expression, SampledAttempt, Reading] | None = None
        self.routes.root = self._condition(rule.condition)
        # The facts that are on some route.
        self.facts = self.routes.facts_on_routes(lambda _: 0)
        self.kinds = {fact.kind for fact in self.facts}
        self.has_weak_route = bool(self.routes.facts_on_routes(lambda fact: fact.weight, ENOUGH))

    def _condition(self, condition: ir.Condition) -> int:
        if isinstance(condition, ir.Branch):
            return self.routes.join(condition.operator == "and", map(self._condition, condition.operands))
        attempts = self.attempts[condition.step.name] = list(attempts_of(condition, self._samples))
        earlier = {key: self._flags.pop(key, None) for key in _flag_keys(condition.step)}
        choices = {key: [] if node is None else [node] for key, node in earlier.items()}
        nodes = []
        for attempt in attempts:
            nodes.append(self._attempt(attempt))
            for key, found in choices.items():
                found.append(self._flags[key])
        # Later steps may see the value from any row, or from another side of an `or`.
        self._flags.update({key: self.routes.join(False, found) for key, found in choices.items()})
        return self.routes.join(condition.negated, nodes)

    def _attempt(self, attempt: SampledAttempt) -> int:
        holds, step = not attempt.run.negated, attempt.step
        nodes = []
        for clause in step.clauses:
            if isinstance(clause, ir.Match):
                nodes.append(self._test(clause.condition, holds, attempt))
                continue
            if clause.value.type is ir.Type.STRING and not clause.optional:
                empty = ir.Constant(b"", ir.Type.STRING, clause.span)
                nodes.append(self._test(ir.Compare("!=", clause.value, empty, clause.span), holds, attempt))
            self._capture(clause, attempt)
        answered = Fact(ir.Constant(True, ir.Type.BOOL, step.span), True, NOTHING, attempt)
        return self.routes.join(True, [self.routes.fact(answered), self.routes.join(holds, nodes)])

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
        effort.spend(operations=6)
        reading = self._read(test, attempt)
        origin = reading.attempts[0] if len(reading.attempts) == 1 else attempt
        return self.routes.fact(judge(Fact(test, holds, reading, origin), self.rule.info, self._when_empty))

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
    """The first fact of this kind in each step."""
    first: dict[str, Fact] = {}
    for fact in facts:
        if fact.kind is kind:
            first.setdefault(fact.attempt.step.name, fact)
    return list(first.values())


def _flag_keys(step: ir.Step) -> list[tuple[str, bool]]:
    names = [capture.name for capture in step.captures if capture.value.type is ir.Type.BOOL]
    return [(name, holds) for name in names for holds in (True, False)]
