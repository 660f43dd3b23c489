"""Bounds the work of lowering one rule, since a short rule can stand for a very long PoC.

A class such as `\\pL` is spelled out in full, and so is a capture wherever it is used. Work is counted
in units that each take about as long as writing one character. Nothing is counted inside a cache that
outlives the rule, so the answer is the same whatever was compiled before.
"""

from policyql import effort

# What a rule may spend for each character of its text. A short rule counts as `_SHORT_RULE` characters.
_UNITS_PER_CHARACTER = 320
_SHORT_RULE = 64 * 1024


class OverworkError(Exception):
    """The rule has spent all that its length allows."""


class WorkBudget:
    """What one rule may still spend. `spend` raises `OverworkError` once that is gone."""

    def __init__(self, rule_length: int = 0) -> None:
        self._left = _UNITS_PER_CHARACTER * max(rule_length, _SHORT_RULE)

    def spend(self, units: int) -> None:
        """Also counts towards the caller's ceiling on effort, if there is one."""
        effort.spend(units, operations=0)
        self._left -= units
        if self._left < 0:
            raise OverworkError
