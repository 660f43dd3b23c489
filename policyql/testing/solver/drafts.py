"""A response that is put together from demands on its parts."""

import json
import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Literal, NamedTuple, TypeAlias

from policyql import ir
from policyql.evaluator import Answer
from policyql.evaluator.messages import first_header
from policyql.evaluator.responses import canonical_name
from policyql.functions.json_field import parse_path, parse_segments
from policyql.functions.tls import OLDER_CIPHER, VERSIONS, Handshake

JsonPath: TypeAlias = tuple[str | int, ...]

# "line" starts a line of its own. "first" is anywhere, but ahead of the others, as `extract` needs.
Placement = Literal["whole", "start", "at", "end", "line", "first", "anywhere"]
_ORDER = ("start", "at", "first", "line", "anywhere", "end")
# For a `read` that only has to get something.
_ANY_MESSAGE = b"ready\r\n"
_MEDIA_TYPE = re.compile(rb"(?:text|application|image)/[\w.+-]+")
_HEADER_LINE = re.compile(rb"(?s)([A-Za-z][\w-]*):[ \t]*(.*)")
# A client acts on these, and does not just pass them on.
FRAMING = ("content-length", "content-encoding", "transfer-encoding", "connection")


class Piece(NamedTuple):
    text: bytes
    place: Placement = "anywhere"
    # Where a piece that is placed "at" starts. Elsewhere it tells apart equal pieces that must all stay.
    offset: int = 0


# Keyed by whoever asked for the piece, so that a later demand replaces an earlier one.
Pieces = dict[object, Piece]
# The key of a list's first item.
FIRST_ITEM = "first item"


class ResponseDraft:
    def __init__(self, request: ir.Request) -> None:
        self._request = request
        self.status = 200
        self.delay = 0
        self.callbacks: tuple[str, ...] = ()
        self.callback_body: Pieces = {}
        self.body: Pieces = {}
        # Text for the whole header block, for the values of single headers, and for their further lines.
        self.head: Pieces = {}
        self.headers: dict[str, Pieces] = {}
        self.header_items: dict[str, Pieces] = {}
        # JSON values by path, and the items of a path that holds `[]`.
        self.fields: dict[bytes, Any] = {}
        self.field_items: dict[bytes, Pieces] = {}
        # In a dialogue, the text for each `read`.
        self.turns: dict[int, Pieces] = {}
        self.handshake = HandshakeDraft(request) if isinstance(request, ir.TlsRequest) else None

    def answer(self) -> Answer:
        """Of a dialogue, all its messages joined."""
        if self.handshake:
            return Answer(handshake=self.handshake.finished())
        callback_body = joined(self.callback_body, b"\n")
        return Answer(
            self.status, self._headers(), b"".join(self.messages()), self.delay, self.callbacks,
            callback_body=callback_body,
        )  # fmt: skip

    def messages(self) -> list[bytes]:
        """What the peer says in each turn. Only a dialogue has more than one."""
        request = self._request
        if not isinstance(request, ir.TcpRequest) or not request.reads:
            fields = list(self._all_fields())
            return [_document(fields, self.body) if fields else joined(self.body, b"\n")]
        turns = [dict(self.turns.get(turn, {})) for turn in range(1, len(request.reads) + 1)]
        turns += [] if request.ends_with_read else [{}]
        for key, piece in self.body.items():
            turns[0 if piece.place in ("start", "at") else -1][key] = piece
        texts = [joined(pieces, b"\n") for pieces in turns]
        return [text or _ANY_MESSAGE for text in texts[: len(request.reads)]] + texts[len(request.reads) :]

    def _headers(self) -> tuple[tuple[str, bytes], ...]:
        headers = [(name, joined(pieces, b" ")) for name, pieces in self.headers.items() if pieces]
        headers += [(name, each.text) for name, items in self.header_items.items() for each in items.values()]
        for name, value in (header for piece in self.head.values() for header in header_lines(piece)):
            is_second_type = name == "Content-Type" and first_header(tuple(headers), name)
            headers.append(("Via" if is_second_type and _MEDIA_TYPE.fullmatch(value) else name, value))
        return tuple([(canonical_name(name) if name.islower() else name, value) for name, value in headers])

    def _all_fields(self) -> Iterator[tuple[JsonPath, Any]]:
        for path, items in self.field_items.items():
            segments = parse_segments(path) or ()
            # The items go into the last array on the way.
            last = max((at for at, segment in enumerate(segments) if segment is None), default=-1)
            for index, piece in enumerate(items.values()):
                numbered = [(index if at == last else 0) if s is None else s for at, s in enumerate(segments)]
                yield tuple(numbered), piece.text.decode(errors="replace")
        for path, value in self.fields.items():
            yield parse_path(path) or (), value


class HandshakeDraft:
    def __init__(self, request: ir.TlsRequest) -> None:
        self.versions = [
            each.encode() for each in VERSIONS if request.min_version <= each <= request.max_version
        ]
        self.version = self.versions[-1]
        self.cipher = b""
        self.days_left = Handshake().cert_days_left
        self.texts: dict[str, Pieces] = {"cert_subject": {}, "cert_issuer": {}, "cert_sha256": {}}
        self.names: Pieces = {FIRST_ITEM: Piece(Handshake().cert_names[0])}

    def finished(self) -> Handshake:
        usual = Handshake()
        subject, issuer = (_name(self.texts[field]) for field in ("cert_subject", "cert_issuer"))
        return Handshake(
            self.version,
            self.cipher or (usual.cipher if self.version == b"1.3" else OLDER_CIPHER),
            subject or usual.cert_subject,
            issuer or usual.cert_issuer,
            tuple(piece.text for piece in self.names.values()),
            self.days_left,
            joined(self.texts["cert_sha256"], b"") or usual.cert_sha256,
        )


def _name(pieces: Pieces) -> bytes:
    """A certificate's subject or issuer, which is made of attributes."""
    text = joined(pieces, b", " if all(b"=" in each.text for each in pieces.values()) else b" ")
    return text if not text or re.match(rb"[A-Za-z]+=", text) else b"CN=" + text


def header_lines(piece: Piece) -> list[tuple[str, bytes]]:
    """Headers that put the text into the header block. What reads as a header line becomes one."""
    headers = []
    for index, line in enumerate(re.split(rb"[\r\n]+", piece.text)):
        named = _HEADER_LINE.fullmatch(line)
        is_line = index or piece.place == "line" or re.match(rb"[A-Z][a-z]+(?:-[A-Z][a-z]*)*: \S", line)
        if named and is_line and named[1].lower().decode() not in FRAMING:
            headers.append((named[1].decode(), named[2]))
        elif _MEDIA_TYPE.fullmatch(line):
            headers.append(("Content-Type", line))
        elif line:
            headers.append(("Via", line if line == line.strip() else b"-%b-" % line))
    return headers


def joined(pieces: Pieces, separator: bytes) -> bytes:
    if whole := [piece.text for piece in pieces.values() if piece.place == "whole"]:
        return whole[-1]
    ordered = sorted(pieces.values(), key=lambda piece: _ORDER.index(piece.place))
    loose = dict.fromkeys((each.text, each.offset) for each in ordered if each.place not in ("start", "at"))
    head = bytearray(max((each.text for each in ordered if each.place == "start"), key=len, default=b""))
    for text, _, offset in (each for each in ordered if each.place == "at"):
        head = head.ljust(offset, b"-")
        head[offset : offset + len(text)] = text
    return separator.join(filter(None, [bytes(head), *(text for text, _ in loose)]))


def _document(fields: list[tuple[JsonPath, Any]], words: Pieces) -> bytes:
    document: Any = None
    for path, value in fields:
        document = _with_field(document, path, deepcopy(value))
    starts_as_list = any(_is_opening(each) and each.text == b"[" for each in words.values())
    if starts_as_list and not isinstance(document, dict | list):
        document = [{}]
    members = [
        member for piece in words.values() if not _is_opening(piece) and (member := _as_member(piece.text))
    ]
    if not isinstance(document, dict | list):
        return b"{%b}" % b",".join(members) if members else json.dumps(document).encode()
    text = json.dumps(document, separators=(",", ":")).encode()
    if isinstance(document, list):
        return text[:-1] + b",{%b}]" % b",".join(members) if members else text
    # Of two members with one name the later counts, so the fields come last.
    return b"{" + b",".join([*members, text[1:]])


def _is_opening(piece: Piece) -> bool:
    return piece.place in ("start", "line") and piece.text in (b"[", b"{")


def _with_field(node: Any, path: JsonPath, value: Any) -> Any:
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
