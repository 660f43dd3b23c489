"""The least that a text must hold to match a valid RE2 pattern."""

import re
from typing import NamedTuple

from policyql import effort
from policyql.lints.specificity import weight_of

_PIECE = rb"""(?sx)
    (?P<quoted>\\Q.*?(?:\\E|\Z))
  | (?P<set>\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\] | \\[pP](?:\{[^}]*\}|.) | \\[dDsSwW] | \.)
  | (?P<flags>\(\?[a-zA-Z-]*\))
  | (?P<open>\((?:\?(?:P?<\w+>|[a-zA-Z-]*:))?)
  | (?P<close>\))
  | (?P<bar>\|)
  | (?P<repeat>(?:[*+?]|\{(?P<least>[0-9]+)(?:,[0-9]*)?\})\??)
  | (?P<start>\^|\\A)
  | (?P<boundary>\$|\\[bBz])
  | \\x\{?(?P<hex>(?<=\{)[0-9A-Fa-f]+|[0-9A-Fa-f]{2})\}?
  | \\(?P<octal>[0-7]{1,3})
  | \\(?P<escaped>.)
  | (?P<plain>[\xc0-\xff][\x80-\xbf]*|.)
"""
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"f": b"\f", b"v": b"\v", b"a": b"\a"}
# More than this is specific whatever it says.
_KEPT = 256


class Outline(NamedTuple):
    # The least specific match, with `0` for a character from a narrow class and a space for any other.
    text: bytes
    anchored: bool
    # Whether a `.` or a negated class may repeat without end.
    has_wildcard: bool
    # The classes that are written in brackets and stand for one character.
    single_classes: tuple[bytes, ...]


@effort.memoized(1024)
def outline(pattern: bytes) -> Outline:
    # For each open group, its alternatives so far; each is a list of pieces.
    groups: list[list[list[bytes]]] = [[[]]]
    classes: list[bytes] = []
    anchored = has_wildcard = False
    previous = b""
    for piece in re.finditer(_PIECE, pattern):
        kind, written, pieces = piece.lastgroup, piece[0], groups[-1][-1]
        if kind == "open":
            groups.append([[]])
        elif kind == "close" and len(groups) > 1:
            inner = _weakest(groups.pop())
            groups[-1][-1].append(inner)
        elif kind == "bar":
            groups[-1].append([])
        elif kind == "repeat" and pieces:
            least = int(piece["least"] or written.startswith(b"+"))
            if previous == rb"\w" or b"a-z" in previous:
                # Any sentence holds a run of a few letters.
                least = (least + 3) // 4
            has_wildcard |= written[:1] in b"*+" and _is_wide(previous)
            pieces[-1] = (pieces[-1] * least)[:_KEPT] or b" " * (pieces[-1] == b" ")
            if classes and classes[-1] is previous:
                classes.pop()
        elif kind in ("start", "boundary", "flags"):
            anchored |= kind == "start"
            pieces.append(b"")
        else:
            pieces.append(_stand_in(piece))
            if kind == "set" and written.startswith(b"["):
                classes.append(written)
        previous = written
    return Outline(_weakest(groups[0]), anchored, has_wildcard, tuple(classes))


def _weakest(alternatives: list[list[bytes]]) -> bytes:
    texts = [b"".join(pieces)[:_KEPT] for pieces in alternatives]
    return texts[0] if len(texts) == 1 else min(texts, key=weight_of)


def _is_wide(written: bytes) -> bool:
    return written in (b".", rb"\S", rb"\D", rb"\W", rb"[\s\S]", rb"[\w\W]") or written.startswith(b"[^")


def _stand_in(piece: re.Match[bytes]) -> bytes:
    written = piece[0]
    match piece.lastgroup:
        case "quoted":
            return written[2:].removesuffix(rb"\E")
        case "hex":
            return bytes([min(int(piece["hex"], 16), 255)])
        case "octal":
            return bytes([min(int(piece["octal"], 8), 255)])
        case "escaped":
            return _CONTROLS.get(piece["escaped"], piece["escaped"])
        case "set" if _is_wide(written) or written == rb"\s":
            return b" "
        case "set":
            members = set(written[1:-1].lower()) if written.startswith(b"[") else set()
            return bytes(members) if len(members) == 1 else b"0"
    return written
