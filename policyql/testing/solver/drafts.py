"""A response that is put together from demands on its parts."""

import json
import re
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from policyql.evaluator import Answer
from policyql.functions.json_field import parse_path

# "line" starts a line of its own. "first" is anywhere, but ahead of the others, as `extract` needs.
Placement = Literal["whole", "start", "end", "line", "first", "anywhere"]
_ORDER = ("start", "first", "line", "anywhere", "end")
_HEADER_LINE = re.compile(rb"(?s)([A-Za-z][\w-]*):[ \t]*(.*)")
# A client acts on these, and does not just pass them on.
FRAMING = ("content-length", "content-encoding", "transfer-encoding", "connection")


class Piece(NamedTuple):
    text: bytes
    place: Placement = "anywhere"


# Keyed by whoever asked for the piece, so that a later demand replaces an earlier one.
Pieces = dict[object, Piece]


class ResponseDraft:
    def __init__(self) -> None:
        self.status = 200
        self.delay = 0
        self.callbacks: tuple[str, ...] = ()
        self.body: Pieces = {}
        # Text for the header block as a whole, and for the values of single headers.
        self.head: Pieces = {}
        self.headers: dict[str, Pieces] = {}
        self.fields: dict[bytes, Any] = {}

    def answer(self) -> Answer:
        headers = [(name, _joined(pieces, b" ")) for name, pieces in self.headers.items() if pieces]
        headers += [header for piece in self.head.values() for header in header_lines(piece)]
        body = _document(self.fields, self.body) if self.fields else _joined(self.body, b"\n")
        return Answer(self.status, tuple(headers), body, self.delay, self.callbacks)


def header_lines(piece: Piece) -> list[tuple[str, bytes]]:
    """Headers that put the text into the header block. What reads as a header line becomes one."""
    headers = []
    for index, line in enumerate(re.split(rb"[\r\n]+", piece.text)):
        named = _HEADER_LINE.fullmatch(line)
        is_line = index or piece.place == "line" or re.match(rb"[A-Z][a-z]+(?:-[A-Z][a-z]*)*: \S", line)
        if named and is_line and named[1].lower().decode() not in FRAMING:
            headers.append((named[1].decode(), named[2]))
        elif line:
            headers.append(("Via", line if line == line.strip() else b"-%b-" % line))
    return headers


def _joined(pieces: Pieces, separator: bytes) -> bytes:
    whole = [piece.text for piece in pieces.values() if piece.place == "whole"]
    ordered = sorted(pieces.values(), key=lambda piece: 0 if whole else _ORDER.index(piece.place))
    return whole[-1] if whole else separator.join(dict.fromkeys(piece.text for piece in ordered))


def _document(fields: dict[bytes, Any], words: Pieces) -> bytes:
    document: Any = None
    for path, value in fields.items():
        document = _with_field(document, parse_path(path) or (), deepcopy(value))
    members = [member for piece in words.values() if (member := _as_member(piece.text))]
    if not isinstance(document, dict | list):
        return b"{%b}" % b",".join(members) if members else json.dumps(document).encode()
    text = json.dumps(document, separators=(",", ":")).encode()
    if isinstance(document, list):
        return text[:-1] + b",{%b}]" % b",".join(members)
    # Of two members with one name the later counts, so the fields come last.
    return b"{" + b",".join([*members, text[1:]])


def _with_field(node: Any, path: tuple[str | int, ...], value: Any) -> Any:
    if not path:
        return node if isinstance(node, dict | list) else value
    key = path[0]
    if isinstance(key, int):
        node = node if isinstance(node, list) else []
        node += [None] * (key + 1 - len(node))
    else:
        node = node if isinstance(node, dict) else {}
        node.setdefault(key, None)
    node[key] = _with_field(node[key], path[1:], value)
    return node


def _as_member(word: bytes) -> bytes:
    """A member of a JSON object that holds the word byte for byte."""
    for before in (b"", b'"', b'"w":', b'"w":[', b'"w":{'):
        for after in (b"", b"1", b":1", b'"', b'":1', b"}", b"]", b"1}", b":1}", b'"}', b"1}]", b"}]"):
            try:
                json.loads(b"{%b%b%b}" % (before, word, after))
            except ValueError:
                continue
            return before + word + after
    return b""
