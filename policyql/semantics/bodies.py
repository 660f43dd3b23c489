"""`form:`, `json:` and `multipart:`. Each becomes a plain body and a Content-Type, so no target knows them.

`form: { "user": name, "n": 2 }` becomes `"user=" + url_encode(name) + "&n=2"`. An encoding is left out where
the value's shape shows that it would change nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from policyql import ir
from policyql.diagnostics import Edit, either, quoted
from policyql.functions import codecs, shapes
from policyql.functions.text import as_text
from policyql.ir import Type, build
from policyql.ir.walk import known_text, parts_of, text_of
from policyql.semantics.typer import Typer
from policyql.semantics.values import Typed, WrittenList
from policyql.source import Span
from policyql.syntax import nodes

Piece = bytes | ir.Expression | None

_UNRESERVED = frozenset(shapes.ALPHANUMERIC + b"-_.!~*'()")
_JSON_SPECIALS = b'"\\' + bytes(range(32))
_FILE_KEYS = ("filename", "content_type", "body")


class EncodedBody(NamedTuple):
    content_type: ir.Expression
    body: ir.Expression


def encode_body(field: nodes.Field, typer: Typer) -> EncodedBody:
    """After an error, pieces are missing."""
    return BODY_FIELDS[field.name.text](field.value, typer)


def _joined(pieces: Iterable[Piece], span: Span) -> ir.Expression:
    parts = [build.text(piece, span) if isinstance(piece, bytes) else piece for piece in pieces if piece]
    return build.concat(parts, span)


def _separated(groups: Iterable[list[Piece]], separator: bytes) -> list[Piece]:
    return [piece for group in groups for piece in (separator, *group)][1:]


def _report_not_a_map(value: nodes.Expression, what: str, typer: Typer) -> None:
    help = f'write `{what}: {{ "key": value }}`; to send text as it is, use `body:`'
    typer.report.error("type-mismatch", value.span, f"`{what}:` takes a map", help)


def _entries(value: nodes.Expression, what: str, typer: Typer) -> Iterator[tuple[bytes, nodes.Expression]]:
    if not isinstance(value, nodes.Mapping):
        _report_not_a_map(value, what, typer)
        return
    for key, item in value.entries:
        if isinstance(key, nodes.Name):
            fix = Edit(key.span, f'"{key.text}"')
            typer.report.error("type-mismatch", key.span, "a key is a string", f"write {fix.text}", fix)
        elif constant := typer.constant(key, Type.STRING, "a key"):
            yield text_of(constant), item


def _field_values(written: nodes.Expression, typer: Typer) -> Iterator[ir.Expression]:
    """A string or an int; a list repeats the field."""
    typed = typer.value_or_list(written)
    for item in typed.items if isinstance(typed, WrittenList) else [typed]:
        if item and not isinstance(item, WrittenList) and item.type is Type.INT:
            yield build.call("string", [item], item.span)
        elif text := typer.require(item, Type.STRING, "a field's value"):
            yield text


def _encoded(
    text: ir.Expression, function: str, is_needed: Callable[[shapes.Shape], bool], typer: Typer
) -> list[Piece]:
    """Both encodings work byte by byte, so each part of a string can have its own."""
    return [
        build.call(function, [part], part.span) if is_needed(typer.scope.shape(part)) else part
        for part in parts_of(text)
    ]


def _form(written: nodes.Expression, typer: Typer) -> EncodedBody:
    def is_needed(shape: shapes.Shape) -> bool:
        return not shape.alphabet <= _UNRESERVED

    pairs: list[list[Piece]] = [
        [codecs.url_encode(key), b"=", *_encoded(value, "url_encode", is_needed, typer)]
        for key, item in _entries(written, "form", typer)
        for value in _field_values(item, typer)
    ]
    content_type = build.text(b"application/x-www-form-urlencoded", written.span)
    return EncodedBody(content_type, _joined(_separated(pairs, b"&"), written.span))


def _json(written: nodes.Expression, typer: Typer) -> EncodedBody:
    if not isinstance(written, nodes.Mapping | nodes.ListOf):
        _report_not_a_map(written, "json", typer)
    body = _joined(_json_syntax(written, typer), written.span)
    return EncodedBody(build.text(b"application/json", written.span), body)


def _json_syntax(written: nodes.Expression, typer: Typer) -> list[Piece]:
    match written:
        case nodes.Mapping():
            members: list[list[Piece]] = [
                [b'"', codecs.json_escape(key), b'":', *_json_syntax(item, typer)]
                for key, item in _entries(written, "json", typer)
            ]
            return [b"{", *_separated(members, b","), b"}"]
        case nodes.ListOf(items):
            return [b"[", *_separated((_json_syntax(item, typer) for item in items), b","), b"]"]
        case nodes.Name("null") if "null" not in typer.scope.visible:
            return [b"null"]
        case nodes.Decimal(text):
            whole, _, fraction = text.partition(".")
            return [f"{int(whole)}.{fraction}".encode()]
        case nodes.Negate(nodes.Decimal() as magnitude):
            return [b"-", *_json_syntax(magnitude, typer)]
    return _json_value(typer.value_or_list(written), typer)


def _json_value(value: Typed | None, typer: Typer) -> list[Piece]:
    if value is None:
        return []
    if isinstance(value, WrittenList):
        return [b"[", *_separated((_json_value(item, typer) for item in value.items), b","), b"]"]
    if value.type is Type.INT:
        return [build.call("string", [value], value.span)]
    if isinstance(value, ir.Constant) and value.type is Type.BOOL:
        return [b"true" if value.value else b"false"]
    if value.type is Type.STRING and as_text(known_text(*parts_of(value))) is not None:
        escaped = _encoded(value, "json_escape", lambda shape: shape.may_hold(_JSON_SPECIALS), typer)
        return [b'"', *escaped, b'"']
    if value.type is Type.BOOL:
        typer.report_not_constant(value, "a bool in JSON", "write `true` or `false`")
    else:
        what = "text that is not UTF-8" if value.type is Type.STRING else f"a value of type `{value.type}`"
        help = "use a string, an int, `true`, `false`, `null`, a written list or a map"
        typer.report.error("type-mismatch", value.span, f"JSON cannot hold {what}", help)
    return []


def _multipart(written: nodes.Expression, typer: Typer) -> EncodedBody:
    span = written.span
    parts = []
    for key, item in _entries(written, "multipart", typer):
        head: list[Piece] = [
            b'Content-Disposition: form-data; name="',
            _quotable(build.text(key, span), typer),
            b'"',
        ]
        if isinstance(item, nodes.Mapping):
            parts.append(_joined([*head, *_file(item, typer)], span))
        else:
            parts += [_joined([*head, b"\r\n\r\n", value], span) for value in _field_values(item, typer)]
    boundary = _boundary(parts, span, typer)
    pieces = [piece for part in parts for piece in (b"--", boundary, b"\r\n", part, b"\r\n")]
    content_type = _joined([b"multipart/form-data; boundary=", boundary], span)
    return EncodedBody(content_type, _joined([*pieces, b"--", boundary, b"--\r\n"], span))


def _file(written: nodes.Mapping, typer: Typer) -> list[Piece]:
    """What follows a part's name."""
    given: dict[str, ir.Expression | None] = {}
    for key, item in _entries(written, "multipart", typer):
        name = key.decode(errors="replace")
        if name not in _FILE_KEYS:
            help = f"its keys are {either(_FILE_KEYS, 'and')}"
            typer.report.error("unknown-field", item.span, f"a file has no {quoted(key)}", help)
        else:
            given[name] = typer.expect(item, Type.STRING, f"a file's `{name}`")
    pieces: list[Piece] = []
    if filename := given.get("filename"):
        pieces += [b'; filename="', _quotable(filename, typer), b'"']
    if content_type := given.get("content_type"):
        pieces += [b"\r\nContent-Type: ", _quotable(content_type, typer, b"\r\n")]
    elif filename:
        pieces.append(b"\r\nContent-Type: application/octet-stream")
    return [*pieces, b"\r\n\r\n", given.get("body")]


def _quotable(text: ir.Expression, typer: Typer, specials: bytes = b'"\r\n') -> ir.Expression:
    """Percent-encodes what would end a part's header, as browsers do."""
    for special in specials:
        if typer.scope.shape(text).may_hold([special]):
            old, new = build.text(bytes([special]), text.span), build.text(b"%%%02X" % special, text.span)
            text = build.call("replace", [text, old, new], text.span)
    return text


def _boundary(parts: list[ir.Expression], span: Span, typer: Typer) -> ir.Expression:
    """A text that no part holds. If a computed value could hold any, the hash of such values is added."""
    pieces = [piece for part in parts for piece in parts_of(part)]
    fixed = known_text(*pieces)
    stem = b"PolicyqlBoundary"
    if stem in fixed:
        stem += codecs.digest("md5", fixed)
    computed = [piece for piece in pieces if not isinstance(piece, ir.Constant)]
    if not any(typer.scope.shape(piece).may_hold(b"P") for piece in computed):
        return build.text(stem, span)
    return _joined([stem, build.call("md5", [build.concat(computed, span)], span)], span)


BODY_FIELDS: Mapping[str, Callable[[nodes.Expression, Typer], EncodedBody]] = {
    "form": _form,
    "json": _json,
    "multipart": _multipart,
}
