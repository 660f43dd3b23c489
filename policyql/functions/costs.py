"""Charges for the built-ins and operators whose work grows faster than a copy of their operands."""

from typing import Any

from policyql import effort

# Past this many comparisons, Python changes to a search that takes linear time.
_MOST_COMPARISONS = 3_000_000
_CASE_MAPPING = 4


def spend_on_call(function: str, arguments: list[Any]) -> None:
    if not arguments or not isinstance(arguments[0], bytes):
        return
    subject = arguments[0]
    effort.spend_on(subject, _CASE_MAPPING if function in ("lower", "upper") else 1)
    if function == "replace":
        # Once to count, and twice to replace.
        effort.spend(3 * _comparing(subject, arguments[1]))


def spend_on_search(operator: str, subject: bytes, needle: bytes) -> None:
    if operator == "contains":
        effort.spend(len(subject) // 4 + _comparing(subject, needle), operations=0)
    elif operator == "icontains":
        effort.spend(len(subject) + len(needle) + _comparing(subject, needle), operations=0)


def _comparing(subject: bytes, needle: bytes) -> int:
    return min(len(subject) * len(needle), _MOST_COMPARISONS) // 64
