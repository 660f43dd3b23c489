"""What the operators compute. Constant folding and the evaluator share these."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from policyql.functions.numbers import version_key
from policyql.functions.patterns import matches
from policyql.functions.text import lower
from policyql.functions.types import Type

COMPARISONS: Mapping[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# The comparison that says the same with its sides swapped.
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}

SEARCHES: Mapping[str, Callable[[bytes, bytes], bool]] = {
    "contains": operator.contains,
    "icontains": lambda subject, needle: lower(needle) in lower(subject),
    "startswith": bytes.startswith,
    "endswith": bytes.endswith,
    "matches": matches,
}

ARITHMETIC: Mapping[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


def compare(symbol: str, operands: Type, left: Any, right: Any) -> bool:
    """With a version that has no digits, even `!=` is false: `not` cannot be moved inside."""
    if operands is Type.VERSION:
        return bool(left and right) and COMPARISONS[symbol](version_key(left), version_key(right))
    return COMPARISONS[symbol](left, right)
