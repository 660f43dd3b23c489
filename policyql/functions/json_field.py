"""`json(".a.b[0]")`: a field of a JSON document, as text."""

import json
import re

from policyql.functions.patterns import valid_text

_SEGMENT = r'\.([A-Za-z_][A-Za-z0-9_-]*)|\.?\[([0-9]{1,9})\]|\.?\[("(?:[^"\\]|\\.)*")\]|\.("(?:[^"\\]|\\.)*")'


def parse_path(path: bytes) -> tuple[str | int, ...] | None:
    """The keys and indexes of a path, or None if it is malformed. `.` is the whole document."""
    text = valid_text(path)
    if text == ".":
        return ()
    if not text.startswith(".") or not re.fullmatch(f"(?:{_SEGMENT})+", text):
        return None
    try:
        return tuple(
            int(index) if index else name or json.loads(in_brackets or after_dot)
            for name, index, in_brackets, after_dot in re.findall(_SEGMENT, text)
        )
    except ValueError:
        return None


def json_field(body: bytes, path: bytes) -> bytes:
    try:
        value = json.loads(valid_text(body), parse_int=_number, parse_float=_number, parse_constant=_refuse)
        for segment in parse_path(path) or ():
            if not isinstance(value, list if isinstance(segment, int) else dict):
                return b""
            value = value[segment]
        if not isinstance(value, str | None):
            value = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    except (ValueError, LookupError, RecursionError):
        return b""
    return re.sub("[\ud800-\udfff]", "\ufffd", value or "").encode()


def _number(spelling: str) -> float:
    """Scanners hold every JSON number as a double, and print a whole one without a fraction."""
    number = float(spelling)
    return int(number) if number.is_integer() and abs(number) < 1e21 else number


def _refuse(spelling: str) -> None:
    raise ValueError(spelling)
