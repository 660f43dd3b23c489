"""A text that an RE2 pattern matches."""

from functools import lru_cache
from random import Random
from typing import NamedTuple

from policyql.backends.xray.work import Work
from policyql.functions.patterns import extract, matches
from policyql.regex import parser
from policyql.regex.parser import Anchor, Chars, Group, Item, Repeat

_PREFERRED = "7aZ_-/. "
_TRIES = 12


class Witness(NamedTuple):
    text: bytes
    # Whether the pattern ties it to the start of the subject, to the end, or to the start of a line.
    at_start: bool
    at_end: bool
    own_line: bool


@lru_cache(maxsize=4096)
def witness(pattern: bytes, group: bytes | None = None, variant: int = 0) -> Witness | None:
    """With `group`, `extract` gives that text from the witness; if it is empty, any text but none."""
    tree = parser.parse(pattern.decode(), Work())
    for seed in range(variant, variant + _TRIES):
        writer = _Writer(Random(seed) if seed else None, group)
        text = writer.spell(tree, False)
        found = extract(text, pattern)
        if matches(text, pattern) and (group is None or (found == group if group else found)):
            anchors = writer.anchors
            return Witness(text, "^" in anchors, r"\z" in anchors, "(?m:^)" in anchors)
    return None


class _Writer:
    """Without `random`, takes the first alternative and the fewest repeats."""

    def __init__(self, random: Random | None, group: bytes | None) -> None:
        self._random = random
        self._group = group
        self.anchors: set[str] = set()

    def spell(self, item: Item, wanted: bool) -> bytes:
        match item:
            case Group(_, True) if self._group:
                return self._group
            case Group(options):
                option = self._random.choice(options) if self._random else options[0]
                wanted = wanted or (item.wanted and self._group is not None)
                return b"".join([self.spell(part, wanted) for part in option])
            case Repeat(inner, least, most):
                extra = self._random.randrange(3) if self._random else 2 * wanted
                count = least + extra if most is None else min(least + extra, most)
                return b"".join([self.spell(inner, wanted) for _ in range(count)])
            case Chars(ranges):
                return self._character(ranges).encode(errors="replace")
            case Anchor(spelling):
                self.anchors.add(spelling)
        return b""

    def _character(self, ranges: tuple[tuple[int, int], ...]) -> str:
        fitting = [each for each in _PREFERRED if any(low <= ord(each) <= high for low, high in ranges)]
        if fitting:
            return self._random.choice(fitting[:3]) if self._random else fitting[0]
        printable = [max(low, 33) for low, high in ranges if high >= 33 and low < 127]
        return chr(printable[-1] if printable else ranges[0][0] if ranges else 0)
