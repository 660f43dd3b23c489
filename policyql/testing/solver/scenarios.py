"""The servers that one rule is tried on."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import islice
from random import Random
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from policyql import ir
from policyql.evaluator import Answer, HttpMessage, Message, Scan, evaluate
from policyql.evaluator.client import Client
from policyql.evaluator.scan import opening_scope
from policyql.evaluator.trace import texts_of
from policyql.ir.walk import rule_expressions, subexpressions
from policyql.testing.solver.drafts import Piece, header_lines
from policyql.testing.solver.goals import Pivot, RuleFormula, StepTerm, pivots
from policyql.testing.solver.playbook import NOT_FOUND, Playbook, PlaybookLine
from policyql.testing.solver.search import Solver
from policyql.testing.solver.simplifying import obstacle, simplified
from policyql.testing.solver.stage import Staging

T = TypeVar("T")

# Of each kind, for one rule.
_MOST_PIVOTS, _MOST_PLACES, _MOST_WORDS = 8, 3, 3
_VARIANTS = 4
FIRES = "fires"
NEAR_HIT = "one test just holds"
NEAR_MISS = "one test just fails"


# Builds a server for one scan, since answers depend on its port and random values. None if none was found.
Build: TypeAlias = Callable[[Scan], Playbook | None]


class Hint(Protocol):
    """A word that the caller wants tried besides the rule's own, such as one from an imported template."""

    @property
    def written(self) -> bytes:
        """As a rule would spell it."""

    def added_to(self, answer: Answer) -> Answer: ...


class Scenario(NamedTuple):
    kind: str
    build: Build
    # The path that the target's URL should end in.
    base: str = ""


class Director:
    """Lists the scenarios for one rule. Where there are too many, `seed` picks a sample.

    Only if requests come `in_sequence` can two that are alike get different answers.
    """

    def __init__(self, rule: ir.Rule, words: Sequence[Hint], in_sequence: bool, seed: int) -> None:
        self._written, self._words, self._in_sequence = rule, words, in_sequence
        self._is_solvable = not obstacle(rule)
        self._rule = simplified(rule) if self._is_solvable else rule
        self._random = Random(f"{seed} {rule.id}")

    @cached_property
    def _formula(self) -> RuleFormula:
        return RuleFormula(self._rule)

    def scenarios(self) -> Iterator[Scenario]:
        """None for a rule that has an `obstacle`."""
        if not self._is_solvable:
            return
        fire = partial(self._solve, self._formula, None, True)
        yield Scenario(FIRES, fire)
        chosen = self._some(list(islice(pivots(self._formula.root), 200)), _MOST_PIVOTS)
        misses = [partial(self._solve, self._formula, pivot, False) for pivot in chosen]
        for pivot, miss in zip(chosen, misses, strict=True):
            yield Scenario(NEAR_HIT, partial(self._solve, self._formula, pivot, True))
            yield Scenario(NEAR_MISS, miss)
        if any(step.loop for step in self._rule.steps):
            yield Scenario(
                "the last row fires", partial(self._solve, RuleFormula(self._rule, -1), None, True)
            )
        for capture in self._some(self._formula.optional_captures(), _MOST_PLACES):
            yield Scenario("a value is absent", partial(fire, absent=capture))
        places = range(sum(map(len, self._formula.rows)))
        for index in self._some(places, _MOST_PLACES) if len(places) > 1 else ():
            yield Scenario("only one request is answered well", _then(fire, partial(_only_at, index)))
            yield Scenario("all requests but one are", _then(fire, partial(_all_but, index)))
        if isinstance(self._rule.steps[0].request, ir.HttpRequest):
            yield Scenario("below a base path", fire, "/base/")
            yield Scenario("behind a redirect", _then(fire, _behind_redirect))
            yield Scenario("the parts are swapped", _then(fire, partial(_each_answer, _parts_swapped)))
        yield Scenario("the letter case is swapped", _then(fire, partial(_each_answer, _case_swapped)))
        yield from self._from_words([fire, *misses])

    def _from_words(self, bases: Sequence[Build]) -> Iterator[Scenario]:
        """Words that the rule does not mention come first: the import may have lost them."""
        constants = [
            e.value for e in subexpressions(*rule_expressions(self._rule)) if isinstance(e, ir.Constant)
        ]
        known = {text for value in constants for text in texts_of(value)}
        lost = [word for word in self._words if word.written not in known and b"{{" not in word.written]
        for word in self._some(lost, _MOST_WORDS):
            for base in bases[:4]:
                yield Scenario(
                    "a word of the YAML is added", _then(base, partial(_each_answer, word.added_to))
                )
        for left_out in [None, *self._some(self._words, 1)]:
            words = [word for word in reversed(self._words) if word != left_out]
            page = reduce(lambda answer, word: word.added_to(answer), words, Answer())
            yield Scenario("every page holds the YAML's words", _same_everywhere(page))

    def _some(self, items: Sequence[T], most: int) -> list[T]:
        return [
            items[index] for index in sorted(self._random.sample(range(len(items)), min(most, len(items))))
        ]

    def _solve(
        self,
        formula: RuleFormula,
        pivot: Pivot | None,
        fires: bool,
        scan: Scan,
        absent: StepTerm | None = None,
    ) -> Playbook | None:
        """A server on which the rule `fires` or not, because of the `pivot` if there is one.

        Optional captures are filled where that is possible, apart from the one that is to be `absent`.
        """
        opening = opening_scope(self._rule, scan)
        demands = (
            [*pivot.context, (pivot.test, pivot.fires_when == fires)] if pivot else [(formula.root, True)]
        )
        for variant in range(_VARIANTS):
            stage = Staging(formula, opening)
            solver = Solver(stage, variant)
            wishes = formula.optional_captures() if variant < _VARIANTS - 1 else []
            solver.meet([(test, True) for test in wishes if test != absent])
            solver.meet(demands)
            if pivot:
                solver.force(pivot.test, pivot.fires_when == fires)
            if solver.meet(demands):
                playbook = self._playbook(stage, scan)
                if (
                    self._rule is self._written
                    or evaluate(self._written, playbook.server(), scan).fired == fires
                ):
                    return playbook
        return None

    def _playbook(self, stage: Staging, scan: Scan) -> Playbook:
        """Pairs each request with its answer. Has a line even for a step that the rule would skip."""
        lines: list[PlaybookLine] = []

        def record(answer: Answer, message: Message) -> None:
            lines.append(PlaybookLine(message, answer))

        for index, rows in enumerate(stage.formula.rows):
            for row in rows:
                answer = stage.drafts[index].answer() if row is stage.formula.steps[index] else NOT_FOUND
                Client(partial(record, answer), scan).fetch(row.request, stage.scope(index))
        if not self._in_sequence:
            richest = sorted(lines, key=lambda line: _richness(line.answer))
            lines = list({line.request._replace(timeout=None): line for line in richest}.values())
        return Playbook(lines)


def _then(build: Build, change: Callable[[Playbook], Playbook]) -> Build:
    def changed(scan: Scan) -> Playbook | None:
        playbook = build(scan)
        return None if playbook is None else change(playbook)

    return changed


def _same_everywhere(page: Answer) -> Build:
    return lambda _: Playbook((), page)


def _richness(answer: Answer) -> tuple[int, bool]:
    return len(answer.body) + len(answer.headers) + answer.delay, answer.status not in (200, 404)


def _only_at(index: int, playbook: Playbook) -> Playbook:
    """The most telling answer goes to one request, which it may not have been made for."""
    best = max(playbook.answers, key=_richness)
    return Playbook(
        [
            PlaybookLine(line.request, best if at == index else NOT_FOUND)
            for at, line in enumerate(playbook.lines)
        ]
    )


def _all_but(index: int, playbook: Playbook) -> Playbook:
    return Playbook(
        [
            PlaybookLine(line.request, NOT_FOUND) if at == index else line
            for at, line in enumerate(playbook.lines)
        ]
    )


def _each_answer(change: Callable[[Answer], Answer], playbook: Playbook) -> Playbook:
    return Playbook([PlaybookLine(request, change(answer)) for request, answer in playbook.lines])


def _case_swapped(answer: Answer) -> Answer:
    return answer._replace(body=answer.body.swapcase())


def _parts_swapped(answer: Answer) -> Answer:
    body = b"\n".join(b"%b: %b" % (name.encode(), value) for name, value in answer.headers)
    headers = [("Via", value) for _, value in header_lines(Piece(answer.body.replace(b": ", b":")))]
    return answer._replace(headers=tuple(headers), body=body)


def _behind_redirect(playbook: Playbook) -> Playbook:
    lines = []
    for index, (request, answer) in enumerate(playbook.lines):
        location = b"/moved-%d" % index
        lines += [
            PlaybookLine(request, Answer(302, (("Location", location),))),
            PlaybookLine(HttpMessage("GET", location), answer),
        ]
    return Playbook(lines)
