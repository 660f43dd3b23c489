"""Reads requests from a socket and spells answers, byte for byte."""

import gzip
import re
import socket
import zlib
from http import HTTPStatus
from pathlib import Path

from policyql.evaluator.messages import (
    Answer,
    HttpMessage,
    Message,
    Server,
    first_header,
    header_values,
    without_headers,
)
from policyql.evaluator.responses import may_have_body, reason_phrase

_REQUEST_LINE = re.compile(rb"([!-~]+) ([^\n]*) HTTP/[0-9.]+\r?\n")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\n")
_BLOCK_BYTES = 65536
_FRAMING = ("Content-Length", "Transfer-Encoding")


class Reader:
    """What a peer has sent. A wait ends when the peer closes, or is silent for `patience` seconds."""

    def __init__(self, connection: socket.socket, patience: float) -> None:
        self.connection = connection
        self.patience = patience
        self.data = bytearray()
        self.closed = False

    def more(self) -> bool:
        """Waits for more data, and says whether any came."""
        self.connection.settimeout(self.patience)
        try:
            chunk = self.connection.recv(_BLOCK_BYTES)
        except TimeoutError:
            return False
        except OSError:
            chunk = b""
        self.data += chunk
        self.closed = not chunk
        return bool(chunk)

    def fill(self, size: int) -> None:
        """Reads until the data is that long, or no more comes."""
        while len(self.data) < size and self.more():
            pass

    def receives(self, expected: bytes) -> bool:
        """Whether the data comes to be `expected`. It stops waiting as soon as it differs."""
        while self.data != expected and expected.startswith(self.data) and self.more():
            pass
        return self.data == expected

    def drain(self) -> None:
        """Reads until no more comes."""
        while self.more():
            pass

    def past(self, pattern: re.Pattern[bytes], start: int = 0) -> int:
        """The offset after the next match, or after all the data if none arrives."""
        while not (found := pattern.search(self.data, start)):
            if not self.more():
                return len(self.data)
        return found.end()


def has_unread_bytes(connection: socket.socket) -> bool:
    """Whether the local peer has yet to read what was sent to it. Only Linux tells; elsewhere it is false."""
    try:
        ports = (connection.getpeername()[1], connection.getsockname()[1])
        table = Path("/proc/net/tcp").read_bytes()
    except OSError:
        return False
    # The peer's row: its address, ours, the state, and the bytes queued for sending and for reading.
    row = re.search(rb":%04X \w+:%04X 01 \w+:(\w+)" % ports, table)
    return row is not None and int(row[1], 16) > 0


def starts_like_http(reader: Reader) -> bool:
    reader.past(_LINE_END)
    return _REQUEST_LINE.match(reader.data) is not None


def read_request(reader: Reader, origin: str) -> HttpMessage:
    """Call only after `starts_like_http`. A request that stops short is returned as far as it came."""
    body_start = reader.past(_END_OF_HEAD)
    head = bytes(reader.data[:body_start])
    request_line = _REQUEST_LINE.match(head)
    assert request_line is not None
    lines = (line.removesuffix(b"\r") for line in head[request_line.end() :].split(b"\n"))
    fields = (line.partition(b":") for line in lines if line)
    headers = tuple((name.decode("latin-1"), value.strip(b" \t")) for name, _, value in fields)
    declared = first_header(headers, "Content-Length")
    if first_header(headers, "Transfer-Encoding").lower() == b"chunked":
        body = _read_chunks(reader, body_start)
    else:
        # Bytes beyond the declared length stay in the body, so that a wrong length shows.
        reader.fill(body_start + (int(declared[:18]) if declared.isdigit() else 0))
        body = bytes(reader.data[body_start:])
    return HttpMessage(request_line[1].decode(), request_line[2], headers, body, origin)


def _read_chunks(reader: Reader, offset: int) -> bytes:
    body = bytearray()
    while True:
        start = reader.past(_LINE_END, offset)
        digits = re.match(rb"[0-9A-Fa-f]+", reader.data[offset:start])
        size = int(digits[0], 16) if digits else 0
        offset = start + size + len(b"\r\n")
        reader.fill(offset)
        if not size:
            return bytes(body)
        body += reader.data[start : start + size]


def encoding_bodies(server: Server) -> Server:
    """For a server whose bodies are what the rule should read, under headers pasted from a real response."""

    def encoded(message: Message) -> Answer | None:
        answer = server(message)
        return _as_declared(answer) if answer and isinstance(message, HttpMessage) else answer

    return encoded


def _as_declared(answer: Answer) -> Answer:
    """Compresses and frames the body as the answer's headers say."""
    headers, body = answer.headers, answer.body
    match first_header(headers, "Content-Encoding").strip().lower():
        case b"gzip":
            body = gzip.compress(body)
        case b"deflate":
            body = zlib.compress(body)
        case b"br":
            body = _stored_as_brotli(body)
        case b"zstd":
            body = _stored_as_zstd(body)
    declared, *others = {value.strip() for value in header_values(headers, "Content-Length")} or {b""}
    # A body that is shorter than declared is read all the same, so only a length that cuts it is put right.
    if declared.isdigit() and not others and int(declared[:18]) < len(body):
        headers = (*without_headers(headers, "content-length"), ("Content-Length", b"%d" % len(body)))
    if first_header(headers, "Transfer-Encoding").strip().lower() == b"chunked":
        body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
    return answer._replace(headers=headers, body=body)


def _blocks(body: bytes) -> list[bytes]:
    return [body[start : start + _BLOCK_BYTES] for start in range(0, len(body), _BLOCK_BYTES)]


def _stored_as_brotli(body: bytes) -> bytes:
    """Uncompressed meta-blocks (RFC 7932, 11.1), which need no compressor."""
    uncompressed = 1 << 19
    blocks = (((len(block) - 1) << 3 | uncompressed).to_bytes(3, "little") + block for block in _blocks(body))
    return b"\x0c" + b"".join(blocks) + b"\x03"


def _stored_as_zstd(body: bytes) -> bytes:
    """A frame of raw blocks (RFC 8878, 3.1.1), the last of them empty."""
    blocks = ((len(block) << 3).to_bytes(3, "little") + block for block in _blocks(body))
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(blocks) + b"\x01\x00\x00"


def stays_open(request: HttpMessage, answer: Answer) -> bool:
    """Whether the answer's own Connection header lets another request follow, and its end is plain to see."""
    wishes = header_values(answer.headers, "Connection")
    if not wishes or answer.reset or answer.status < HTTPStatus.OK:
        return False
    if any(b"close" in wish.lower() for wish in (*wishes, first_header(request.headers, "Connection"))):
        return False
    return (
        not may_have_body(request.method, answer.status)
        or first_header(answer.headers, "Transfer-Encoding").strip().lower() == b"chunked"
        or first_header(answer.headers, "Content-Length").strip() == b"%d" % len(answer.body)
    )


def spell_response(request: HttpMessage, answer: Answer) -> bytes:
    """The end of the connection ends the body, so the client sees no header that the answer lacks."""
    headers = list(answer.headers)
    has_body = may_have_body(request.method, answer.status)
    ends_before_close = not has_body or any(first_header(answer.headers, name) for name in _FRAMING)
    is_last_request = first_header(request.headers, "Connection").lower() == b"close"
    closes = answer.status != HTTPStatus.SWITCHING_PROTOCOLS and not stays_open(request, answer)
    if ends_before_close and closes and not is_last_request:
        # Otherwise the client might put its next request on a connection that is about to close.
        headers.append(("Connection", b"close"))
    lines = [f"HTTP/1.1 {answer.status:03} {reason_phrase(answer.status)}".encode()]
    lines += [name.encode("latin-1") + b": " + value for name, value in headers]
    return b"\r\n".join([*lines, b"", answer.body if has_body else b""])
