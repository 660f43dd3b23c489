"""The request half of an `http:` block, in the plainest of nuclei's three modes that sends it exactly.

    GET "/a"                    path mode      method: GET, path: ["{{BaseURL}}/a"]
    GET "/a"  timeout: 30s      raw mode       raw: ["@timeout: 30s\\nGET <base>/a HTTP/1.1\\nHost: ..."]
    GET "/a"  verbatim: true    unsafe mode    raw: ["GET <base>/a HTTP/1.1\\nHost: ..."], unsafe: true

In the first two, Go's HTTP client sends the request, and checks and completes its headers. In unsafe mode
the text goes out as it stands, so the template has to do that work.
"""

from collections.abc import Iterator, Sequence
from typing import assert_never

from policyql import ir
from policyql.backends.nuclei.expressions import quoting
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.requests import fields, paths
from policyql.backends.nuclei.requests.fields import Inserted, Piece, as_one, pieces_of, shape_of
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS, DEFAULT_TIMEOUT
from policyql.ir.walk import (
    clause_expressions,
    constant_text,
    request_expressions,
    subexpressions,
    variables_in,
)

_PATH_METHODS = (
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "DELETE",
    "CONNECT",
    "OPTIONS",
    "TRACE",
    "PATCH",
    "PURGE",
    "DEBUG",
)
# Spelt any other way, these would be sent beside the one that nuclei or Go adds.
_MANAGED = (
    "Accept", "Accept-Encoding", "Accept-Language", "Authorization", "Connection", "Content-Length",
    "Content-Type", "Cookie", "Host", "Referer", "Transfer-Encoding", "User-Agent",
)  # fmt: skip
# The author of a step with no cookies did not ask for a bare request. Many servers refuse one with no
# User-Agent. If the connection stays open, the raw client waits for the body of an answer that has none.
_COOKIELESS_HEADERS = (("User-Agent", b"Mozilla/5.0"), ("Connection", b"close"))
_CONTROLS = bytes([*range(9), *range(10, 32), 127])
_HOSTNAME = Inserted("Hostname", shapes.made_of(b"."))
# A path is not written out for each row when both its bytes and the rows number more than this.
_MOST_LISTED = 64
# In that count, this stands for each part of the path that is not known text.
_TYPICAL_TEXT = b"12345678"

Headers = list[tuple[str, list[Piece]]]


def follows_redirects(request: ir.Request) -> bool:
    """Whether nuclei may follow a redirect in answer to this request."""
    match request:
        case ir.HttpRequest():
            return request.follows_redirects
        case ir.TcpRequest() | ir.TlsRequest():
            return False
        case _:
            assert_never(request)


def listed_paths(run: ir.Run) -> list[ir.Expression] | None:
    """The path of each attempt of a `for`, if nuclei can try them by itself with no loop in the flow."""
    request, loop = run.step.request, run.step.loop
    match request:
        case ir.HttpRequest():
            if not loop or run.negated or request.wait or not fits_path_mode(request):
                return None
        case ir.TcpRequest() | ir.TlsRequest():
            return None
        case _:
            assert_never(request)
    names = {variable.name for variable in loop.variables}
    _path, *other_fields = request_expressions(request)
    read_elsewhere = variables_in(*other_fields, *clause_expressions(run.step))
    if any(variable.name in names for variable in read_elsewhere):
        return None
    size = sum(len(constant_text(node) or _TYPICAL_TEXT) for node in subexpressions(request.path))
    if size > _MOST_LISTED and len(loop.rows) > _MOST_LISTED:
        return None
    return paths.paths_of(run.step, request)


def is_unsafe(request: ir.HttpRequest) -> bool:
    """Only unsafe mode sends a path unencoded, or leaves the cookies alone: `disable-cookie` does not."""
    return request.verbatim or not request.cookies


def fits_path_mode(request: ir.HttpRequest) -> bool:
    """Whether `method:` and `path:` send this request exactly, so that it needs no `raw:`."""
    body_would_be_chunked = request.method in ("GET", "HEAD") and request.body is not None
    has_own_timeout = request.timeout not in (None, DEFAULT_TIMEOUT)
    return request.method in _PATH_METHODS and not (
        is_unsafe(request) or body_would_be_chunked or has_own_timeout
    )


def lower_request(
    request: ir.HttpRequest, run: ir.Run, listed: Sequence[ir.Expression], scope: DslScope
) -> Document:
    """Gives the block's request fields. `listed` is the result of `listed_paths`, or empty."""
    headers = [(header.name, _trimmed(pieces_of(header.value, scope))) for header in request.headers]
    body = pieces_of(request.body, scope)
    if not request.cookies and not request.verbatim:
        written = {name.lower() for name, _ in headers}
        headers += [(name, [value]) for name, value in _COOKIELESS_HEADERS if name.lower() not in written]
    if fits_path_mode(request):
        urls = [paths.url(request.replace(path=path), scope) for path in listed or [request.path]]
        targets = [path for _, path in urls]
        block: Document = {
            "method": request.method,
            "path": [base + fields.write(path) for base, path in urls],
        }
        block |= _header_and_body_fields(_distinct(headers), body)
    else:
        targets = [paths.request_target(request, is_unsafe(request), scope)]
        line: list[Piece] = [f"{request.method} ".encode(), *targets[0], b" HTTP/1.1\r\n"]
        block = (
            _verbatim(line, headers, body, scope)
            if is_unsafe(request)
            else _raw(request, line, headers, body)
        )
        block["disable-path-automerge"] = True
    sent = [*targets, *(value for _, value in headers), body]
    if any(map(fields.may_hold_marker, sent)):
        block["skip-variables-check"] = True
    if follows_redirects(request):
        block |= _redirect_fields(request)
    if len(listed) > 1 or follows_redirects(request):
        block["stop-at-first-match"] = True
    return block


def _redirect_fields(request: ir.HttpRequest) -> Document:
    block: Document = {"redirects" if request.redirects == "any" else "host-redirects": True}
    if request.max_redirects not in (None, DEFAULT_MAX_REDIRECTS):
        block["max-redirects"] = request.max_redirects
    return block


def _trimmed(value: list[Piece]) -> list[Piece]:
    """The header value without the spaces and tabs that the author wrote around it."""
    if value and isinstance(value[0], bytes):
        value = [value[0].lstrip(b" \t"), *value[1:]]
    if value and isinstance(value[-1], bytes):
        value = [*value[:-1], value[-1].rstrip(b" \t")]
    return fields.merged(value)


def _header_and_body_fields(headers: Headers, body: list[Piece]) -> Document:
    """`headers:` and `body:`. Go trims these values, and sends nothing if one holds a control character."""
    block: Document = {"headers": {name: fields.write(value) for name, value in headers}} if headers else {}
    return block | ({"body": fields.write(body)} if body else {})


def _raw(request: ir.HttpRequest, line: list[Piece], headers: Headers, body: list[Piece]) -> Document:
    """The fields of raw mode. A header that nuclei's parser would change, or act on, goes in `headers:`."""
    # nuclei removes one final CRLF from the body, unless it finds a multipart Content-Type.
    spare_break = [b"\r\n"] if shape_of(body).may_hold(b"\n") else []
    inside: Headers = []
    outside: Headers = []
    for name, value in _with_host(_distinct(headers)):
        shape = shape_of(value)
        survives_parsing = shape.is_ascii and not shape.may_hold(_CONTROLS)
        may_keep_spare_break = bool(spare_break) and "Content-Type" in name
        if survives_parsing and not may_keep_spare_break:
            inside.append((name, value))
        else:
            outside.append((name, value))
    text = _raw_text(line, inside, [*body, *spare_break])
    if request.timeout is not None and request.timeout != DEFAULT_TIMEOUT:
        seconds, rest = divmod(request.timeout, 1000)
        text = (f"@timeout: {request.timeout}ms\n" if rest else f"@timeout: {seconds}s\n") + text
    return {"raw": [text]} | _header_and_body_fields(outside, [])


def _verbatim(line: list[Piece], headers: Headers, body: list[Piece], scope: DslScope) -> Document:
    """The fields of unsafe mode, with Host and Content-Length added where the step has none."""
    headers = _with_host([(name, _checked(value, scope)) for name, value in headers])
    is_framed = any(name.lower() in ("content-length", "transfer-encoding") for name, _ in headers)
    if body and not is_framed:
        headers.append(("Content-Length", [_length(body)]))
    return {"raw": [_raw_text(line, headers, body)], "unsafe": True}


def _raw_text(line: list[Piece], headers: Headers, body: list[Piece]) -> str:
    """The whole request as one entry of `raw:`."""
    line_may_break = shape_of(line[:-1]).may_hold(b"\n")
    if _may_name_host(body) or (line_may_break and _may_name_host(line)):
        # nuclei obeys the first `@Host:` line anywhere in the text, so inserted text could pick the host.
        line = [b"@Host: ", Inserted("RootURL", _HOSTNAME.shape), b"\r\n", *line]
    return fields.write(line + _head(headers) + body)


def _may_name_host(pieces: list[Piece]) -> bool:
    """Whether the finished text may hold nuclei's `@Host:` annotation."""
    if all(isinstance(piece, bytes) for piece in pieces):
        return any(isinstance(piece, bytes) and b"@Host:" in piece for piece in pieces)
    return shape_of(pieces).may_hold(b"@")


def _checked(value: list[Piece], scope: DslScope) -> list[Piece]:
    """Trims a header value, and makes the request fail on a control character, as Go does in other modes."""
    inserted = shape_of([piece for piece in value if isinstance(piece, Inserted)])
    may_be_padded = inserted.may_hold(b" \t") or (inserted.may_be_empty and shape_of(value).may_hold(b" \t"))
    is_constant = all(isinstance(piece, bytes) for piece in value)
    if is_constant or not (may_be_padded or inserted.may_hold(_CONTROLS)):
        return value
    whole = as_one(value)
    code = quoting.substitution(whole.code, r"^[ \t]+|[ \t]+$", "")
    if inserted.may_hold(_CONTROLS):
        code = scope.share(code)
        control = quoting.quote(HEADER_CONTROLS.decode())
        code = quoting.choice(f"{code} =~ {control}", 'hex_decode("not sent")', code)
    return [whole._replace(code=code)]


def _length(body: list[Piece]) -> Piece:
    """The value of Content-Length, computed at scan time if the body is."""
    known = sum(len(piece) for piece in body if isinstance(piece, bytes))
    inserted = [piece for piece in body if isinstance(piece, Inserted)]
    if not inserted:
        return b"%d" % known
    return Inserted(f"to_string({known} + len({as_one(inserted).code}))", shapes.made_of(b"0123456789"))


def _with_host(headers: Headers) -> Headers:
    """The headers, led by the target's Host unless they have one."""
    return (
        headers if any(name.lower() == "host" for name, _ in headers) else [("Host", [_HOSTNAME]), *headers]
    )


def _head(headers: Headers) -> list[Piece]:
    """The header lines, and the empty line that ends them."""
    lines = ([name.encode() + (b": " if value else b":"), *value, b"\r\n"] for name, value in headers)
    return [*(piece for line in lines for piece in line), b"\r\n"]


def _distinct(headers: Headers) -> Headers:
    """Respells repeated names in other cases: nuclei keeps one value for each spelling, and sorts them."""
    groups: dict[str, Headers] = {}
    for header in headers:
        groups.setdefault(header[0].lower(), []).append(header)
    managed = {name.lower(): name for name in _MANAGED}
    distinct: Headers = []
    for key, group in groups.items():
        first_name, _ = group[0]
        spellings = _spellings(managed.get(key, first_name), len(group))
        distinct += zip(spellings, (value for _, value in group), strict=False)
    return distinct


def spelling_count(name: str) -> int:
    """In how many ways the name can be written in upper and lower case."""
    return 1 << len([character for character in name if character.isalpha()])


def _spellings(name: str, count: int) -> Iterator[str]:
    """`count` spellings in sorted order, `name` among them: `X-a` and 2 give `X-a` and `x-A`.

    A spelling is numbered in binary, with a digit for each letter and 1 for lower case. The numbers then
    sort as the spellings do.
    """
    letters = [position for position, character in enumerate(name) if character.isalpha()]
    own_digits = "".join("1" if name[position].islower() else "0" for position in letters)
    first = max(0, min(int(own_digits or "0", 2), spelling_count(name) - count))
    for number in range(first, first + count):
        characters = list(name.upper())
        for bit, position in enumerate(reversed(letters)):
            if number & (1 << bit):
                characters[position] = characters[position].lower()
        yield "".join(characters)
