"""What a comparison says of one rule."""

from typing import Literal, NamedTuple

from policyql.comparison.differences import Difference
from policyql.comparison.examples import Example

Outcome = Literal["same", "different", "unknown", "only-old", "only-new"]
OUTCOMES: tuple[Outcome, ...] = ("same", "different", "unknown", "only-old", "only-new")


class Counts(NamedTuple):
    servers: int = 0
    # The servers on which both fired, and those on which both just missed.
    firing: int = 0
    near_misses: int = 0


class Result(NamedTuple):
    rule: str
    outcome: Outcome
    reason: str = ""
    # The first of each kind. With `same`, these are changes in the requests that an import announced.
    differences: tuple[Difference, ...] = ()
    example: Example | None = None
    counts: Counts = Counts()

    @property
    def is_announced(self) -> bool:
        """Whether there is a difference, and an import's notes tell of every one."""
        return bool(self.differences) and all(each.announced_by for each in self.differences)
