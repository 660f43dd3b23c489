"""Compares two versions on the evaluator. YAML is run as its import."""

from collections.abc import Iterator

from policyql import effort
from policyql.comparison.differences import differences, evaluated
from policyql.comparison.findings import NOTHING
from policyql.comparison.notes import Topic, notes_on
from policyql.comparison.pairs import Pair
from policyql.comparison.results import Result
from policyql.comparison.servers import MOST_EFFORT, TOO_LARGE, Steering, Trial
from policyql.comparison.tally import Tally, settled_in_advance
from policyql.comparison.versions import Version
from policyql.evaluator import EvaluationError
from policyql.evaluator.scan import SIMULATED_ORIGIN, with_scheme
from policyql.ir.build import TooLargeError
from policyql.ir.walk import calls_to, rule_expressions

_NAMED_ORIGIN = "http://www.acme.test"
_TRY_NUCLEI = "`--engine nuclei` runs the YAML itself"


def compare(old: Version, new: Version, seed: int = 0) -> Result:
    try:
        pair = Pair(old, new, seed)
        return settled_in_advance(pair) or on_evaluator(pair)
    except EvaluationError as error:
        return Result(new.id, "unknown", f"it cannot be run: {error}")
    except TooLargeError:
        return Result(new.id, "unknown", TOO_LARGE)


def on_evaluator(pair: Pair) -> Result:
    old, new = pair.old.version, pair.new.version
    if fault := old.fault or new.fault:
        return Result(new.id, "unknown", f"{fault}; {_TRY_NUCLEI}")
    steering = Steering(pair)
    tally = Tally(pair, steering)
    try:
        with effort.ceiling(MOST_EFFORT):
            _try_servers(pair, steering, tally)
    except effort.EffortError:
        tally.give_up(TOO_LARGE)
    result = tally.result()
    if result.outcome == "same" and (loss := _lost_in_import(pair)):
        return result._replace(outcome="unknown", reason=f"{loss}; {_TRY_NUCLEI}")
    if loss := _evidence_left_out(pair, result):
        return Result(new.id, "unknown", f"{loss}; {_TRY_NUCLEI}", counts=result.counts)
    return result


def _try_servers(pair: Pair, steering: Steering, tally: Tally) -> None:
    for trial in _trials(pair, steering):
        before, after = (evaluated(side, trial.playbook, trial.scan) for side in pair.sides)
        tally.add(trial, before, after, differences(before, after))
        # Equal rules cannot differ here. All that is left to show is that they can fire.
        if tally.has_differing_verdict or (pair.has_same_rules and before.findings):
            return


def _trials(pair: Pair, steering: Steering) -> Iterator[Trial]:
    seen, origin = set(), _origin_for(pair, steering)
    for scenario in steering.scenarios():
        url = with_scheme(origin, scenario.scheme) + scenario.base
        if trial := steering.trial(scenario, pair.scan(url)):
            identity = (url, tuple(trial.playbook.lines), trial.playbook.otherwise)
            if identity in seen:
                steering.tried(scenario)
            else:
                seen.add(identity)
                yield trial


def _origin_for(pair: Pair, steering: Steering) -> str:
    """That of a test, unless a rule fires only on a target that has a name, as one for a takeover may."""
    roots = [root for rule in pair.rules for root in rule_expressions(rule)]
    if not calls_to(("target_host", "target_hostname"), *roots):
        return SIMULATED_ORIGIN
    can_fire = any(steering.trial(scenario, pair.scan(SIMULATED_ORIGIN)) for scenario in steering.firing)
    return SIMULATED_ORIGIN if can_fire else _NAMED_ORIGIN


def _evidence_left_out(pair: Pair, result: Result) -> str:
    """A value that only the other side reports may be one that this side's import lacks."""
    if [each.kind for each in result.differences] != ["values"]:
        return ""
    for side in pair.sides:
        notes = notes_on(Topic.DROPS_EVIDENCE, side.version.notes)
        is_shared = notes == notes_on(Topic.DROPS_EVIDENCE, pair.other(side).version.notes)
        if notes and not is_shared and getattr(result.differences[0], side.label) == NOTHING:
            return f"the {side.label} version's import reports fewer values, and says: {notes[0]}"
    return ""


def _lost_in_import(pair: Pair) -> str:
    """Two templates may differ in just what their imports leave out."""
    old, new = pair.old.version, pair.new.version
    if not (old.is_yaml and new.is_yaml and pair.has_same_rules) or pair.has_same_sections:
        return ""
    notes = [note for topic in Topic for note in notes_on(topic, pair.notes)]
    return f"the templates differ and their imports do not, but an import says: {notes[0]}" if notes else ""
