"""The request half of an `http:` block, in the plainest of nuclei's three modes that sends it exactly."""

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
            return not request.verbatim and request.redirects != "none" and request.max_redirects != 0
        case ir.TcpRequest():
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
        case ir.TcpRequest():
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


def fits_path_mode(request: ir.HttpRequest) -> bool:
    return (
        request.method in _PATH_METHODS
        and not request.verbatim
        # Given by `path:`, the body of these two is sent in chunks.
        and not (request.method in ("GET", "HEAD") and request.body is not None)
        and request.timeout in (None, DEFAULT_TIMEOUT)
    )


def lower_request(
    request: ir.HttpRequest, run: ir.Run, listed: Sequence[ir.Expression], scope: DslScope
) -> Document:
    """Gives the block's request fields. `listed` are the paths of `listed_paths`, if they replace the loop."""
    alternatives = listed or [request.path]
    headers = [(header.name, _trimmed(pieces_of(header.value, scope))) for header in request.headers]
    body = pieces_of(request.body, scope)
    if fits_path_mode(request):
        urls = [paths.url(request.replace(path=path), scope) for path in alternatives]
        targets = [path for _, path in urls]
        block: Document = {
            "method": request.method,
            "path": [base + fields.write(path) for base, path in urls],
        }
        block |= _beside(_distinct(headers), body)
    else:
        targets = [paths.request_target(request, scope)]
        line: list[Piece] = [f"{request.method} ".encode(), *targets[0], b" HTTP/1.1\r\n"]
        block = (
            _verbatim(line, headers, body, scope) if request.verbatim else _raw(request, line, headers, body)
        )
        block["disable-path-automerge"] = True
    if any(map(fields.may_hold_marker, [*targets, *(value for _, value in headers), body])):
        block["skip-variables-check"] = True
    if follows_redirects(request):
        block["redirects" if request.redirects == "any" else "host-redirects"] = True
        if request.max_redirects not in (None, DEFAULT_MAX_REDIRECTS):
            block["max-redirects"] = request.max_redirects
    if len(alternatives) > 1 or follows_redirects(request):
        block["stop-at-first-match"] = True
    return block


def _trimmed(value: list[Piece]) -> list[Piece]:
    if value and isinstance(value[0], bytes):
        value = [value[0].lstrip(b" \t"), *value[1:]]
    if value and isinstance(value[-1], bytes):
        value = [*value[:-1], value[-1].rstrip(b" \t")]
    return fields.merged(value)


def _beside(headers: Headers, body: list[Piece]) -> Document:
    """Go trims these header values, and sends nothing if one holds a control character."""
    block: Document = {"headers": {name: fields.write(value) for name, value in headers}} if headers else {}
    return block | ({"body": fields.write(body)} if body else {})


def _raw(request: ir.HttpRequest, line: list[Piece], headers: Headers, body: list[Piece]) -> Document:
    """A header that nuclei's parser would change, or act on, goes beside the raw text."""
    # nuclei removes one final CRLF from the body, unless it finds a multipart Content-Type.
    spare = [b"\r\n"] if shape_of(body).may_hold(b"\n") else []
    inside: Headers = []
    outside: Headers = []
    for name, value in _with_host(_distinct(headers)):
        shape = shape_of(value)
        plain = shape.is_ascii and not shape.may_hold(_CONTROLS)
        (inside if plain and not (spare and "Content-Type" in name) else outside).append((name, value))
    text = _raw_text(line, inside, [*body, *spare])
    if request.timeout is not None and request.timeout != DEFAULT_TIMEOUT:
        seconds, rest = divmod(request.timeout, 1000)
        text = (f"@timeout: {request.timeout}ms\n" if rest else f"@timeout: {seconds}s\n") + text
    return {"raw": [text]} | _beside(outside, [])


def _verbatim(line: list[Piece], headers: Headers, body: list[Piece], scope: DslScope) -> Document:
    headers = _with_host([(name, _checked(value, scope)) for name, value in headers])
    if body and not {"content-length", "transfer-encoding"} & {name.lower() for name, _ in headers}:
        headers.append(("Content-Length", [_length(body)]))
    return {"raw": [_raw_text(line, headers, body)], "unsafe": True}


def _raw_text(line: list[Piece], headers: Headers, body: list[Piece]) -> str:
    if _may_name_host(body) or (_may_name_host(line) and shape_of(line[:-1]).may_hold(b"\n")):
        # nuclei obeys the first `@Host:` line anywhere in the text, so inserted text could pick the host.
        line = [b"@Host: ", Inserted("RootURL", _HOSTNAME.shape), b"\r\n", *line]
    return fields.write(line + _head(headers) + body)


def _may_name_host(pieces: list[Piece]) -> bool:
    if all(isinstance(piece, bytes) for piece in pieces):
        return any(isinstance(piece, bytes) and b"@Host:" in piece for piece in pieces)
    return shape_of(pieces).may_hold(b"@")


def _checked(value: list[Piece], scope: DslScope) -> list[Piece]:
    """Trims a header value, and makes the request fail on a control character, as Go does in other modes."""
    inserted = shape_of([piece for piece in value if isinstance(piece, Inserted)])
    padded = inserted.may_hold(b" \t") or (inserted.may_be_empty and shape_of(value).may_hold(b" \t"))
    if all(isinstance(piece, bytes) for piece in value) or not (padded or inserted.may_hold(_CONTROLS)):
        return value
    whole = as_one(value)
    code = quoting.substitution(whole.code, r"^[ \t]+|[ \t]+$", "")
    if inserted.may_hold(_CONTROLS):
        code = scope.share(code)
        control = quoting.quote(HEADER_CONTROLS.decode())
        code = quoting.choice(f"{code} =~ {control}", 'hex_decode("not sent")', code)
    return [whole._replace(code=code)]


def _length(body: list[Piece]) -> Piece:
    known = sum(len(piece) for piece in body if isinstance(piece, bytes))
    inserted = [piece for piece in body if isinstance(piece, Inserted)]
    if not inserted:
        return b"%d" % known
    return Inserted(f"to_string({known} + len({as_one(inserted).code}))", shapes.made_of(b"0123456789"))


def _with_host(headers: Headers) -> Headers:
    return (
        headers if any(name.lower() == "host" for name, _ in headers) else [("Host", [_HOSTNAME]), *headers]
    )


def _head(headers: Headers) -> list[Piece]:
    lines = ([name.encode() + (b": " if value else b":"), *value, b"\r\n"] for name, value in headers)
    return [*(piece for line in lines for piece in line), b"\r\n"]


def _distinct(headers: Headers) -> Headers:
    """nuclei keeps one value for each spelling of a name and sorts by spelling, so repeats differ in case."""
    groups: dict[str, Headers] = {}
    for header in headers:
        groups.setdefault(header[0].lower(), []).append(header)
    managed = {name.lower(): name for name in _MANAGED}
    return [
        (spelling, value)
        for key, group in groups.items()
        for spelling, (_, value) in zip(
            _spellings(managed.get(key, group[0][0]), len(group)), group, strict=False
        )
    ]


def spelling_count(name: str) -> int:
    return 1 << sum(map(str.isalpha, name))


def _spellings(name: str, count: int) -> Iterator[str]:
    """`count` spellings in sorted order, `name` among them."""
    letters = [position for position, character in enumerate(name) if character.isalpha()]
    own = int("0" + "".join(str(int(name[position].islower())) for position in letters), 2)
    start = max(0, min(own, spelling_count(name) - count))
    for index in range(start, start + count):
        characters = list(name.upper())
        for bit, position in enumerate(reversed(letters)):
            if index >> bit & 1:
                characters[position] = characters[position].lower()
        yield "".join(characters)
