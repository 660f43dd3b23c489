"""`json(".a.b[0]")` and `json_all(".a[].b")`: fields of a JSON document, as text."""

import json
import re
from typing import TypeAlias

from policyql import effort
from policyql.functions.patterns import valid_text

# A key, an index, or None for `[]`, which stands for every item of an array.
Segment: TypeAlias = str | int | None

_KEY = r'"(?:[^"\\]|\\.)*"'
_SEGMENT = rf"\.([A-Za-z_][A-Za-z0-9_-]*)|\.?\[([0-9]{{1,9}})\]|\.?\[({_KEY})\]|\.({_KEY})|\.?(\[\])"


def parse_segments(path: bytes) -> tuple[Segment, ...] | None:
    """The segments of a path, or None if it is malformed. `.` is the whole document."""
    effort.spend_on(path, 32)
    text = valid_text(path)
    if text == ".":
        return ()
    if not text.startswith(".") or not re.fullmatch(f"(?:{_SEGMENT})+", text):
        return None
    try:
        return tuple([_segment(*groups) for groups in re.findall(_SEGMENT, text)])
    except ValueError:
        return None


def _segment(name: str, index: str, in_brackets: str, after_dot: str, every_item: str) -> Segment:
    if every_item:
        return None
    return int(index) if index else name or str(json.loads(in_brackets or after_dot))


def parse_path(path: bytes) -> tuple[str | int, ...] | None:
    """The keys and indexes of a path to one field, or None if it is malformed or holds `[]`."""
    segments = parse_segments(path)
    if segments is None or None in segments:
        return None
    return tuple([segment for segment in segments if segment is not None])


def json_field(body: bytes, path: bytes) -> bytes:
    """A string is given as it is, and anything else but null as compact JSON with sorted keys."""
    return b"".join(json_all(body, path))


def json_all(body: bytes, path: bytes) -> tuple[bytes, ...]:
    """The text of each field that the path leads to, but for those that are absent, null or empty."""
    values = [_document(body)]
    for segment in parse_segments(path) or ():
        effort.spend(32 * len(values), operations=0)
        if segment is None:
            values = [item for value in values if isinstance(value, list) for item in value]
        else:
            values = [_member(value, segment) for value in values]
    return tuple(filter(None, map(_as_text, values)))


def _as_text(value: object) -> bytes:
    effort.spend()
    try:
        text = value if isinstance(value, str | None) else _compact(value)
    except RecursionError:
        return b""
    return re.sub("[\ud800-\udfff]", "\ufffd", text or "").encode()


@effort.memoized(1)
def _document(body: bytes) -> object:
    """None if it is not JSON. A step reads many fields of one body."""
    effort.spend(16 * len(body), operations=4)
    try:
        return json.loads(valid_text(body), parse_int=_number, parse_float=_number, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return None


def _compact(value: object) -> str:
    effort.spend()
    if isinstance(value, float):
        return _spelling(value)
    if isinstance(value, list):
        return _enclosed("[]", list(map(_compact, value)))
    if isinstance(value, dict):
        return _enclosed("{}", [f"{_compact(key)}:{_compact(value[key])}" for key in sorted(value)])
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _enclosed(brackets: str, members: list[str]) -> str:
    text = ",".join(members)
    effort.spend(len(text) // 8, operations=0)
    return brackets[0] + text + brackets[1]


def _member(value: object, segment: str | int) -> object:
    if isinstance(value, list) and isinstance(segment, int):
        return value[segment] if segment < len(value) else None
    return value.get(segment) if isinstance(value, dict) else None


def _number(spelling: str) -> float:
    """Every JSON number is held as a double, and one that does not fit spoils the document."""
    number = 0.0 if spelling == "-0" else float(spelling)
    if abs(number) == float("inf"):
        _refuse(spelling)
    return number


def _spelling(number: float) -> str:
    """The fewest digits that give the same double, with an exponent only when it is very large or small."""
    from decimal import Decimal

    digits = Decimal(repr(number)).normalize()
    return format(digits, "f" if number == 0 or 1e-6 <= abs(number) < 1e21 else "e")


def _refuse(spelling: str) -> None:
    raise ValueError(spelling)
