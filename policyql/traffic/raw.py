"""HTTP messages as text, as proxies and scanners print them."""

import re

from policyql.evaluator import Answer
from policyql.evaluator.messages import Headers, first_header
from policyql.functions.http import is_token
from policyql.traffic.saved import Saved, TrafficError, decoded_answer, saved_request

_REQUEST_LINE = rb"([!-~]+) +(\S.*?) +HTTP/[0-9.]+ *"
_STATUS_LINE = rb"HTTP/[0-9.]+ ([0-9]{3})\b.*"


def starts_like_a_request(data: bytes) -> bool:
    return bool(re.fullmatch(_REQUEST_LINE, data.lstrip().partition(b"\n")[0].rstrip(b"\r")))


def read_request(data: bytes, origin: str | None = None) -> Saved:
    """Without `origin`, the host is that of the request line or of the Host header."""
    line, headers, body = _split(data)
    parts = re.fullmatch(_REQUEST_LINE, line)
    if parts is None:
        raise TrafficError("a request does not start with a method, a path and a version")
    method, target = parts[1].decode(), parts[2]
    if absolute := re.match(rb"(?i)https?://[^/?]+", target):
        origin, target = absolute[0].decode(errors="replace"), target[absolute.end() :] or b"/"
    origin = origin or "http://" + (first_header(headers, "Host").decode(errors="replace") or "localhost")
    saved = saved_request(method, origin, headers, body)
    return saved._replace(request=saved.request._replace(target=target))  # type: ignore[call-arg]


def read_exchange(data: bytes) -> Saved:
    """A request in a text file, and its answer if that follows it."""
    request, *response = re.split(rb"(?m)^(?=HTTP/[0-9.]+ [0-9]{3}\b)", data, maxsplit=1)
    # An editor ends the file with a line break, which is no part of a body that has only one line.
    head, gap, body = _partition(request)
    trimmed = body.rstrip(b"\r\n")
    body = body if b"\n" in trimmed else trimmed
    if re.search(rb"(?im)^transfer-encoding: *chunked", head):
        body = _joined_chunks(body)
    saved = read_request(head + gap + body)
    return saved._replace(answer=read_response(response[0]) if response else None)


def read_response(data: bytes) -> Answer:
    """The body has been decompressed, and its chunks joined."""
    line, headers, body = _split(data)
    parts = re.fullmatch(_STATUS_LINE, line)
    if parts is None:
        raise TrafficError("a response does not start with a version and a status")
    return decoded_answer(int(parts[1]), headers, body)


def _joined_chunks(body: bytes) -> bytes:
    """A body that is not in chunks stays as it is: some programs join them, and keep the header."""
    chunks: list[bytes] = []
    position, size_line = 0, re.compile(rb"\s*([0-9A-Fa-f]{1,8})(?:;.*)?(?:\r?\n|\Z)")
    while found := size_line.match(body, position):
        if (size := int(found[1], 16)) == 0:
            return b"".join(chunks)
        position = found.end() + size
        chunks.append(body[found.end() : position])
    return body


def _partition(data: bytes) -> tuple[bytes, bytes, bytes]:
    """The head, the empty line and the body."""
    head, gap, body, *_ = *re.split(rb"(\r?\n\r?\n)", data.lstrip(), maxsplit=1), b"", b""
    return head, gap, body


def _split(data: bytes) -> tuple[bytes, Headers, bytes]:
    head, _, body = _partition(data)
    first, *lines = re.split(rb"\r?\n", head.rstrip(b"\r\n"))
    headers = []
    for number, line in enumerate(lines, 2):
        name, colon, value = line.partition(b":")
        if not (colon and is_token(name)):
            raise TrafficError(
                f"line {number} of a message is not a header; an empty line goes before a body"
            )
        headers.append((name.decode(), value.strip(b" \t")))
    return first, tuple(headers), body
