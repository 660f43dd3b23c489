"""RE2 patterns, searched as Go searches them: each invalid UTF-8 byte reads as U+FFFD."""

from typing import TYPE_CHECKING, Any

from policyql import effort
from policyql.regex.tokens import tokenize

if TYPE_CHECKING:
    from policyql.functions.pattern_costs import SearchCost

_ESCAPED_BYTES = dict.fromkeys(range(0xDC80, 0xDD00), 0xFFFD)


class PatternError(ValueError):
    """The pattern is not valid RE2; the text is the reason."""


@effort.memoized(2048)
def compile_pattern(pattern: bytes) -> Any:
    """Charges no effort, so a cache may call it. An author's pattern goes through `admit_pattern` first."""
    import re2

    try:
        pattern.decode()
    except UnicodeDecodeError:
        raise PatternError("it is not UTF-8 text") from None
    # The C++ library has `\C`, but Go's RE2, which nuclei uses, does not.
    if rb"\C" in pattern and r"\C" in tokenize(pattern.decode()):
        raise PatternError(r"invalid escape sequence: \C")
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise PatternError(reason) from None
    # The library would keep its last 128 patterns, each of up to 8 MB.
    re2.purge()
    return compiled


def admit_pattern(pattern: bytes) -> None:
    """Compiles an author's pattern, and charges for that once. Raises `PatternError`."""
    if effort.is_counted():
        _search_costs(pattern)
    else:
        compile_pattern(pattern)


@effort.memoized(0)
def _search_costs(pattern: bytes) -> "SearchCost":
    from policyql.functions import pattern_costs

    effort.spend(pattern_costs.of_reading(pattern), operations=8)
    repeats = pattern_costs.repeats_in(pattern)
    effort.spend(pattern_costs.of_expanding(repeats))
    try:
        compiled = compile_pattern(pattern)
    except PatternError as error:
        if "too large" in str(error):
            effort.spend(pattern_costs.of_program(pattern_costs.LARGEST_PROGRAM))
        raise
    effort.spend(pattern_costs.of_program(compiled.programsize))
    return pattern_costs.of_search(pattern, repeats, compiled.programsize, compiled.groups)


def group_count(pattern: bytes) -> int:
    return int(compile_pattern(pattern).groups)


def find(subject: bytes, pattern: bytes, group: int = 0) -> bytes | None:
    """A group of the first match: empty if the group took no part, None if nothing matches."""
    return _find(subject, pattern, group)


# Decoys and tests serve the same page many times.
@effort.memoized(0)
def _find(subject: bytes, pattern: bytes, group: int) -> bytes | None:
    searched = subject if subject.isascii() else valid_text(subject).encode()
    if effort.is_counted():
        effort.spend(_search_costs(pattern).on(searched), operations=2)
    match = compile_pattern(pattern).search(searched)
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


def extract_all(subject: bytes, pattern: bytes) -> tuple[bytes, ...]:
    """What `extract` gives for each match in turn, with the empty results left out."""
    searched = subject if subject.isascii() else valid_text(subject).encode()
    compiled, group = compile_pattern(pattern), min(group_count(pattern), 1)
    spans, position = [], 0
    # A search may read to the end of the text before it settles on an early match.
    cost = _search_costs(pattern).on(searched) if effort.is_counted() else 0
    while position < len(searched):
        effort.spend(cost, operations=2)
        if (match := compiled.search(searched, position)) is None:
            break
        start, end = match.span(group)
        if start < end:
            spans.append((start, end))
        position = match.end() if match.end() > match.start() else _next_character(searched, match.end())
    if len(searched) != len(subject):
        origins = _original_offsets(subject)
        spans = [(origins[start], origins[end]) for start, end in spans]
    return tuple([subject[start:end] for start, end in spans])


def _next_character(text: bytes, offset: int) -> int:
    offset += 1
    while offset < len(text) and 0x80 <= text[offset] < 0xC0:
        offset += 1
    return offset


def _original_offsets(subject: bytes) -> list[int]:
    """For each offset into the subject's valid text, where an invalid byte takes three, the subject's own."""
    effort.spend_on(subject, 32)
    offsets: list[int] = []
    position = 0
    for character in subject.decode(errors="surrogateescape"):
        is_invalid = ord(character) in _ESCAPED_BYTES
        width = 3 if is_invalid else len(character.encode())
        offsets += [position] * width
        position += 1 if is_invalid else width
    return [*offsets, position]


def valid_text(data: bytes) -> str:
    """Decodes UTF-8 as Go does, with one U+FFFD for each invalid byte."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        effort.spend_on(data, 8)
        return data.decode(errors="surrogateescape").translate(_ESCAPED_BYTES)
