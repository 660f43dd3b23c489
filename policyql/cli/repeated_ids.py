"""Finds the rules that, across files, claim an id or an output file that an earlier rule has."""

from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from policyql.diagnostics import quoted

Owner = TypeVar("Owner")

CODE = "duplicate-id"
HELP = "rename one: a scanner would run only one of the two"


def clashes(claims: Iterable[tuple[Hashable, Owner]]) -> Iterator[tuple[Owner, Owner]]:
    """Takes each key with its owner. Gives the first owner and the later one, for each key claimed again."""
    owners: dict[Hashable, Owner] = {}
    for key, owner in claims:
        if (first := owners.setdefault(key, owner)) != owner:
            yield first, owner


def already_used(rule_id: str, file_name: str) -> str:
    return f"the id {quoted(rule_id)} is already used in {file_name}"
