"""Compares two runs on a real scanner, where a template may differ from its import as the import said."""

from collections.abc import Sequence

from policyql.comparison import differences as kinds
from policyql.comparison.differences import Difference, Run, differences, evaluated
from policyql.comparison.notes import Topic, notes_on
from policyql.comparison.pairs import Pair, Side
from policyql.comparison.racing import without_choice_of_row, without_spare_rows
from policyql.comparison.requests import Wire
from policyql.comparison.servers import Trial
from policyql.evaluator.messages import header_values
from policyql.functions.http import REDIRECT_STATUSES
from policyql.testing.solver import FIRES, NEAR_HIT, NEAR_MISS
from policyql.testing.spelling import escaped


def scanned_differences(pair: Pair, wire: Wire, trial: Trial, old: Run, new: Run) -> list[Difference]:
    """What the evaluator sees too lies between the import and the rule, so no note explains it."""
    if old.error or new.error:
        return []
    old, new = (run._replace(requests=list(map(wire.sent, run.requests))) for run in (old, new))
    if not differences(old, new, wire.keeps_sequence):
        return []
    old, new = without_spare_rows(pair, wire, trial, old, new)
    found = without_choice_of_row(differences(old, new, wire.keeps_sequence), pair, trial, old, new)
    edited = kinds_on_evaluator(pair, trial)
    originals = [side for side in pair.sides if side.version.is_hand_written_yaml]
    if len(originals) != 1:
        return found
    [original] = originals
    # It is the import that stops at a hit, even at one that the original does not have.
    fired = bool((new if original is pair.old else old).findings)
    # Such a note explains anything, but only on a server that may offer several values.
    picks = () if _is_minimal(trial) else notes_on(Topic.PICKS_A_VALUE, original.version.notes)
    return [
        each
        if _family(each.kind) in edited
        else each._replace(announced_by=_notes(each, original, fired, trial) or picks)
        for each in found
    ]


def _is_minimal(trial: Trial) -> bool:
    return trial.scenario.kind in (FIRES, NEAR_HIT, NEAR_MISS)


def kinds_on_evaluator(pair: Pair, trial: Trial) -> Sequence[str]:
    if pair.has_same_rules or not (pair.old.rules and pair.new.rules):
        return ()
    old, new = (evaluated(side, trial.playbook, trial.scan) for side in pair.sides)
    return [_family(each.kind) for each in differences(old, new)]


def _family(kind: str) -> str:
    """The evaluator has one kind of name, and a change in requests may show in several ways."""
    if kind in kinds.ABOUT_REQUESTS:
        return kinds.REQUEST
    return "matcher-name" if kind == "extractor-name" else kind


def _is_for_a_redirect(request_line: str, trial: Trial) -> bool:
    """Whether the request goes where one of the server's redirects leads."""
    target = request_line.partition(" ")[2]
    locations = (
        location
        for answer in trial.playbook.answers
        if answer.status in REDIRECT_STATUSES
        for location in header_values(answer.headers, "Location")
    )
    return any(location and target.endswith(escaped(location)) for location in locations)


def _lacks_only_a_break(request: str, other: str) -> bool:
    """Both are as a difference shows them: the request line, with the first line that the other lacks."""
    return other.replace('\\r"', '"') == request or other.endswith(' with "\\r"')


def _notes(difference: Difference, original: Side, fired: bool, trial: Trial) -> tuple[str, ...]:
    notes = original.version.notes
    skips = notes_on(Topic.SKIPS_ON_A_HIT if fired else Topic.SKIPS_ON_A_MISS, notes)
    # On a hit nuclei drops the rows that are still under way, which may include the one that the rule sends.
    adds = (*notes_on(Topic.ADDS, notes), *(notes_on(Topic.PICKS_A_ROW, notes) if fired else ()))
    skips += notes_on(Topic.ENDS_A_ROW, notes)
    if _is_for_a_redirect(difference.new if original.label == "new" else difference.old, trial):
        skips += notes_on(Topic.FOLLOWS_NO_REDIRECT, notes)
    if original.label == "new":
        skips, adds = adds, skips
    written, imported = difference.old, difference.new
    if original.label == "new":
        written, imported = imported, written
    line_breaks = notes_on(Topic.DROPS_LINE_BREAKS, notes) if _lacks_only_a_break(imported, written) else ()
    spaces = notes_on(Topic.ENCODES_A_SPACE, notes) if "%20" in imported else ()
    kept_values = notes_on(Topic.KEEPS_A_VALUE, notes)
    by_kind = {
        kinds.VERDICT: notes_on(Topic.VERDICT, notes),
        kinds.SKIPPED: skips,
        kinds.ADDED: adds,
        kinds.REQUEST: (*skips, *adds) if skips and adds else (*spaces, *kept_values, *line_breaks),
        kinds.ORDER: (),
    }
    return by_kind.get(difference.kind, notes_on(Topic.FINDING, notes))
