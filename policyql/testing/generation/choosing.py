"""Chooses a few tests that between them notice a change to any part of a rule.

The first test fires. Then each test in the rule gets a server on which it decides by holding, and one on
which it decides by failing, unless an earlier server already shows that. So `a and b` takes three tests, and
so does `a or b`. A redirect and the other rows of a `for` follow.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from policyql import effort, ir
from policyql.evaluator import Answer, Exchange, HttpMessage, Message, Outcome, Scan, Server, evaluate
from policyql.evaluator.messages import first_header
from policyql.evaluator.scan import schemes_for
from policyql.ir.rule import runs_of
from policyql.ir.walk import definitions, variables_in
from policyql.testing.coverage import needless_replies
from policyql.testing.generation.naming import deciding, unused_name
from policyql.testing.generation.routes import MARK
from policyql.testing.generation.transcribing import Scribe, in_order
from policyql.testing.playing import play
from policyql.testing.records.rehearsal import as_a_test_sees, course, fits_a_reply, rehearse
from policyql.testing.solver import inputs_for
from policyql.testing.solver.aims import Aim, Solved, is_met, solutions
from policyql.testing.solver.goals import Pivot, RuleFormula, StepTerm, demands_to_reach, pivots
from policyql.testing.solver.playbook import NOT_FOUND

# An address that no rule holds by chance, so that it is recognised wherever it turns up.
_ADDRESS = "127.0.0.93:48213"
MOST_TESTS = 16
# About a second, for the first test and again for the rest. It is counted, so every machine writes the same.
EFFORT = 40_000_000
_MOST_PIVOTS = 120
# Searches that may fail before the rest is given up.
_MOST_FAILURES = 12
_MOST_ROWS = 6
# Once a rule's tests send so many requests, as with a long word list, it gets no more.
_MOST_REQUESTS = 1500
# Tests of a rule that one silent server misses at once, and findings that the first test gives at once.
_MOST_AT_ONCE = 20
# Milliseconds that the answers of one test may take on a real scanner.
_LONGEST_TO_FIRE, _LONGEST_OTHERWISE = 60_000, 12_000


class Chooser:
    """Raises `TooLargeError` as `RuleFormula` does."""

    def __init__(self, rule: ir.Rule, scheme: str) -> None:
        self.formula = RuleFormula(rule)
        self.scan = Scan(f"{scheme}://{_ADDRESS}", inputs_for(rule))
        self.tests: list[ir.Test] = []
        self._rule, self._scheme = rule, scheme
        self._scribe = Scribe(rule, self.scan)
        self._pivots = [
            each._replace(alone=())
            for each in islice(pivots(self.formula.root), _MOST_PIVOTS)
            if _is_written(each)
        ]
        # The servers so far, on the first row of each loop.
        self._shown: list[Solved] = []
        # The requests that a firing test has an exact route for, and the values that one has reported.
        self._pinned: set[Hashable] = set()
        self._reported: set[str] = set()
        self._sent = _captures_behind(
            rule, [e for step in rule.all_steps for e in step.request.expressions()]
        )
        # The tests that could not be made to decide with that value.
        self._failed: set[tuple[StepTerm, bool]] = set()
        self._requests = 0
        # By the name of a test, the position of the part of the rule that it is about.
        self._places: dict[str, int] = {}

    def choose(self) -> list[ir.Test]:
        """Empty if the rule could not be made to fire. Raises `EffortError` if trying that took too long."""
        with effort.ceiling(EFFORT):
            first = self._add_first()
        if first is None:
            return []
        with suppress(effort.EffortError), effort.ceiling(EFFORT):
            self._add_others(first)
        if len(self.tests) < MOST_TESTS:
            self.tests += self._silent_on_other_schemes(self.tests[0])
        if all(test.fires for test in self.tests):
            self._add_silence()
        return sorted(
            self.tests, key=lambda test: (not test.fires, self._places.get(test.name, _MOST_PIVOTS))
        )

    def _silent_on_other_schemes(self, test: ir.Test) -> list[ir.Test]:
        """The firing test's server again, where the target's scheme alone makes the rule silent."""
        copies = (
            ir.Test(
                self._unused(f"on {scheme}"), False, test.replies, (), test.base, test.inputs, scheme=scheme
            )
            for scheme in schemes_for(self._rule)
            if scheme != test.scheme
        )
        return [each for each in copies if play(self._rule, each, None).passed]

    def _add_first(self) -> Solved | None:
        findings = self.formula.findings[:_MOST_AT_ONCE]
        wishes = tuple(
            (each, True) for each in findings if isinstance(each.origin, ir.Finding) and each.origin.name
        )
        parts = tuple((part, True) for part in self.formula.parts_of_each[:_MOST_AT_ONCE])
        return self._add("all holds", Aim(wishes=parts + wishes))

    def _add_others(self, first: Solved) -> None:
        self._places[self.tests[0].name] = -1
        # The first test of each clause comes first, so that a large rule still has every clause tested.
        leading = list({id(each.clause): each for each in reversed(self._pivots)}.values())[::-1]
        self._decide(leading, MOST_TESTS - 2)
        if not self._is_spent():
            self._add_redirect(first)
        self._add_rows()
        self._decide(self._pivots, MOST_TESTS)

    def _is_spent(self, most_tests: int = MOST_TESTS) -> bool:
        is_slow = self._requests > _MOST_REQUESTS and not all(test.fires for test in self.tests)
        return is_slow or len(self.tests) >= most_tests or len(self._failed) >= _MOST_FAILURES

    def tests_for(self, part: ir.Match | ir.Finding) -> Iterator[ir.Test]:
        """Some in which this clause or finding decides."""
        own = (each for each in pivots(self.formula.root) if _is_within(each, part))
        for pivot in islice(own, _MOST_FAILURES):
            fires = isinstance(part, ir.Finding) or self._rule.runs[pivot.test.step].negated
            before = len(self.tests)
            self._add(self._named(pivot, fires), Aim(fires, pivot))
            yield from self.tests[before:]

    def _decide(self, chosen: Sequence[Pivot], most_tests: int) -> None:
        for pivot in chosen:
            for fires in (True, False):
                if self._is_spent(most_tests):
                    return
                # Several findings may read one test, through a capture.
                attempt = pivot.test, pivot.fires_when == fires
                if attempt in self._failed or any(_decides(each, pivot, fires) for each in self._shown):
                    continue
                if not self._add_deciding(pivot, fires):
                    self._failed.add(attempt)

    def _add_deciding(self, pivot: Pivot, fires: bool) -> Solved | None:
        if fires:
            return self._add(self._named(pivot, fires), Aim(fires, pivot))
        aim = Aim(fires, pivot, also_missed=self._pivots)
        # Steps on different sides of an `or` often have the same test, which one server can miss in all.
        twins = [each for each in self._pivots if _are_twins(each, pivot)][:_MOST_AT_ONCE]
        demands = tuple(d for each in twins for d in (*each.context, (each.test, not each.fires_when)))
        in_all = self._add(self._named(pivot, fires, False), aim._replace(demands=demands)) if twins else None
        return in_all or self._add(self._named(pivot, fires), aim)

    def _add_rows(self) -> None:
        loops = [loop for loop in self._rule.loops if len(loop.rows) > 1]
        rows = max((len(loop.rows) for loop in loops), default=1)
        if _repeats_dialogue(self._rule):
            return
        fits_one_test = rows <= _MOST_AT_ONCE and any(loop.each for loop in loops)
        if fits_one_test and self._add("every row", Aim(on_every_row=True)) and len(loops) == 1:
            return
        for row in dict.fromkeys([*range(1, min(rows, _MOST_ROWS - 1)), rows - 1]) if loops else ():
            formula = RuleFormula(self._rule, row)
            for position in _steps_with_row(self._rule, row):
                if self._is_spent():
                    return
                demands = (*(demands_to_reach(formula.root, formula.matches[position]) or ()),)
                step = f"{formula.steps[position].name} " if len(loops) > 1 else ""
                self._add(f"{step}row {row + 1}", Aim(demands=demands), formula, only_if_new=True)

    def _add_redirect(self, first: Solved) -> None:
        """The last answer moves behind a redirect, which shows whether the rule follows one."""
        exchanges = first.outcome.exchanges
        answered = [at for at, each in enumerate(exchanges) if each.answer != NOT_FOUND]
        request, answer = exchanges[answered[-1]] if answered else (None, None)
        if not isinstance(request, HttpMessage) or answer is None or first_header(answer.headers, "Location"):
            return
        behind = answer._replace(callbacks=(), callback_body=b"")
        moved = HttpMessage("HEAD" if request.method == "HEAD" else "GET", b"/moved")
        table = {as_a_test_sees(each.request): each.answer for each in exchanges}
        table[as_a_test_sees(request)] = Answer(
            302, (("Location", moved.target),), callbacks=answer.callbacks
        )

        def serve(message: Message) -> Answer | None:
            is_moved = isinstance(message, HttpMessage) and message.target == moved.target
            return behind if is_moved else table.get(as_a_test_sees(message), NOT_FOUND)

        outcome = evaluate(self._rule, serve, self.scan)
        follows = any(
            isinstance(each, HttpMessage) and each.target == moved.target for each in outcome.requests
        )
        if outcome.fired != follows:
            return
        words = "follows a redirect" if follows else "does not follow a redirect"
        if test := self._written(words, outcome, _exchanges_of(first)):
            offered = () if follows else (self._scribe.reply(moved, behind),)
            self.tests.append(test.replace(replies=(*test.replies, *offered)))

    def _add_silence(self) -> None:
        """For a rule with no near miss: a server that has nothing, or else one that does not answer."""
        for words, answer in (("nothing is there", NOT_FOUND), ("no answer", None)):
            if not evaluate(self._rule, _answering(answer), self.scan).fired:
                replies = () if answer else (ir.Reply("otherwise", drop=True),)
                inputs = tuple(self.scan.inputs.items())
                self.tests.append(
                    ir.Test(self._unused(words), False, replies, inputs=inputs, scheme=self._scheme)
                )
                return

    def _add(
        self, words: str, aim: Aim, formula: RuleFormula | None = None, only_if_new: bool = False
    ) -> Solved | None:
        """Servers that keep no state come first. One that tells two equal requests apart sets a cookie."""
        unreported = [each for each in self._rule.all_reported if each.name not in self._reported]
        aim = aim._replace(filled=self._sent | _captures_behind(self._rule, unreported if aim.fires else []))
        formula = formula or self.formula
        # A scanner gives up the other rows once the peer hangs up in one.
        aim = aim._replace(on_every_row=aim.on_every_row or _repeats_dialogue(self._rule))
        found = solutions(formula, aim, self.scan, in_sequence=False)
        if len(formula.steps) > 1 and not aim.demands:
            found = chain(found, solutions(formula, aim, self.scan, in_sequence=True))
        for solved in found:
            longest = _LONGEST_OTHERWISE if self.tests else _LONGEST_TO_FIRE
            if not _can_be_served(solved.outcome, self.scan.url, longest):
                continue
            if only_if_new and self._pinned.issuperset(_answered(solved.outcome)):
                return None
            for outcome in self._with_marks(solved.outcome):
                if test := self._written(words, outcome, _exchanges_of(solved)):
                    self._keep(self._with_later_steps(test, solved), aim.pivot, len(outcome.exchanges))
                    self._shown += [solved] if formula is self.formula else []
                    if outcome.fired:
                        self._pinned.update(_answered(outcome), _answered(solved.outcome))
                        self._reported.update(name for each in outcome.findings for name in each.reported)
                    return solved
        return None

    def _with_later_steps(self, test: ir.Test, solved: Solved) -> ir.Test:
        """A near miss that stops the rule early still needs the answers that would have made it fire."""
        if test.fires or len(solved.outcome.steps) >= len(self.formula.steps):
            return test
        planned = _exchanges_of(solved)
        later = (self._scribe.reply(*each, planned) for each in planned if each.answer != NOT_FOUND)
        longer = test.replace(replies=in_order(dict.fromkeys((*test.replies, *later))))
        played = play(self._rule, longer, None)
        if course(played.outcome) != course(solved.outcome):
            return test
        needless = needless_replies(self._rule, played)
        return longer.replace(replies=tuple(each for each in longer.replies if each not in needless))

    def _keep(self, test: ir.Test, pivot: Pivot | None, requests: int) -> None:
        """Two tests of a rule may turn out to need the same server."""
        if any(test.replies == other.replies for other in self.tests):
            return
        self.tests.append(test)
        self._requests += requests
        self._places[test.name] = next(
            (at for at, each in enumerate(self._pivots) if each is pivot), _MOST_PIVOTS
        )

    def _written(self, words: str, outcome: Outcome, others: Sequence[Exchange]) -> ir.Test | None:
        return self._scribe.test(self._unused(words), outcome, others, loose=self._pinned)

    def _with_marks(self, outcome: Outcome) -> Iterator[Outcome]:
        """The run with a cookie set by each request that only prepares, as it is, and with one set by all.

        Nothing else would notice a change to a request whose answer the rule does not look at.
        """
        exchanges = outcome.exchanges
        steps = [trace.run.step for trace in outcome.steps for each in trace.attempts for _ in each.exchanges]
        earlier = range(0 if self._rule.loops else len(exchanges) - 1)
        preparing = [
            at
            for at in earlier
            if outcome.fired and not steps[at].matches and exchanges[at].answer == NOT_FOUND
            if as_a_test_sees(exchanges[at].request) not in self._pinned
        ]
        if preparing and (marked := self._marked(outcome, preparing, as_found=True)):
            yield marked
        yield outcome
        sent = [as_a_test_sees(each.request) for each in exchanges]
        # Only something that came between gives a server reason to answer in another way.
        repeated = [at for at in earlier if sent[at] in sent[at + 2 :] and sent[at] != sent[at + 1]]
        if repeated and (marked := self._marked(outcome, repeated, as_found=False)):
            yield marked

    def _marked(self, outcome: Outcome, positions: Sequence[int], as_found: bool) -> Outcome | None:
        answers = [each.answer for each in outcome.exchanges]
        for at in positions:
            answer = Answer() if as_found else answers[at] or Answer()
            cookie = ("Set-Cookie", b"%b%d=yes; Path=/" % (MARK, at + 1))
            answers[at] = answer._replace(headers=(*answer.headers, cookie))
        marked = rehearse(self._rule, answers, self.scan)
        is_sent_back = any(
            MARK in first_header(getattr(each, "headers", ()), "Cookie") for each in marked.requests
        )
        return marked if is_sent_back and course(marked) == course(outcome) else None

    def _named(self, pivot: Pivot, fires: bool, names_step: bool = True) -> str:
        return deciding(self.formula, pivot, fires, names_step and len(self.formula.steps) > 1)

    def _unused(self, words: str) -> str:
        return unused_name(words, [test.name for test in (*self._rule.tests, *self.tests)])


def _answering(answer: Answer | None) -> Server:
    return lambda _: answer


def _repeats_dialogue(rule: ir.Rule) -> bool:
    requests = (
        step.request
        for step in rule.steps
        if step.loop and step.loop.each and len(step.loop.rows) <= _MOST_AT_ONCE
    )
    return any(isinstance(each, ir.TcpRequest) and each.reads for each in requests)


def _is_written(pivot: Pivot) -> bool:
    """A finding with no name has a last clause that nobody wrote: that no other holds."""
    finding = pivot.finding
    return not (finding and not finding.name and pivot.clause is finding.clauses[-1])


def _is_within(pivot: Pivot, part: ir.Match | ir.Finding) -> bool:
    origin = pivot.finding if isinstance(part, ir.Finding) else pivot.clause
    return origin is not None and origin.span == part.span


def _decides(solved: Solved, pivot: Pivot, fires: bool) -> bool:
    if not is_met(Aim(fires, pivot), solved.outcome):
        return False
    demands = ((pivot.test, pivot.fires_when == fires), *pivot.context)
    return (fires or pivot.test in solved.stage.forced) and all(
        solved.stage.holds(goal) == truth for goal, truth in demands
    )


def _are_twins(one: Pivot, other: Pivot) -> bool:
    return one.test.step != other.test.step and one.test.expression == other.test.expression


def _steps_with_row(rule: ir.Rule, row: int) -> list[int]:
    """For each loop that has this row, the position of its last step."""
    names = [step.name for step in rule.steps if step.loop and row < len(step.loop.rows)]
    names += [runs_of(each.body)[-1].step.name for each in rule.repeats if row < len(each.loop.rows)]
    return [position for position, step in enumerate(rule.steps) if step.name in names]


def _captures_behind(rule: ir.Rule, expressions: Sequence[ir.Expression]) -> set[str]:
    """The names that these expressions read, directly or through others."""
    names = {each.name for each in variables_in(*expressions)}
    for name, value in reversed(list(definitions(rule))) if names else ():
        if name in names:
            names.update(each.name for each in variables_in(value))
    return names


def _exchanges_of(solved: Solved) -> list[Exchange]:
    return [Exchange(*line) for line in solved.playbook.lines]


def _answered(outcome: Outcome) -> list[Hashable]:
    return [as_a_test_sees(request) for request, answer in outcome.exchanges if answer != NOT_FOUND]


def _can_be_served(outcome: Outcome, origin: str, longest: int) -> bool:
    """By a real server on loopback, to a scanner that stays there."""
    answers = [each.answer for each in outcome.exchanges if each.answer]
    headers = [header for answer in answers for header in answer.headers]
    stays = all(each.origin == origin for each in outcome.requests if isinstance(each, HttpMessage))
    return (
        stays
        and sum(each.delay for each in answers) <= longest
        and all(fits_a_reply(*each) for each in headers)
    )
