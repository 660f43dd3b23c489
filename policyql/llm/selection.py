"""Chooses the fragments of the language that a model is given, within the grammar's budget."""

import re
from collections.abc import Collection, Sequence

from policyql.backends import load_target
from policyql.llm import budget
from policyql.llm.fragments import ALL_FRAGMENTS, FRAGMENTS
from policyql.llm.grammars import PROBE
from policyql.llm.grants import NO_GRANTS, Grants


def choose_fragments(
    targets: Sequence[str],
    task: str | None = None,
    named: Collection[str] | None = None,
    grants: Grants = NO_GRANTS,
    admits_probe: bool = False,
) -> frozenset[str]:
    """Those named, or else as many as fit of those that the task wants; less what a target lacks.

    What the operator grants brings its fragment. With `admits_probe`, the same grammar must have room for a
    probe. Raises `ValueError` for an unknown name, and if the named ones do not fit together.
    """
    if unknown := sorted(set(named or ()) - ALL_FRAGMENTS):
        raise ValueError(f"unknown fragment `{unknown[0]}`; choose from {', '.join(FRAGMENTS)}")
    usable = _usable(targets)
    if grants.servers:
        usable.discard("callbacks")
    besides = frozenset([PROBE] if admits_probe else [])
    for_grants = (["policy"] if grants.policy else []) + (["reuse"] if grants.libraries else [])
    if any(not server.url.is_http for server in grants.servers):
        for_grants += ["tcp", "dialogues", "tls"]
    if named is not None:
        chosen = _with_needs(usable.intersection([*named, *for_grants]))
        if not _fits(chosen | besides):
            names = ", ".join(sorted(chosen))
            raise ValueError(f"the grammar would be too large with the fragments {names}; name fewer")
        return chosen
    wanted = [name for name in (*for_grants, *_asked_for(task)) if name in usable]
    if _fits((chosen := _with_needs(wanted)) | besides):
        return chosen
    chosen = frozenset()
    for name in wanted:
        if _fits((larger := _with_needs(chosen | {name})) | besides):
            chosen = larger
    return chosen


def _usable(targets: Sequence[str]) -> set[str]:
    lacking = {construct for target in targets for construct in load_target(target).lacking()}
    spelt = {name for name, fragment in FRAGMENTS.items() if fragment.construct not in lacking}
    return {name for name in spelt if _with_needs([name]) <= spelt}


def _with_needs(names: Collection[str]) -> frozenset[str]:
    return frozenset(names).union(needed for name in names if (needed := FRAGMENTS[name].needs))


def _asked_for(task: str | None) -> list[str]:
    """What the task's words ask for. With no task, every fragment."""
    if task is None:
        return list(FRAGMENTS)
    cues = {name: fragment.cue for name, fragment in FRAGMENTS.items()}
    return [name for name, cue in cues.items() if cue and re.search(rf"\b(?:{cue})", task, re.IGNORECASE)]


def _fits(fragments: frozenset[str]) -> bool:
    return budget.estimated_load("lark", fragments) <= budget.MOST_LOAD
