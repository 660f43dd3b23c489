r"""What a scanner's HTTP client makes of the answer that a server sent.

Both scanners use Go's client, which refuses some answers and rewrites some headers. A verbatim step uses
nuclei's own client, which is more lenient. For example:

    Sent                            An ordinary step sees             A verbatim step sees
    Pragma: no-cache                that and Cache-Control: no-cache  the same as was sent
    Connection: Upgrade, close      Connection: close                 the same as was sent
    X-A: 1\r\nX-B: 2                two headers                       two headers
    Content-Length: many            no answer                         no such header

Go takes Connection and the headers that frame the body out of the response. nuclei writes them back in its
own spelling, and that is what a rule sees here. Test replies, decoys and live answers all pass this way.
"""

import re

from policyql.evaluator.messages import Answer, Headers, first_header, header_values, without_headers
from policyql.evaluator.responses import as_received, canonical_name, may_have_body
from policyql.functions.http import REDIRECT_STATUSES
from policyql.functions.locations import location_fault
from policyql.functions.text import HEADER_CONTROLS

_SWITCHING_PROTOCOLS = 101
_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+\-.^_`|~]+")
_LENGTH = re.compile(rb"0*([0-9]{1,19})")
_CONTROL = re.compile(HEADER_CONTROLS)
_FRAMING = ("content-length", "trailer", "transfer-encoding")
_BLANKS = b" \t"


class RefusedAnswerError(Exception):
    """The client gives up on the answer. The text says what about it is wrong."""


def receive(answer: Answer, method: str, verbatim: bool = False) -> Answer:
    """Raises `RefusedAnswerError`. The Location is left to `check_location`."""
    if any(b"\n" in value for _, value in answer.headers):
        answer = _with_lines_split(answer, verbatim)
    answer = as_received(answer, method)
    if verbatim:
        named_well = [header for header in _as_nuclei_reads(answer.headers) if _NAME.fullmatch(header[0])]
    else:
        _check_status(answer.status)
        _check_headers(answer.headers)
        read = _as_go_reads(answer.headers, method, answer.status)
        named_well = [header for header in read if " " not in header[0]]
    headers = tuple(named_well)
    return answer if headers == answer.headers else answer._replace(headers=headers)


def check_location(answer: Answer) -> None:
    """Go parses a redirect's Location even if it is not going to follow it. Raises `RefusedAnswerError`."""
    is_redirect = answer.status in REDIRECT_STATUSES
    if is_redirect and (fault := location_fault(first_header(answer.headers, "Location"))):
        raise RefusedAnswerError(f"its Location has {fault}; only a verbatim step on nuclei can read it")


def _with_lines_split(answer: Answer, verbatim: bool) -> Answer:
    """A line break in a value starts another header, and an empty line starts the body."""
    head = b"".join(b"%b: %b\r\n" % (name.encode(), value) for name, value in answer.headers)
    head, body = re.split(rb"\r?\n\r?\n", head + b"\r\n" + answer.body, maxsplit=1)
    headers: list[tuple[str, list[bytes]]] = []
    for line in re.split(rb"\r?\n", head):
        name, colon, value = line.partition(b":")
        if line.startswith((b" ", b"\t")) and not verbatim:
            headers[-1][1].append(line.strip(_BLANKS))
        elif colon:
            headers.append(((name.strip() if verbatim else name).decode("latin-1"), [value.strip(_BLANKS)]))
        else:
            raise RefusedAnswerError("a line among its headers has no colon")
    joined = tuple((name, b" ".join(parts)) for name, parts in headers)
    if not header_values(answer.headers, "Content-Length"):
        body = body[: _length(first_header(joined, "Content-Length"))]
    return answer._replace(headers=joined, body=body)


def _check_status(status: int) -> None:
    if not 0 <= status <= 999:
        raise RefusedAnswerError("its status does not have three digits")
    if status // 100 == 1 and status != _SWITCHING_PROTOCOLS:
        raise RefusedAnswerError("its status is an interim one, and no final answer follows")


def _check_headers(headers: Headers) -> None:
    for name, value in headers:
        # A space in a name costs only that header.
        if not _NAME.fullmatch(name.replace(" ", "-")):
            raise RefusedAnswerError("a header's name is malformed")
        if _CONTROL.search(value):
            raise RefusedAnswerError(f"its header {name} holds a control character")


def _as_go_reads(headers: Headers, method: str, status: int) -> Headers:
    names = {name.lower() for name, _ in headers}
    if "pragma" in names and "cache-control" not in names and first_header(headers, "Pragma") == b"no-cache":
        headers += (("Cache-Control", b"no-cache"),)
    if "connection" in names and "close" in _listed(headers, "Connection"):
        headers = (*without_headers(headers, "connection"), ("Connection", b"close"))
    if names.isdisjoint(_FRAMING):
        return headers
    return without_headers(headers, *_FRAMING) + _framing(headers, method, status)


def _framing(headers: Headers, method: str, status: int) -> Headers:
    """The headers that say where the body ends, as nuclei writes them back."""
    codings = [value.lower() for value in header_values(headers, "Transfer-Encoding")]
    lengths = set(header_values(headers, "Content-Length"))
    if codings not in ([], [b"chunked"]):
        raise RefusedAnswerError("its Transfer-Encoding is not just `chunked`")
    if len(lengths) > 1:
        raise RefusedAnswerError("its Content-Length headers differ")
    length = _length(*lengths) if lengths else None
    if lengths and length is None:
        raise RefusedAnswerError("its Content-Length is not a number")
    if codings:
        return (("Transfer-Encoding", b"chunked"), *_trailer(headers))
    is_kept = length is not None and (method == "HEAD" or may_have_body(method, status))
    return (("Content-Length", b"%d" % (length or 0)),) if is_kept else ()


def _trailer(headers: Headers) -> Headers:
    names = set(_listed(headers, "Trailer"))
    if not names.isdisjoint(_FRAMING):
        raise RefusedAnswerError("its Trailer names a header that frames the body")
    return (("Trailer", ",".join(sorted(map(canonical_name, names))).encode()),) if names else ()


def _as_nuclei_reads(headers: Headers) -> Headers:
    """nuclei's own client keeps a Content-Length that is a number, and no other header that frames."""
    lengths = [_length(value) for value in header_values(headers, "Content-Length")]
    usable = [("Content-Length", b"%d" % length) for length in lengths if length is not None]
    others = [
        (name, value.replace(b"\r", b" ").strip(_BLANKS))
        for name, value in without_headers(headers, *_FRAMING)
    ]
    return (*others, *usable[:1])


def _length(value: bytes) -> int | None:
    digits = _LENGTH.fullmatch(value)
    return int(digits[1]) if digits and int(digits[1]) < 2**63 else None


def _listed(headers: Headers, name: str) -> list[str]:
    """The comma-separated words of a header, in lower case."""
    words = (word.strip(_BLANKS) for word in b",".join(header_values(headers, name)).split(b","))
    return [word.lower().decode("latin-1") for word in words if word]
