"""A request's path. xray encodes nothing that a placeholder inserts, so CEL does."""

import re
from functools import cache, lru_cache

from policyql import ir
from policyql.backends.xray import habits
from policyql.backends.xray.expressions import cel, text
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.lowering import Lowerer
from policyql.backends.xray.expressions.regexp2 import GROUP
from policyql.backends.xray.placeholders import template
from policyql.backends.xray.refusal import UnsupportedError
from policyql.functions.codecs import UNFINISHED_ESCAPE
from policyql.functions.paths import encode_path, encode_query, encode_request_target
from policyql.ir.walk import field_span

# The units of work that a value in a path takes besides its text.
_VALUE_COST = 512


def lower_path(request: ir.HttpRequest, scope: Lowerer) -> str:
    pieces = scope.pieces(request.path)
    encoded = _encoded(pieces, request, scope)
    if request.verbatim and [piece.text for piece in encoded] != [piece.text for piece in pieces]:
        message = "xray cannot be told to send a path without encoding it"
        help = "percent-encode the path yourself, or compile for nuclei"
        raise UnsupportedError(field_span(request, "verbatim", request.span), message, help)
    if ord("?") in cel.concat(pieces).shape.first and not request.root:
        habits.warn_of_bare_query(request.path.span, scope.context.report)
    written = template(_after_slash(encoded), "path", request.path.span, scope.context.variables)
    return "^/" + written if request.root else "/" + written


def _encoded(pieces: list[Cel], request: ir.HttpRequest, scope: Lowerer) -> list[Cel]:
    encoded, in_query, is_warned = [], False, False
    for position, piece in enumerate(pieces):
        if isinstance(constant := piece.constant, bytes):
            encoded.append(cel.data(encode_query(constant) if in_query else encode_request_target(constant)))
            in_query |= b"?" in constant
            # The value that follows may or may not complete the escape.
            is_unsure = position + 1 < len(pieces) and bool(re.search(UNFINISHED_ESCAPE, constant))
        else:
            encoded.append(_encoded_value(piece, in_query))
            scope.context.work.spend(_VALUE_COST + len(encoded[-1].text))
            is_unsure = piece.shape.stray_percent or piece.shape.may_hold(b"?")
        if is_unsure and not in_query and not is_warned:
            is_warned = True
            habits.warn_of_path_value(request.path.span, scope.context.report)
    return encoded


@lru_cache(maxsize=64)
def _encoded_value(value: Cel, in_query: bool) -> Cel:
    return text.percent_encode(value if in_query else text.mend_escapes(value), _kept(in_query))


@cache
def _kept(in_query: bool) -> frozenset[int]:
    encode = encode_query if in_query else encode_path
    return frozenset(byte for byte in range(256) if len(encode(bytes([byte]))) == 1).union(b"%?")


def _after_slash(pieces: list[Cel]) -> list[Cel]:
    """xray's path must be written with a literal slash, so one at the start of the value is taken off."""
    first, *rest = pieces
    if isinstance(first.constant, bytes):
        return [cel.data(first.constant.removeprefix(b"/")), *rest]
    if ord("/") not in cel.concat(pieces).shape.first:
        return pieces
    # The slash may come from any piece up to the first that cannot be empty.
    filled = next((at for at, piece in enumerate(pieces) if not piece.shape.may_be_empty), len(pieces))
    return [text.group_of(f"^/?(?P<{GROUP}>.*)", cel.concat(pieces[: filled + 1])), *pieces[filled + 1 :]]
