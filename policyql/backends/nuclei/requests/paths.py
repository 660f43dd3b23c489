"""Joins a step's path to the target's base path, and encodes it as `policyql.functions.paths` does.

For the target `http://host/app/`, `GET "/a b/" + name` must ask for `/app/a%20b/` and then the name.
Known text is encoded here. Inserted text is wrapped in DSL that encodes it at scan time, unless its shape
shows that there is nothing to encode:

    {{BaseURL}}/a%20b/{{Name}}         if `name` holds only letters
    {{BaseURL}}/a%20b/{{<encoder>}}    if it may hold anything

The path and the query have different encodings, so the work is to know on which side of `?` a piece is.
"""

import re

from policyql import ir
from policyql.backends.nuclei.expressions.escaping import escape, escaped_by
from policyql.backends.nuclei.expressions.quoting import choice, substitution
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.requests.fields import (
    Inserted,
    Piece,
    as_one,
    merged,
    pieces_of,
    placeholder,
    shape_of,
    write,
)
from policyql.functions import shapes
from policyql.functions.codecs import UNFINISHED_ESCAPE
from policyql.functions.paths import encode_path, encode_query, encode_request_target
from policyql.ir.rewrite import substitute

_BASE = shapes.made_of(b"/")
_ENCODED = shapes.made_of(range(0x21, 0x7F))
# The base path without and with its final slash. `BaseURL` has its escapes decoded; these two keep them.
_BASE_ENDS_IN_SLASH = 'BaseURL =~ "^[^#]*/(#|$)"'
_TRIMMED_BASE = substitution('Path + "/" + ' + choice(_BASE_ENDS_IN_SLASH, '""', "File"), "/+$|^/(/)", "$1")
_WHOLE_BASE = "(" + _TRIMMED_BASE + " + " + choice(_BASE_ENDS_IN_SLASH, '"/"', '""') + ")"


def paths_of(step: ir.Step, request: ir.HttpRequest) -> list[ir.Expression]:
    """The path of each attempt."""
    if step.loop is None:
        return [request.path]
    names = [variable.name for variable in step.loop.variables]
    return [substitute(request.path, dict(zip(names, row, strict=True))) for row in step.loop.rows]


def url(request: ir.HttpRequest, scope: DslScope) -> tuple[str, list[Piece]]:
    """An entry of `path:`: the placeholder for the base, and what follows it."""
    path = _rooted(pieces_of(request.path, scope))
    encoded = _encoded(path, scope)
    if request.root:
        # With no path, this asks for `/` too.
        base, encoded = "RootURL", [] if encoded == [b"/"] else encoded
    elif write(encoded).startswith("/"):
        # nuclei drops the base's final slash by itself, but only before a literal slash.
        base = "BaseURL"
    else:
        base = _base_before(path, "BaseURL", 'trim_suffix(BaseURL, "/")', scope)
    return placeholder(base), encoded


def request_target(request: ir.HttpRequest, is_unsafe: bool, scope: DslScope) -> list[Piece]:
    """The target of a raw request line, base path included, as nuclei's own merging is turned off."""
    path = _rooted(pieces_of(request.path, scope))
    base: list[Piece] = (
        [] if request.root else [Inserted(_base_before(path, _WHOLE_BASE, _TRIMMED_BASE, scope), _BASE)]
    )
    if not request.verbatim:
        path = _encoded(path, scope)
    if not is_unsafe:
        return (base + path) or [b"/"]
    is_more_than_slash = path and isinstance(path[0], bytes) and re.match(rb"/\S", path[0])
    if is_more_than_slash:
        return base + path
    # In `unsafe` mode a lone slash is sent as nothing. It survives before a `?`, which nuclei then drops.
    target = as_one(base + path)
    return [Inserted(substitution(target.code, r"^/?$|^\?", "/?"), target.shape)]


def _rooted(path: list[Piece]) -> list[Piece]:
    """With a slash in front where one is missing, so that no value can change the host."""
    shape = shape_of(path)
    if shape.first <= frozenset(b"/?"):
        return path
    if not shape.may_be_empty and shape.first.isdisjoint(b"/?"):
        return merged([b"/", *path])
    rooted = shape._replace(alphabet=shape.alphabet | {ord("/")}, first=frozenset(b"/?"))
    return [Inserted(substitution(as_one(path).code, "^[^/?]", "/$0"), rooted)]


def _base_before(path: list[Piece], whole: str, trimmed: str, scope: DslScope) -> str:
    """Code for the base path: `trimmed`, without its final slash, unless `path` is empty."""
    if not path:
        return whole
    if shape_of(path).may_be_empty:
        return choice(f'{scope.share(as_one(path).code)} == ""', whole, trimmed)
    return trimmed


def _encoded(path: list[Piece], scope: DslScope) -> list[Piece]:
    """Encodes piece by piece, for as long as it is known whether a piece is in the path or the query."""
    if _needs_no_encoding(shape_of(path)):
        return path
    result: list[Piece] = []
    for position, piece in enumerate(path):
        is_last = position == len(path) - 1
        if isinstance(piece, bytes) and b"?" in piece:
            return [*result, encode_request_target(piece), *map(_in_query, path[position + 1 :])]
        if isinstance(piece, bytes) and (is_last or not _ends_inside_escape(piece)):
            result.append(encode_path(piece))
        elif isinstance(piece, Inserted) and not piece.shape.stray_percent and not piece.shape.may_hold(b"?"):
            result.append(_in_path(piece))
        else:
            # Where the query starts, or whether a `%` is an escape, shows only in the joined text.
            return result + _in_path_and_query(as_one(path[position:]), scope)
    return result


def _ends_inside_escape(text: bytes) -> bool:
    return bool(re.search(UNFINISHED_ESCAPE, text))


def _needs_no_encoding(shape: shapes.Shape) -> bool:
    return not shape.stray_percent and not shape.may_hold(escaped_by(encode_path).translate(None, b"%?"))


def _in_path_and_query(text: Inserted, scope: DslScope) -> list[Piece]:
    """Encodes text that may hold the `?`, by splitting it there at scan time."""
    if not text.shape.may_hold(b"?"):
        return [_in_path(text)]
    code = scope.share(text.code)
    before, after = substitution(code, r"(?s)\?.*", ""), substitution(code, "^[^?]*", "")
    return [_in_path(text._replace(code=before)), _in_query(text._replace(code=after))]


def _in_path(text: Inserted) -> Inserted:
    """Encodes text that stands before the query."""
    if _needs_no_encoding(text.shape):
        return text
    code = escape(text.code, encode_path)
    if text.shape.may_hold(b"%"):
        # An escape that the text already had must not be escaped again.
        code = substitution(code, "%25([0-9A-Fa-f]{2})", "%$1")
    return Inserted(code, _ENCODED)


def _in_query(piece: Piece) -> Piece:
    """Encodes text that stands in the query."""
    if isinstance(piece, bytes):
        return encode_query(piece)
    if piece.shape.may_hold(escaped_by(encode_query)):
        return Inserted(escape(piece.code, encode_query), _ENCODED)
    return piece
