"""Writes a field of a request: the author's text where nuclei leaves it alone, placeholders elsewhere."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.quoting import CALLBACK_MARKER
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.functions import shapes
from policyql.functions.text import as_text, crlf
from policyql.ir.walk import constant_text, parts_of

# nuclei evaluates 250 placeholders in a field and sends the rest as text. A raw request is one field.
MOST_PLACEHOLDERS = 240
_MOST_SPLITS = 16
# Its markers and annotations, a brace that would join a placeholder, and controls but tab and CRLF.
_MISREAD = (
    rb"((?:\{+(?=\{|\Z|[\x00-\x1f\x7f]|\xc2\xa7|%7[Bb])\{?|\xc2\xa7|%7[Bb](?=%7[Bb]interactsh)"
    rb"|@(?=timeout:|once)"
    rb"|\r(?!\n)|(?<!\r)\n|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f])+)"
)


class Inserted(NamedTuple):
    """A string computed at scan time. The code needs no parentheses around it."""

    code: str
    shape: shapes.Shape


Piece: TypeAlias = bytes | Inserted


def pieces_of(text: ir.Expression | None, scope: DslScope) -> list[Piece]:
    pieces: list[Piece] = []
    for part in parts_of(text) if text else ():
        if (known := constant_text(part)) is not None:
            pieces += [known] if known else []
        elif isinstance(part, ir.Call) and part.function == "crlf" and _breaks_are_known(part, scope):
            inner = pieces_of(part.arguments[0], scope)
            pieces += [crlf(piece) if isinstance(piece, bytes) else piece for piece in inner]
        else:
            pieces.append(Inserted(dsl.operand(part, scope), scope.shape(part)))
    return merged(pieces)


def _breaks_are_known(call: ir.Call, scope: DslScope) -> bool:
    return not any(
        scope.shape(part).may_hold(b"\r" if isinstance(part, ir.Constant) else b"\r\n")
        for part in parts_of(call.arguments[0])
    )


def merged(pieces: Sequence[Piece]) -> list[Piece]:
    """With no empty or adjacent constants."""
    result: list[Piece] = []
    for piece in filter(None, pieces):
        if isinstance(piece, bytes) and result and isinstance(result[-1], bytes):
            result[-1] += piece
        else:
            result.append(piece)
    return result


def shape_of(pieces: Sequence[Piece]) -> shapes.Shape:
    return shapes.joined([shapes.of_constant(p) if isinstance(p, bytes) else p.shape for p in pieces])


def as_one(pieces: Sequence[Piece]) -> Inserted:
    codes = [quoting.string(piece) if isinstance(piece, bytes) else piece.code for piece in pieces]
    code = " + ".join(codes) or '""'
    return Inserted(f"({code})" if len(codes) > 1 else code, shape_of(pieces))


def may_hold_marker(pieces: Sequence[Piece]) -> bool:
    """Whether the finished text may look unfinished to nuclei, which then does not send it."""
    known = b"".join(piece for piece in pieces if isinstance(piece, bytes))
    inserted = [piece for piece in pieces if isinstance(piece, Inserted)]
    if inserted and re.search(rb"%7?(?![0-9A-Fa-f])", known):
        return True
    return bool(re.search(quoting.OPENER, known)) or any(p.shape.may_hold(b"{%") for p in inserted)


def write(pieces: Sequence[Piece]) -> str:
    """CRLF is written as a line break, because nuclei turns those of a body or raw request into CRLF."""
    pieces = merged(pieces)
    split = [part for piece in pieces for part in (_split(piece) if isinstance(piece, bytes) else [piece])]
    codes = {piece.code for piece in split if isinstance(piece, Inserted)}
    # nuclei puts a result in the first place that spells its expression, which may be the author's text.
    imitated = any(
        isinstance(piece, bytes) and quoting.has_marker(piece) and any(c.encode() in piece for c in codes)
        for piece in pieces
    )
    if imitated or sum(isinstance(piece, Inserted) for piece in split) > MOST_PLACEHOLDERS:
        return placeholder(quoting.call("concat", as_one(pieces).code))
    return "".join(
        piece.decode().replace("\r\n", "\n") if isinstance(piece, bytes) else placeholder(piece.code)
        for piece in split
    )


def placeholder(code: str) -> str:
    if code == CALLBACK_MARKER:
        return code.strip('"')
    number = re.fullmatch(r"to_string\((\w+)\)", code)
    return "{{" + (number[1] if number else code) + "}}"


def _split(text: bytes) -> list[Piece]:
    runs = re.split(_MISREAD, text, maxsplit=_MOST_SPLITS + 1)
    if len(runs) > 2 * _MOST_SPLITS + 1 or as_text(text) is None:
        return [_encoded(text)]
    # `re.split` puts what the pattern matched at the odd positions.
    return [_encoded(run) if position % 2 else run for position, run in enumerate(runs) if run]


def _encoded(text: bytes) -> Inserted:
    code = quoting.string(text)
    return Inserted(f'hex_decode("{text.hex()}")' if code[0] == '"' else code, shapes.of_constant(text))
