"""Second opinions on rules that truly hold on many products, such as policies and fingerprints.

No declaration has to list such a rule. Where it fires unannounced, its cross-check asks the instance again,
in plain Python, and the finding is wrong unless the check confirms it. Every module here is discovered.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from lab.address import Address
from lab.discovery import declared_in

# Given the instance, and the finding's name, which is empty for a rule without `finding` blocks.
_Check: TypeAlias = Callable[[Address, str], object]


@dataclass(frozen=True)
class CrossCheck:
    rule: str
    holds: _Check


def confirms(rule: str) -> Callable[[_Check], CrossCheck]:
    return lambda holds: CrossCheck(rule, holds)


@cache
def all_cross_checks() -> dict[str, CrossCheck]:
    return {check.rule: check for _, check in declared_in(__name__, CrossCheck)}
