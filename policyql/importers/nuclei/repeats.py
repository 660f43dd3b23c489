"""nuclei runs a block's matchers on each of its responses. This keeps the importer from doing so too.

A test of `body_7` alone has one translation before the seventh response, and one from then on.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

_Result = TypeVar("_Result")
# Among the names that a test reads: something that may differ for each response.
ANY_NAME = ""


def split_number(name: str) -> tuple[str, int] | None:
    """`body_2` as `body` and 2; None if the name does not end in a response's number."""
    found = re.fullmatch(r"(?s)(.+)_([0-9]{1,5})", name)
    return (found[1], int(found[2])) if found else None


class TranslationCache:
    """For one pass through a block's requests. `shadowed` are the names that the template defines itself."""

    def __init__(self, shadowed: Iterable[str]) -> None:
        self._shadowed = frozenset(shadowed)
        # By the identity of a test: the responses that it names, or None if it reads anything else.
        self._positions: dict[int, list[int] | None] = {}
        # By the identity of a test: how many of those responses had come, and its translation then.
        self._latest: dict[int, tuple[int, Any]] = {}

    def translate(
        self,
        test: object,
        response: int,
        names: Callable[[], Iterable[str]],
        translation: Callable[[], _Result],
    ) -> _Result:
        """`test` must outlive this object. `response` is the position of the one being judged."""
        key = id(test)
        if key not in self._positions:
            self._positions[key] = self._positions_of(names())
        positions = self._positions[key]
        if positions is None:
            return translation()
        passed = bisect_left(positions, response)
        names_this_response = passed < len(positions) and positions[passed] == response
        if names_this_response:
            return translation()
        if key not in self._latest or self._latest[key][0] != passed:
            self._latest[key] = passed, translation()
        result: _Result = self._latest[key][1]
        return result

    def _positions_of(self, names: Iterable[str]) -> list[int] | None:
        positions = set()
        for name in names:
            numbered = split_number(name)
            if not numbered or name in self._shadowed:
                return None
            _, position = numbered
            positions.add(position)
        return sorted(positions)
