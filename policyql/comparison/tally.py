"""Gathers what the servers show of a pair, and comes to a result."""

from collections.abc import Sequence

from policyql.comparison import differences as kinds
from policyql.comparison.differences import Difference, Run
from policyql.comparison.examples import example_of
from policyql.comparison.pairs import Pair
from policyql.comparison.results import Counts, Result
from policyql.comparison.servers import Steering, Trial
from policyql.diagnostics.render import count
from policyql.testing.solver import NEAR_MISS
from policyql.testing.spelling import spell


def settled_in_advance(pair: Pair) -> Result | None:
    """The result for a pair that need not be run, or cannot be."""
    rule_id = pair.new.version.id
    for side in pair.sides:
        if side.version.is_ambiguous:
            files = ", ".join(dict.fromkeys(part.origin.name for part in side.version.parts))
            return Result(rule_id, "unknown", f"the {side.label} side has this id more than once: {files}")
    if proof := pair.proof_of_identity():
        return Result(rule_id, "same", proof + _aside(pair))
    for side in pair.sides:
        if side.version.fault and not (side.version.is_yaml and pair.other(side).rules):
            return Result(rule_id, "unknown", side.version.fault)
    return None


class Tally:
    def __init__(self, pair: Pair, steering: Steering) -> None:
        self._pair, self._steering = pair, steering
        self._counts = Counts()
        # The first of each kind, announced or not, with its server.
        self._found: dict[tuple[str, bool], tuple[Difference, Trial]] = {}
        # A server on which something fires replaces one on which nothing does: it makes a better test.
        self._seen_firing: set[tuple[str, bool]] = set()
        self._error = ""

    @property
    def has_differing_verdict(self) -> bool:
        """After this, more servers would tell nothing of use."""
        return (kinds.VERDICT, False) in self._found

    def add(self, trial: Trial, old: Run, new: Run, found: Sequence[Difference]) -> None:
        if error := old.error or new.error:
            self.give_up(error)
            return
        self._steering.tried(trial.scenario)
        servers, firing, near_misses = self._counts
        if old.findings and new.findings:
            firing += 1
        elif trial.scenario.kind == NEAR_MISS and any(old.requests) and not (old.findings or new.findings):
            near_misses += 1
        self._counts = Counts(servers + 1, firing, near_misses)
        has_fired = bool(old.findings or new.findings)
        for difference in found:
            key = (difference.kind, bool(difference.announced_by))
            if key not in self._found or (has_fired and key not in self._seen_firing):
                self._found[key] = (difference._replace(server=trial.scenario.kind), trial)
            if has_fired:
                self._seen_firing.add(key)

    def give_up(self, reason: str) -> None:
        """Some server was not tried. A difference still counts, but the two are never called the same."""
        self._error = self._error or reason

    def result(self) -> Result:
        found = sorted(self._found.values(), key=lambda each: _rank(each[0]))
        result = Result(self._pair.new.version.id, "same", "", tuple(d for d, _ in found), None, self._counts)
        counted = [each for each in found if not _is_excused(each[0])]
        if counted:
            reason = "they differ in " + ", ".join(dict.fromkeys(each.kind for each, _ in counted))
            return result._replace(
                outcome="different", reason=reason, example=example_of(self._pair, counted)
            )
        if doubt := self._doubt():
            return result._replace(outcome="unknown", reason=doubt)
        servers, firing, _ = self._counts
        return result._replace(
            reason=f"alike on {count(servers, 'server')}, firing on {firing}{_aside(self._pair)}"
        )

    def _doubt(self) -> str:
        """Why having seen no difference says too little."""
        if self._error:
            return self._error
        if not self._counts.firing:
            return "no server was found on which it fires"
        for side in self._pair.sides:
            if side.version.fault:
                return f"no difference was seen, but only one side could be steered; {side.version.fault}"
        for test, label in self._steering.unsteered():
            return f"no server was found on which this test of the {label} version decides: {spell(test)}"
        return next(self._steering.rewording.doubts(), "")


def _is_excused(difference: Difference) -> bool:
    """An import may say that it sends other requests. A finding that changes is a difference all the same."""
    return difference.kind in kinds.ABOUT_REQUESTS and bool(difference.announced_by)


def _rank(difference: Difference) -> tuple[bool, bool]:
    return bool(difference.announced_by), difference.kind in kinds.ABOUT_LABELS


def _aside(pair: Pair) -> str:
    fields = ", ".join(pair.changed_prose())
    return f"; changed, and not compared: {fields}" if fields else ""
