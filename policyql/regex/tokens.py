r"""Splits a pattern into tokens that, joined, give the pattern back.

Any text is accepted, because importers also edit .NET patterns and invalid ones.
`(?i)a[b)]+?\x41` gives `(?i)`, `a`, `[b)]`, `+?` and `\x41`.
"""

import re

# A count with a leading zero is plain text.
_COUNT = r"(?:0|[1-9][0-9]{0,8})"
_TOKEN = rf"""(?sx)
    \\Q.*?(?:\\E|\Z)                                            # quoted text
  | \\[pPx]\{{[^}}]*+\}} | \\x.. | \\u.... | \\[pP]. | \\[0-7]{{1,3}} | \\.   # an escape
  | \[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]                  # a class in brackets
  | \(\?P?<\w+> | \(\?[a-zA-Z-]*+[:)]                           # a named group, or flags
  | [*+?]\?? | \{{{_COUNT}(?:,{_COUNT}?)?\}}\??                 # a repeat
  | ."""


def tokenize(pattern: str) -> list[str]:
    return re.findall(_TOKEN, pattern)


def opens_group(token: str) -> bool:
    return token.startswith("(") and not token.endswith(")")


def opens_capture(token: str) -> bool:
    return token == "(" or (token.startswith("(") and token.endswith(">"))


def is_counted_repeat(token: str) -> bool:
    return token.startswith("{") and token != "{"
