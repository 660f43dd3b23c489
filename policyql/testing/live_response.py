"""Reads a response's head as scanners do, where `http.client` is stricter or stops early."""

import http.client
import io
from collections.abc import Iterator

from policyql import limits
from policyql.evaluator.messages import Headers

_HEAD_BYTES = limits.MIB
_FRAMING = ("connection", "content-length", "transfer-encoding")
# Interim responses, such as 103 Early Hints. 101 is final.
_INTERIM = tuple(b"%d" % status for status in range(100, 200) if status != 101)


class LiveResponse(http.client.HTTPResponse):
    """`fields` holds every header. The base class sees only those that frame the body."""

    fields: Headers = ()

    def begin(self) -> None:
        stream, lines = self.fp, self._lines()
        while True:
            status_line = next(lines)
            if not status_line.startswith(b"HTTP/"):
                raise http.client.HTTPException
            self.fields = _fields(lines)
            if not status_line.partition(b" ")[2].startswith(_INTERIM):
                break
        framing = [
            b"%b: %b" % (name.encode(), value) for name, value in self.fields if name.lower() in _FRAMING
        ]
        self.fp = io.BufferedReader(io.BytesIO(b"\r\n".join([status_line, *framing, b"", b""])))
        try:
            super().begin()
        finally:
            self.fp = stream

    def _lines(self) -> Iterator[bytes]:
        room = _HEAD_BYTES
        while line := self.fp.readline(room):
            room -= len(line)
            yield line.rstrip(b"\r\n")
        raise ConnectionError if room else http.client.HTTPException


def _fields(lines: Iterator[bytes]) -> Headers:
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
