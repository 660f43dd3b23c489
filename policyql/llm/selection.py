"""Chooses the fragments of the language that a model is given, within the grammar's budget."""

import re
from collections.abc import Collection, Sequence

from policyql.backends import load_target
from policyql.llm import budget
from policyql.llm.fragments import ALL_FRAGMENTS, FRAGMENTS


def choose_fragments(
    targets: Sequence[str], task: str | None = None, named: Collection[str] | None = None
) -> frozenset[str]:
    """Those named, or else as many as fit of those that the task wants; less what a target lacks.

    Raises `ValueError` for an unknown name, and if the named ones do not fit together.
    """
    if unknown := sorted(set(named or ()) - ALL_FRAGMENTS):
        raise ValueError(f"unknown fragment `{unknown[0]}`; choose from {', '.join(FRAGMENTS)}")
    lacking = {construct for target in targets for construct in load_target(target).lacking()}
    usable = {name for name, fragment in FRAGMENTS.items() if fragment.construct not in lacking}
    if named is not None:
        chosen = frozenset(usable.intersection(named))
        if not _fits(chosen):
            names = ", ".join(sorted(chosen))
            raise ValueError(f"the grammar would be too large with the fragments {names}; name fewer")
        return chosen
    chosen = frozenset()
    for name in _most_wanted_first(task):
        if name in usable and _fits(chosen | {name}):
            chosen |= {name}
    return chosen


def _most_wanted_first(task: str | None) -> list[str]:
    """What the task's words ask for, then what every task gets. With no task, every fragment."""
    if task is None:
        return list(FRAGMENTS)
    cues = {name: fragment.cue for name, fragment in FRAGMENTS.items()}
    asked = [name for name, cue in cues.items() if cue and re.search(rf"\b(?:{cue})", task, re.IGNORECASE)]
    return asked + [name for name, cue in cues.items() if cue is None]


def _fits(fragments: frozenset[str]) -> bool:
    return budget.estimated_load("lark", fragments) <= budget.MOST_LOAD
