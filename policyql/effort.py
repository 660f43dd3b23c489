"""An optional ceiling on the work done for one rule, for callers that run untrusted text.

Work is counted, not timed, so a rule gets the same answer on every machine. A unit stands for about 25 ns
of the worst case, or for one byte that is kept. Two rules keep the count sound:

- Charge before the work, wherever its size is not bounded by the length of the rule's text.
- Never charge inside a cache that outlives the ceiling, or a second run would cost less than the first.
  Cache with `memoized` instead.
"""

from collections.abc import Callable, Hashable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# A small piece of work in Python, such as evaluating one node of an expression.
OPERATION = 256
# Text this short is covered by the operation that handles it.
_SHORT = 8
_UNKNOWN = object()


class EffortError(Exception):
    """The ceiling was reached. Only the caller that set it catches this."""


class Meter:
    """What has been spent under one ceiling, and the results that were paid for."""

    __slots__ = ("limit", "results", "spent")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.spent = 0
        self.results: dict[Hashable, Any] = {}


_meter: ContextVar[Meter | None] = ContextVar("effort_meter", default=None)


@contextmanager
def ceiling(units: int) -> Iterator[Meter]:
    meter = Meter(units)
    token = _meter.set(meter)
    try:
        yield meter
    finally:
        _meter.reset(token)
        meter.results.clear()


def is_counted() -> bool:
    """For callers whose estimate takes work of its own."""
    return _meter.get() is not None


def spend(units: int = 0, operations: int = 1) -> None:
    """Counts some operations and further units. Free unless a ceiling is set."""
    if (meter := _meter.get()) is not None:
        meter.spent += OPERATION * operations + units
        if meter.spent > meter.limit:
            raise EffortError


def spend_on(text: Sized, per_byte: int) -> None:
    """Counts a pass over a text. A table that is built from single bytes is free, so it may be cached."""
    if len(text) > _SHORT and _meter.get() is not None:
        spend(len(text) * per_byte, operations=0)


def memoized(maxsize: int) -> Callable[[F], F]:
    """An `lru_cache` for positional arguments. Under a ceiling it starts empty and ends with the ceiling."""

    def decorate(function: F) -> F:
        shared = lru_cache(maxsize)(function)

        @wraps(function)
        def lookup(*arguments: Hashable) -> Any:
            if (meter := _meter.get()) is None:
                return shared(*arguments)
            key = (function, arguments)
            if (result := meter.results.get(key, _UNKNOWN)) is _UNKNOWN:
                result = meter.results[key] = function(*arguments)
            return result

        return cast(F, lookup)

    return decorate
