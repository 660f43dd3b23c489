"""RE2 patterns, searched as Go searches them: each invalid UTF-8 byte reads as U+FFFD."""

import re
from functools import lru_cache
from typing import Any

from policyql import effort

_ESCAPED_BYTES = dict.fromkeys(range(0xDC80, 0xDD00), 0xFFFD)
# A short pattern such as `\pL{300}` can take a quarter of a second to compile.
_COST_PER_INSTRUCTION = 50
_LARGEST_PROGRAM = 400_000


class PatternError(ValueError):
    """The pattern is not valid RE2; the text is the reason."""


@lru_cache(maxsize=2048)
def compile_pattern(pattern: bytes) -> Any:
    import re2

    try:
        pattern.decode()
    except UnicodeDecodeError:
        raise PatternError("it is not UTF-8 text") from None
    # The C++ library has `\C`, but Go's RE2, which nuclei uses, does not.
    if rb"\C" in re.findall(rb"(?s)\\Q.*?(?:\\E|\Z)|\\.", pattern):
        raise PatternError(r"invalid escape sequence: \C")
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        if "too large" in reason:
            effort.spend(_LARGEST_PROGRAM * _COST_PER_INSTRUCTION)
        raise PatternError(reason) from None
    effort.spend(compiled.programsize * _COST_PER_INSTRUCTION)
    return compiled


def group_count(pattern: bytes) -> int:
    return int(compile_pattern(pattern).groups)


def find(subject: bytes, pattern: bytes, group: int = 0) -> bytes | None:
    """A group of the first match: empty if the group took no part, None if nothing matches."""
    searched = subject if subject.isascii() else valid_text(subject).encode()
    compiled = compile_pattern(pattern)
    effort.spend(len(subject) * compiled.programsize // 8)
    match = compiled.search(searched)
    if match is None:
        return None
    start, end = match.span(group)
    if start < 0:
        return b""
    if len(searched) == len(subject):
        return subject[start:end]
    first, last = (len(searched[:offset].decode(errors="ignore")) for offset in (start, end))
    return subject.decode(errors="surrogateescape")[first:last].encode(errors="surrogateescape")


def matches(subject: bytes, pattern: bytes) -> bool:
    return find(subject, pattern) is not None


def extract(subject: bytes, pattern: bytes) -> bytes:
    return find(subject, pattern, min(group_count(pattern), 1)) or b""


def valid_text(data: bytes) -> str:
    """Decodes UTF-8 as Go does, with one U+FFFD for each invalid byte."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode(errors="surrogateescape").translate(_ESCAPED_BYTES)
