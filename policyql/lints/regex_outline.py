r"""The least that a text must hold to match a valid RE2 pattern, so that lints can weigh it as plain text.

The outline of `^(Larkspur|admin) v\d{2}.*` is `admin v00 `: the less specific option, the fewest repeats, a
`0` for a character from a narrow class, and a space where nearly anything may stand.
"""

from itertools import pairwise
from math import ceil
from typing import NamedTuple, assert_never

from policyql import effort
from policyql.lints.specificity import weight_of
from policyql.regex.parser import parse
from policyql.regex.tree import (
    Alternation,
    Anchor,
    Character,
    CharacterClass,
    Concatenation,
    Repetition,
    Subpattern,
    fold,
    walk,
)

# More bytes than this are specific whatever they say.
_KEPT = 256
_FROM_WIDE_CLASS, _FROM_NARROW_CLASS = b" ", b"0"
_WIDE_CLASSES = (r"\S", r"\D", r"\W", r"[\s\S]", r"[\w\W]")


class Outline(NamedTuple):
    # The least specific match, in UTF-8.
    text: bytes
    # Whether the pattern mentions the start of the text or of a line.
    anchored: bool
    # Whether a `.` or a negated class may repeat without end.
    has_wildcard: bool
    # The classes that are written in brackets and stand for one character.
    single_classes: tuple[bytes, ...]


@effort.memoized(1024)
def outline(pattern: bytes) -> Outline:
    root = parse(pattern)
    nodes = walk(root)
    endless = [node.body for node in nodes if isinstance(node, Repetition) and node.most is None]
    # In a walk, what is repeated comes straight after its `Repetition`.
    unrepeated = [node for before, node in pairwise(nodes) if not isinstance(before, Repetition)]
    classes = [node.written for node in unrepeated if isinstance(node, CharacterClass)]
    return Outline(
        text=fold(root, _least_text),
        anchored=Anchor.TEXT_START in nodes or Anchor.LINE_START in nodes,
        has_wildcard=any(map(_is_wide, endless)),
        single_classes=tuple(written.encode() for written in classes if written.startswith("[")),
    )


def _least_text(node: Subpattern, inner: list[bytes]) -> bytes:
    match node:
        case Character():
            return _utf8(node.code)
        case CharacterClass():
            return _stand_in(node)
        case Anchor():
            return b""
        case Repetition():
            return _repeated(node, inner[0])
        case Concatenation():
            return b"".join(inner)[:_KEPT]
        case Alternation():
            return inner[0] if len(inner) == 1 else min(inner, key=weight_of)
        case _:
            assert_never(node)


def _repeated(repetition: Repetition, body: bytes) -> bytes:
    if repetition.least == 0:
        # A gap that may be empty still parts the words on either side.
        return body if body == _FROM_WIDE_CLASS else b""
    # Any sentence holds a run of a few letters, so four of them count as one.
    count = ceil(repetition.least / 4) if _is_any_letter(repetition.body) else repetition.least
    return (body * count)[:_KEPT]


def _stand_in(node: CharacterClass) -> bytes:
    """`[Aa]` and `[.]` are ways to write one character. Any other class gets a placeholder."""
    if _is_wide(node) or node.written == r"\s":
        return _FROM_WIDE_CLASS
    if not node.names and all(low == high for low, high in node.ranges):
        members = {_utf8(code).lower() for code, _ in node.ranges}
        if len(members) == 1:
            return members.pop()
    return _FROM_NARROW_CLASS


def _is_wide(node: Subpattern) -> bool:
    return isinstance(node, CharacterClass) and (node.negated or node.written in _WIDE_CLASSES)


def _is_any_letter(node: Subpattern) -> bool:
    return isinstance(node, CharacterClass) and (node.written == r"\w" or "a-z" in node.written)


def _utf8(code: int) -> bytes:
    # RE2 accepts an escape for a surrogate.
    return chr(code).encode(errors="surrogatepass")
