"""An optional ceiling on the work done for one rule, for callers that run untrusted text.

Work is counted, not timed, so a rule gets the same answer on every machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Besides the bytes that it reads or makes, one operation costs this much.
_OPERATION = 256
_left: ContextVar[list[int] | None] = ContextVar("effort_left", default=None)


class EffortError(Exception):
    """The ceiling was reached. Only the caller that set it catches this."""


@contextmanager
def ceiling(units: int) -> Iterator[None]:
    token = _left.set([units])
    try:
        yield
    finally:
        _left.reset(token)


def spend(size: int = 0) -> None:
    """Counts one operation on `size` bytes. Free unless a ceiling is set."""
    if (left := _left.get()) is not None:
        left[0] -= _OPERATION + size
        if left[0] < 0:
            raise EffortError
