r"""Patterns that tell whether a written number or version lies in a set, so that its text is needed once.

Each starts with a comment that names the set. A version is tested with `.0.0.` appended, so that every
number ends in a dot and missing ones are there. From 2.4 up to but not including 2.4.7, or exactly 3:

    (?#>=2.4 <2.4.7, =3)^(?:0*2\.0*4\.0*[0-6]\.|0*3\.[0.]*\z)
"""

from collections.abc import Sequence
from itertools import groupby

from policyql.analysis.value_sets import TOP, Intervals, Point

# Both the patterns' nesting and the recursion here follow the parts of a version.
MOST_PARTS = 8
_ZEROS = r"[0.]*\z"
_NOT_ZEROS = "[0.]*[1-9]"


def for_versions(versions: Intervals) -> tuple[str, str]:
    """The pattern without its anchor, and what to append to the version."""
    ends = _ends(versions)
    # An empty version begins with the padding's dot, which the pattern must not take for a 0.
    pattern = _from_part(ends)
    return f"(?=[0-9]){pattern}" if pattern in ("", _ZEROS) else pattern, ".0" * (
        max(map(len, ends), default=1) - 1
    ) + "."


def version_comment(versions: Intervals) -> str:
    def bound(point: Point, if_at: str, if_after: str) -> str:
        is_after = point[-1:] == (0,)
        return (if_after if is_after else if_at) + (
            ".".join(map(str, point[:-1] if is_after else point)) or "0"
        )

    def interval(start: Point, end: Point) -> str:
        if end == (*start, 0):
            return bound(start, "=", "=")
        lower = bound(start, ">=", ">") if start or end == TOP else ""
        return f"{lower} {bound(end, '<', '<=') if end != TOP else ''}".strip()

    return f"(?#{', '.join(interval(*each) for each in versions)})"


def _ends(versions: Intervals) -> list[Point]:
    """Where the set begins or ends, in order. A version is in it if it lies past an odd number of these."""
    return [end for interval in versions for end in interval if end != TOP]


def _from_part(ends: list[Point]) -> str:
    """For the rest of a version, from the start of one of its numbers. Empty if every rest is in the set."""
    if ends == [()]:
        return ""
    if ends in ([(), (0,)], [(0,)]):
        return _ZEROS if len(ends) == 2 else _NOT_ZEROS
    is_inside = ends[:1] == [()]
    # `start` is the first number that no option covers yet.
    options, start = [], 0
    for number, group in groupby(filter(None, ends), lambda end: end[0]):
        # The point just after all zeros is `(0,)`, and the same holds of its rest.
        rests = [end if end == (0,) else end[1:] for end in group]
        if is_inside and start < number:
            options.append(for_numbers(start, number - 1) + r"\.")
        inner = _toggled(rests) if is_inside else rests
        is_inside, start = len(inner) % 2 == 1, number + 1
        if inner == [()]:
            start = number
        elif inner:
            options.append(for_numbers(number, number) + r"\." + _from_part(inner))
    if is_inside:
        options.append(for_numbers(start, None) + r"\.")
    return _either(options)


def _toggled(ends: list[Point]) -> list[Point]:
    """The ends of the set's complement."""
    return ends[1:] if ends[0] == () else [(), *ends]


def for_numbers(low: int, high: int | None) -> str:
    """Decimal digits, with any leading zeros. Both ends are included, and None is no limit."""
    if high is None and low == 0:
        return "[0-9]+"
    shortest, longest = len(str(low)), len(str(low if high is None else high))
    options = []
    for digits in range(shortest, longest + 1):
        first = low if digits == shortest else 10 ** (digits - 1)
        last = high if high is not None and digits == longest else 10**digits - 1
        options += _same_length(str(first), str(last))
    if high is None:
        options.append(f"[1-9][0-9]{{{longest},}}")
    return "0+" if options == ["0"] else "0*" + _either(options)


def _same_length(low: str, high: str) -> list[str]:
    if low == high:
        return [low]
    if low[0] == high[0]:
        return [low[0] + rest for rest in _same_length(low[1:], high[1:])]
    width = len(low) - 1
    first, last = int(low[0]), int(high[0])
    before: list[str] = []
    after: list[str] = []
    if low[1:] != "0" * width:
        before, first = _same_length(low, low[0] + "9" * width), first + 1
    if high[1:] != "9" * width:
        after, last = _same_length(high[0] + "0" * width, high), last - 1
    leading = str(first) if first == last else f"[{first}{'-' if last > first + 1 else ''}{last}]"
    any_digits = "[0-9]" * width if width < 2 else f"[0-9]{{{width}}}"
    return [*before, *([leading + any_digits] if first <= last else []), *after]


def for_ints(ints: Intervals, limit: int) -> str:
    """For a set without 0. Whatever lies past the limit, on either side, counts as the limit."""
    options = []
    for (start,), (end,) in ints:
        sign, low, high = ("-", 1 - end, -start) if start < 0 else ("", start, end - 1)
        options.append(sign + for_numbers(low, None if high >= limit else high))
    return rf"^{_either(options)}\z"


def int_comment(ints: Intervals, limit: int) -> str:
    def interval(low: int, high: int) -> str:
        if low == high:
            return f"={low}"
        lower, upper = f">={low}" if low > -limit else "", f"<={high}" if high < limit else ""
        return f"{lower} {upper}".strip()

    return f"(?#{', '.join(interval(start, end - 1) for (start,), (end,) in ints)})"


def _either(options: Sequence[str]) -> str:
    return options[0] if len(options) == 1 else f"(?:{'|'.join(options)})"
