"""Reads a response's head as scanners do, where `http.client` is stricter or stops early."""

import http.client
import io
import re
from collections.abc import Iterator

from policyql import limits
from policyql.evaluator.messages import Headers, header_values, without_headers
from policyql.evaluator.responses import reason_phrase

_HEAD_BYTES = limits.MIB
_CHUNK_LINE_BYTES = 4096
_FRAMING = ("connection", "content-length", "transfer-encoding")
# Interim responses, such as 103 Early Hints. 101 is final.
_INTERIM = tuple(b"%d" % status for status in range(100, 200) if status != 101)


class LiveResponse(http.client.HTTPResponse):
    """`fields` holds every header. The base class sees only those that frame the body."""

    fields: Headers = ()
    has_usual_status_line = True

    def begin(self) -> None:
        """Reads the real head, and then lets the base class read a cut-down copy of it."""
        stream, lines = self.fp, self._lines()
        while True:
            status_line = next(lines)
            if not status_line.startswith(b"HTTP/"):
                raise http.client.HTTPException
            self.fields = _fields(lines)
            if not status_line.partition(b" ")[2].startswith(_INTERIM):
                break
        if status_line.startswith(b"HTTP/1.0"):
            # HTTP/1.0 has no chunks, so Go takes the body as it comes.
            self.fields = without_headers(self.fields, "transfer-encoding")
        framing = [
            b"%b: %b" % (name.encode(), value) for name, value in self.fields if name.lower() in _FRAMING
        ]
        self.fp = io.BufferedReader(io.BytesIO(b"\r\n".join([status_line, *framing, b"", b""])))
        try:
            super().begin()
        finally:
            self.fp = stream
        self.has_usual_status_line = (
            status_line.decode("latin-1") == f"HTTP/1.1 {self.status} {reason_phrase(self.status)}"
        )
        if self.will_close and not _says_close(self.fields):
            # nuclei writes this header for any answer that ends its connection.
            self.fields = (("Connection", b"close"), *self.fields)

    def _read_next_chunk_size(self) -> int:
        """The base class takes a malformed size for an early end, after which a body would be judged."""
        line = self.fp.readline(_CHUNK_LINE_BYTES)
        if not line.endswith(b"\n") and len(line) < _CHUNK_LINE_BYTES:
            raise http.client.IncompleteRead(b"")
        if not (size := re.fullmatch(rb"([0-9A-Fa-f]{1,16})(?:;.*)?\s*\n", line)):
            raise http.client.HTTPException
        return int(size[1], 16)

    def _lines(self) -> Iterator[bytes]:
        """The lines of the head. Raises if the stream ends or the head grows too large."""
        room = _HEAD_BYTES
        while line := self.fp.readline(room):
            room -= len(line)
            yield line.rstrip(b"\r\n")
        raise ConnectionError if room else http.client.HTTPException


def _says_close(headers: Headers) -> bool:
    return any(b"close" in value.lower() for value in header_values(headers, "Connection"))


def _fields(lines: Iterator[bytes]) -> Headers:
    """Reads up to the empty line. An indented line continues the header before it."""
    fields: list[tuple[str, list[bytes]]] = []
    while line := next(lines):
        name, colon, value = line.partition(b":")
        if line.startswith((b" ", b"\t")) and fields:
            fields[-1][1].append(line.strip())
        elif colon:
            fields.append((name.decode("latin-1"), [value.strip()]))
        else:
            raise http.client.HTTPException
    return tuple((name, b" ".join(parts)) for name, parts in fields)
