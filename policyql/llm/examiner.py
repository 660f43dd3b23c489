"""Answers a model's calls during one task: it judges drafts, and sends probes."""

from __future__ import annotations

from collections.abc import Collection
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from policyql.llm.grants import Grants
from policyql.llm.guide import Targets, target_list
from policyql.llm.hidden import review_for_saving
from policyql.llm.review import Review, UnfitError, allowed_names, review

if TYPE_CHECKING:
    from policyql.llm.bench import Bench


class ProbeResult(NamedTuple):
    # Whether the request was sent.
    ok: bool
    text: str
    # One line for the operator, with nothing of a server's in it.
    summary: str


class Examiner:
    """With servers, making one and using it may raise `ServerError`. Without, nothing is contacted."""

    def __init__(self, target: Targets, allow: str | Collection[str], grants: Grants) -> None:
        self._targets, self._allowed, self._grants = target_list(target), allowed_names(allow), grants
        self._bench: Bench | None = None
        # The limits are counted in one place, and an MCP client may call from several threads.
        self._one_at_a_time = Lock()
        self.probes_left = grants.probes if grants.servers else 0
        if grants.servers:
            from policyql.llm.bench import Bench

            self._bench = Bench(grants.servers)

    def judge(self, text: str, for_saving: bool = False, target: Targets = None) -> Review:
        """`target` replaces the examiner's own, for this text."""
        targets = target_list(target) or self._targets
        reviewer = review_for_saving if for_saving else review
        verdict = reviewer(text, targets, self._allowed, self._grants)
        if self._bench is None or not verdict.is_fit_to_run:
            return verdict
        from policyql.llm.proving import prove

        with self._one_at_a_time:
            return prove(verdict, self._bench, targets, self._allowed, self._grants)

    def probe(self, text: str) -> ProbeResult:
        from policyql.llm.bench import observations
        from policyql.llm.probes import probe_rule

        with self._one_at_a_time:
            if self._bench is None or self.probes_left <= 0:
                return _not_sent("No probes are left. Submit a rule.")
            self.probes_left -= 1
            try:
                runs = self._bench.run(probe_rule(text), may_write=not self._grants.refuses_intrusive)
            except UnfitError as error:
                return _not_sent(str(error))
        observed = observations(runs)
        if refusal := next((run.refusal for run in runs if run.refusal), None):
            return _not_sent(f"A request was not sent, because {refusal}.\n{observed}".strip())
        last = "" if self.probes_left else "\nThat was the last probe. Submit a rule."
        answered = sum(run.lack_of_answer is None for run in runs)
        text = (observed or "The step sent nothing.") + last
        return ProbeResult(True, text, f"answered by {answered} of {len(runs)}")


def _not_sent(reason: str) -> ProbeResult:
    return ProbeResult(False, reason, reason.partition("\n")[0])
