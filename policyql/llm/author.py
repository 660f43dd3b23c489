"""The repair loop: a model writes a rule, and is told what is wrong until it is accepted or out of turns."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from policyql.diagnostics.render import count
from policyql.llm import protocols
from policyql.llm.endpoint import EndpointError, GrammarError, Json, ModelEndpoint, RequestError
from policyql.llm.examiner import Examiner
from policyql.llm.extraction import find_rule
from policyql.llm.grants import Grants
from policyql.llm.hidden import review_for_saving
from policyql.llm.protocols import OUTPUT_LIMIT, Model, Submission, Turn
from policyql.llm.review import Review, Stage
from policyql.llm.selection import choose_fragments
from policyql.llm.servers import ServerError

TURNS = 5
_CUT_OFF = "Your reply reached the output limit and was discarded. Send a shorter, complete one."
_UNFINISHED = "Your reply ended before it was complete and was discarded. Send a complete one."
_NOTHING = "Your reply held nothing to check. Send the whole answer in the form asked for."


@dataclass
class TaskState:
    """Where one task stands."""

    # "stopped" is a failure that every other task would meet too.
    status: Literal["accepted", "gave_up", "refused", "failed", "stopped"] = "gave_up"
    # Why it was not accepted.
    reason: str = ""
    # The accepted text or the best draft, and the verdict on it.
    text: str | None = None
    verdict: Review | None = None
    turns: int = 0
    cached_turns: int = 0
    probes: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def consider(self, text: str, verdict: Review) -> None:
        """Keeps the draft that got furthest, then the one with the fewest problems, then the latest."""
        if self.verdict is None or _merit(verdict) >= _merit(self.verdict):
            self.text, self.verdict = text, verdict


def _merit(verdict: Review) -> tuple[Stage, int]:
    return verdict.stage, -len(verdict.problems)


@dataclass
class Author:
    """One model at one endpoint. Several threads may `write` at once."""

    endpoint: ModelEndpoint
    model: Model
    targets: Sequence[str] = ()
    allow: Collection[str] = ()
    turns: int = TURNS
    # Whether to go on in free text when the server rejects the grammar. Every reply is parsed anyway.
    fall_back: bool = True

    def with_grants(self, grants: Grants) -> "Author":
        """The author for a task that has terms of its own."""
        return (
            self if grants == self.model.grants else replace(self, model=self.model._replace(grants=grants))
        )

    def instructions(self, model: Model) -> str:
        return protocols.instructions(model, self.targets)

    def find(self, content: str) -> str | None:
        return find_rule(content)

    def judge(self, text: str) -> Review:
        return review_for_saving(text, self.targets, self.allow, self.model.grants)

    def write(self, task: str, progress: Callable[[str], None] = lambda line: None) -> TaskState:
        work = TaskState()
        try:
            self._converse(task, work, progress)
        except RequestError as error:
            work.status = "stopped" if isinstance(error, EndpointError) else "failed"
            work.reason = str(error)
        except ServerError as error:
            work.status, work.reason = "failed", str(error)
        return work

    def _converse(self, task: str, work: TaskState, progress: Callable[[str], None]) -> None:
        history: list[Turn] = []
        examiner = Examiner(self.targets, self.allow, self.model.grants)
        while work.turns < self.turns:
            reply, cached = self._ask(task, history, progress)
            read, written = protocols.tokens_used(reply)
            work.input_tokens += read
            work.output_tokens += written
            submission = protocols.read(self.model, reply, self.find)
            cost = "from the cache" if cached else f"{read:,} tokens in, {written:,} out"
            # Once the probes are used up, asking for more costs a turn, so that the task ends.
            only_looks = submission.probes and submission.text is None and examiner.probes_left > 0
            answers = self._send_probes(submission, examiner, work, cost, progress)
            if only_looks:
                history.append(Turn(submission, "", answers))
                continue
            work.turns += 1
            if cached:
                work.cached_turns += 1
            if submission.refusal:
                work.status, work.reason = "refused", f"the request was refused: {submission.refusal}"
                return
            outcome, feedback = self._weigh(submission, examiner, work)
            progress(f"turn {work.turns} of {self.turns} ({cost}): {outcome}")
            if work.status == "accepted":
                return
            history.append(Turn(submission, feedback, answers))
        work.reason = self._why_given_up(work.turns, history)

    def _send_probes(
        self,
        submission: Submission,
        examiner: Examiner,
        work: TaskState,
        cost: str,
        progress: Callable[[str], None],
    ) -> dict[int, str]:
        answers = {}
        for position, text in submission.probes:
            is_counted = examiner.probes_left > 0
            result = examiner.probe(text)
            answers[position] = result.text
            if is_counted:
                work.probes += 1
                progress(f"probe {work.probes} of {self.model.grants.probes} ({cost}): {result.summary}")
        return answers

    def _why_given_up(self, turns: int, history: Sequence[Turn]) -> str:
        parts = [f"no rule was accepted in {count(turns, 'turn')}"]
        cut_offs = Counter(turn.submission.cut_off for turn in history if turn.submission.cut_off)
        if at_limit := cut_offs.pop(OUTPUT_LIMIT, 0):
            limit = f"{self.model.max_output_tokens:,} tokens"
            parts.append(f"{at_limit} cut off at {limit}, so a larger --max-output-tokens may help")
        parts += [f"{number} left incomplete ({why})" for why, number in cut_offs.items()]
        return "; ".join(parts)

    def _ask(self, task: str, history: list[Turn], progress: Callable[[str], None]) -> tuple[Json, bool]:
        model = self.model
        fragments = choose_fragments(
            self.targets, task, model.fragments, model.grants, model.grammar_admits_probe
        )
        model = model._replace(fragments=fragments)
        parts = (model, self.targets, self.instructions(model), task, history)
        try:
            return self.endpoint.ask(model.api, protocols.request(*parts), protocols.identity(*parts))
        except GrammarError as error:
            if not (model.constrained and self.fall_back):
                raise
            progress(f"{error}; going on without a grammar")
            self.model = self.model._replace(grammar="none")
            return self._ask(task, history, progress)

    def _weigh(self, submission: Submission, examiner: Examiner, work: TaskState) -> tuple[str, str]:
        """A line for the operator, and the feedback for the model."""
        # A cut-off text is never judged: half of a condition can be a valid, weaker one.
        if submission.cut_off == OUTPUT_LIMIT:
            return "cut off at the output limit", _CUT_OFF
        if submission.cut_off:
            return f"the reply is incomplete ({submission.cut_off})", _UNFINISHED
        if submission.text is None:
            return "the reply held no rule", _NOTHING
        has_servers = bool(self.model.grants.servers)
        verdict = (
            examiner.judge(submission.text, for_saving=True) if has_servers else self.judge(submission.text)
        )
        work.consider(submission.text, verdict)
        if verdict.ok:
            work.status = "accepted"
            return "accepted", ""
        first, *others = verdict.problems
        more = f" (and {len(others)} more)" if others else ""
        return first.partition("\n")[0] + more, verdict.text
