r"""Splits a pattern into tokens that, joined, give the pattern back.

Any text is accepted, and takes linear time, because importers also edit .NET patterns and invalid ones.
`(?i)a[b)]+?\x41` gives `(?i)`, `a`, `[b)]`, `+?` and `\x41`. A class in brackets is one token, which
`class_members` splits further.
"""

import re
from typing import NamedTuple

# A count with a leading zero, or with more digits, is plain text.
_COUNT = r"(?:0|[1-9][0-9]{0,8})"
_HEX = "[0-9A-Fa-f]"
_CHARACTER = rf"(?:\\x\{{{_HEX}++\}}|\\x{_HEX}{{2}}|\\u{_HEX}{{4}}|\\[0-7]{{1,3}}|\\.|.)"
_NAMED_CLASS = r"(?:\\[dswDSW]|\\[pP](?:\{\^?\w++\}|\w))"
_POSIX_CLASS = r"\[:\^?\w++:\]"
_MEMBER = rf"(?:{_POSIX_CLASS}|{_NAMED_CLASS}|{_CHARACTER}(?:-(?!\]){_CHARACTER})?)"
_TOKEN = rf"""(?sx)
    [^\\\[(*+?{{]                                       # a single character, which most tokens are
  | \\Q.*?(?:\\E|\Z)                                    # quoted text
  | \[\^?+{_MEMBER}(?:(?!\]){_MEMBER})*+\]?             # a class in brackets, even if it is never closed
  | \(\?P?<(?:\w|[^\x00-\x7f])++>                       # the start of a named group
  | \(\?[a-zA-Z-]*+[:)]                                 # flags, with a group or alone
  | [*+?]\?? | \{{{_COUNT}(?:,{_COUNT}?)?\}}\??         # a repeat
  | {_NAMED_CLASS} | {_CHARACTER}"""
_MEMBER_PARTS = rf"(?s)({_POSIX_CLASS}|{_NAMED_CLASS})|({_CHARACTER})(?:-({_CHARACTER}))?"

_SHORT_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}


class ClassMembers(NamedTuple):
    r"""`[^\da-f_]` is negated, and has the name `\d` and the ranges from `a` to `f` and from `_` to `_`."""

    negated: bool
    names: set[str]
    ranges: list[tuple[int, int]]


def tokenize(pattern: str) -> list[str]:
    return re.findall(_TOKEN, pattern)


def opens_group(token: str) -> bool:
    return token.startswith("(") and not token.endswith(")")


def opens_capture(token: str) -> bool:
    return token[0] == "(" and (token == "(" or group_name(token) != "")


def group_name(token: str) -> str:
    """Empty unless the token opens a named group."""
    return token[:-1].partition("<")[2] if token.startswith("(") else ""


def sets_flags(token: str) -> bool:
    """Whether it is like `(?i)`, which holds for the rest of the group around it."""
    return token.startswith("(") and token.endswith(")")


def flag_changes(token: str) -> tuple[str, str]:
    """The flags that a token turns on, and those that it turns off: `is` and `m` for `(?is-m:`."""
    if not token.startswith("(") or opens_capture(token):
        return "", ""
    turned_on, _, turned_off = token[2:-1].partition("-")
    return turned_on, turned_off


def is_counted_repeat(token: str) -> bool:
    return token.startswith("{") and token != "{"


def is_repeat(token: str) -> bool:
    return token[0] in _SHORT_REPEATS or is_counted_repeat(token)


def repeat_bounds(token: str) -> tuple[int, int | None]:
    """The least and the most times that a repeat asks for. None means no limit."""
    if not is_counted_repeat(token):
        return _SHORT_REPEATS[token[0]]
    least, comma, most = token.strip("{}?").partition(",")
    if not comma:
        return int(least), int(least)
    return int(least), int(most) if most else None


def is_named_class(token: str) -> bool:
    r"""Whether it is like `\d` or `\p{Greek}`."""
    return token.startswith("\\") and re.fullmatch(_NAMED_CLASS, token) is not None


def class_members(token: str) -> ClassMembers:
    """What a class in brackets lists."""
    members = ClassMembers(token.startswith("[^"), set(), [])
    for name, low, high in re.findall(_MEMBER_PARTS, token[1:-1].removeprefix("^")):
        if name:
            members.names.add(name)
        else:
            members.ranges.append((code_point(low), code_point(high or low)))
    return members


def code_point(token: str) -> int:
    r"""The character that a token stands for: `a`, `\x61`, `\x{61}` and `\141` all give 97."""
    if len(token) == 1:
        return ord(token)
    escape = token[1:]
    if escape[0] in "01234567":
        return int(escape, 8)
    if len(escape) > 1:
        return int(escape[1:].strip("{}"), 16)
    return _CONTROLS.get(escape, ord(escape))


def first_match(pattern: bytes) -> str:
    """A pattern that always matches once, at the start; its group 1 is what `extract` gives."""
    return rf"^(?:(?s:.*?){enclosed(pattern)})?"


def enclosed(pattern: bytes) -> str:
    """The pattern in a form that others can stand beside; its group 1 is what `extract` gives."""
    text = pattern.decode()
    written = tokenize(text)
    if written and written[-1].startswith(r"\Q") and not written[-1].endswith(r"\E"):
        # Or the quotation would take in what is added after it.
        text += r"\E"
    opening = "(?:" if any(map(opens_capture, written)) else "("
    return f"{opening}{text})"
