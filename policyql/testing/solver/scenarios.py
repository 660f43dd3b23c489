"""The servers that one rule is tried on."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import islice
from random import Random
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from policyql import ir
from policyql.analysis.findings import without_findings
from policyql.evaluator import Answer, HttpMessage, Scan
from policyql.evaluator.trace import texts_of
from policyql.ir.build import TooLargeError
from policyql.ir.walk import rule_expressions, subexpressions
from policyql.testing.solver.aims import Aim, list_sources, solutions
from policyql.testing.solver.drafts import Piece, header_lines
from policyql.testing.solver.goals import Pivot, RuleFormula, demands_to_reach, pivots
from policyql.testing.solver.playbook import NOT_FOUND, Playbook, PlaybookLine
from policyql.testing.solver.scripting import requests_of, richness

T = TypeVar("T")

# Of each kind, for one rule.
_MOST_PIVOTS, _MOST_PLACES, _MOST_WORDS = 8, 3, 3
_MOST_IN_FOCUS = 40
_SEVERAL_ITEMS = 3
FIRES = "fires"
NEAR_HIT = "one test just holds"
NEAR_MISS = "one test just fails"
# Unlike a near miss, it may leave other findings.
FINDING_MISSED = "one finding just fails"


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
    # The test that decides, in a near hit or a near miss.
    test: ir.Expression | None = None
    scheme: str = "http"


def obstacle(rule: ir.Rule) -> str:
    """Why no server can be built for the rule; empty if that can be tried."""
    try:
        without_findings(rule)
    except TooLargeError:
        return "the captures of a finding are too large to write out"
    return ""


class Director:
    """Lists the scenarios for one rule. Where there are too many, `seed` picks a sample.

    Only if requests come `in_sequence` can two that are alike get different answers. The tests that pass
    `focus` are made to decide ahead of that sample.
    """

    def __init__(
        self,
        rule: ir.Rule,
        words: Sequence[Hint],
        in_sequence: bool,
        seed: int,
        focus: Callable[[ir.Expression], bool] | None = None,
    ) -> None:
        self._rule, self._words, self._in_sequence, self._focus = rule, words, in_sequence, focus
        self._random = Random(f"{seed} {rule.id}")

    @cached_property
    def _formula(self) -> RuleFormula:
        return RuleFormula(self._rule)

    def scenarios(self) -> Iterator[Scenario]:
        """None for a rule that has an `obstacle`."""
        if obstacle(self._rule):
            return
        fire = self._aiming(Aim())
        yield Scenario(FIRES, fire)
        misses = []
        for pivot in self._chosen_pivots():
            test = pivot.test.expression
            misses.append(self._aiming(Aim(False, pivot), must_be_silent=True))
            yield Scenario(NEAR_HIT, self._aiming(Aim(True, pivot)), test=test)
            yield Scenario(NEAR_MISS, misses[-1], test=test)
            if pivot.finding and len(self._formula.findings) > 1:
                yield Scenario(FINDING_MISSED, self._aiming(Aim(False, pivot)), test=test)
        yield from self._of_findings()
        if parts := self._formula.parts_of_each:
            wishes = tuple((part, True) for part in parts)
            yield Scenario("every part of `each` holds", self._aiming(Aim(wishes=wishes)))
        yield from self._of_rows_and_values()
        places = range(sum(1 for _ in requests_of(self._formula)))
        for index in self._some(places, _MOST_PLACES) if len(places) > 1 else ():
            yield Scenario("only one request is answered well", _then(fire, partial(_only_at, index)))
            yield Scenario("all requests but one are", _then(fire, partial(_all_but, index)))
        if isinstance(self._rule.steps[0].request, ir.HttpRequest):
            yield Scenario("below a base path", fire, "/base/")
            yield Scenario("behind a redirect", _then(fire, _behind_redirect))
            yield Scenario("the parts are swapped", _then(fire, partial(_each_answer, _parts_swapped)))
        yield Scenario("the letter case is swapped", _then(fire, partial(_each_answer, _case_swapped)))
        yield from self._from_words([fire, *misses])

    def _chosen_pivots(self) -> list[Pivot]:
        focus = self._focus
        in_focus = (each for each in pivots(self._formula.root) if focus and focus(each.test.expression))
        first = list(islice(in_focus, _MOST_IN_FOCUS)) if focus else []
        others = [
            each
            for each in islice(pivots(self._formula.root), 200)
            if not (focus and focus(each.test.expression))
        ]
        return first + self._some(others, _MOST_PIVOTS)

    def _of_findings(self) -> Iterator[Scenario]:
        findings = self._formula.findings
        if len(findings) < 2:
            return
        yield Scenario(
            "every finding holds", self._aiming(Aim(wishes=tuple((each, True) for each in findings)))
        )
        for finding in self._some(findings, _MOST_PIVOTS):
            demands = (*(demands_to_reach(self._formula.root, finding) or ()), (finding, True))
            yield Scenario("one finding holds", self._aiming(Aim(demands=demands)))

    def _of_rows_and_values(self) -> Iterator[Scenario]:
        if any(len(loop.rows) > 1 for loop in self._rule.loops):
            yield Scenario("the last row fires", self._aiming(Aim(), RuleFormula(self._rule, -1)))
            yield Scenario("every row fires", self._aiming(Aim(on_every_row=True)))
        names = list(dict.fromkeys(each.name for each in self._formula.optional_captures))
        for absent in self._some(names, _MOST_PLACES):
            yield Scenario("a value is absent", self._aiming(Aim(filled=set(names) - {absent})))
        if any(map(list_sources, self._formula.steps)):
            yield Scenario("each list has several items", self._aiming(Aim(items=_SEVERAL_ITEMS)))

    def _aiming(self, aim: Aim, formula: RuleFormula | None = None, must_be_silent: bool = False) -> Build:
        """Remembers its last result, since the variations on a server each ask for it."""
        last: list[tuple[Scan, Playbook | None]] = []

        def build(scan: Scan) -> Playbook | None:
            if not last or last[0][0] != scan:
                found = solutions(formula or self._formula, aim, scan, self._in_sequence)
                usable = (each.playbook for each in found if not (must_be_silent and each.outcome.fired))
                last[:] = [(scan, next(usable, None))]
            return last[0][1]

        return build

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


def _then(build: Build, change: Callable[[Playbook], Playbook]) -> Build:
    def changed(scan: Scan) -> Playbook | None:
        playbook = build(scan)
        return None if playbook is None else change(playbook)

    return changed


def _same_everywhere(page: Answer) -> Build:
    return lambda _: Playbook((), page)


def _only_at(index: int, playbook: Playbook) -> Playbook:
    """The most telling answer goes to one request, which it may not have been made for."""
    best = max(playbook.answers, key=richness)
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
