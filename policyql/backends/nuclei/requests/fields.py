"""Writes a field of a request: the author's text where nuclei leaves it alone, placeholders elsewhere.

A field is a list of *pieces*: constant bytes, and code whose result is inserted at scan time.

    the rule        "id=" + token + "{{x"
    `pieces_of`     [b"id=", Inserted("Token"), b"{{x"]
    `write`         id={{Token}}{{<code that gives two braces>}}x

The author's braces become a placeholder too, because nuclei would take them for the start of one.
"""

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
# A constant with more misread runs than this is encoded whole.
_MOST_SPLITS = 16
# Text that nuclei would not send as written.
_MISREAD_FORMS = (
    # Braces that open a placeholder, or that would join the placeholder put after them.
    rb"\{+(?=\{|\Z|[\x00-\x1f\x7f]|\xc2\xa7|%7[Bb])\{?",
    quoting.BACKSLASH_BEFORE_CLOSER,
    # The section sign, which is its other placeholder mark.
    rb"\xc2\xa7",
    # A percent-encoded callback marker.
    rb"%7[Bb](?=%7[Bb]interactsh)",
    # An annotation.
    rb"@(?=timeout:|once)",
    # Half a CRLF.
    rb"\r(?!\n)|(?<!\r)\n",
    # Any other control character but tab.
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]",
)
_MISREAD = b"((?:" + b"|".join(_MISREAD_FORMS) + b")+)"


class Inserted(NamedTuple):
    """A string computed at scan time. The code needs no parentheses around it."""

    code: str
    shape: shapes.Shape


Piece: TypeAlias = bytes | Inserted


def pieces_of(text: ir.Expression | None, scope: DslScope) -> list[Piece]:
    """Splits a string expression into pieces. An absent one has none."""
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
    """Whether a call of `crlf` can be applied now, as only its constant parts hold line breaks."""
    return not any(
        scope.shape(part).may_hold(b"\r" if isinstance(part, ir.Constant) else b"\r\n")
        for part in parts_of(call.arguments[0])
    )


def merged(pieces: Sequence[Piece]) -> list[Piece]:
    """The same text, with empty constants dropped and adjacent ones joined."""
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
    """Joins the pieces into one DSL expression."""
    codes = [quoting.string(piece) if isinstance(piece, bytes) else piece.code for piece in pieces]
    code = " + ".join(codes) or '""'
    return Inserted(f"({code})" if len(codes) > 1 else code, shape_of(pieces))


def may_hold_marker(pieces: Sequence[Piece]) -> bool:
    """Whether the finished text may look unfinished to nuclei, which then does not send it."""
    known = b"".join(piece for piece in pieces if isinstance(piece, bytes))
    inserted = [piece for piece in pieces if isinstance(piece, Inserted)]
    # Inserted text could complete `%` or `%7` to an encoded brace.
    has_open_escape = re.search(rb"%7?(?![0-9A-Fa-f])", known)
    if inserted and has_open_escape:
        return True
    return bool(re.search(quoting.OPENER, known)) or any(p.shape.may_hold(b"{%") for p in inserted)


def write(pieces: Sequence[Piece]) -> str:
    """Gives the field's text. CRLF is written as a line break, which nuclei turns back into CRLF."""
    pieces = merged(pieces)
    split = [part for piece in pieces for part in (_split(piece) if isinstance(piece, bytes) else [piece])]
    inserted = [piece for piece in split if isinstance(piece, Inserted)]
    codes = {piece.code for piece in inserted}
    # nuclei puts a result in the first place that spells its expression, which may be the author's text.
    text_spells_code = any(
        isinstance(piece, bytes) and quoting.has_marker(piece) and any(c.encode() in piece for c in codes)
        for piece in pieces
    )
    if text_spells_code or len(inserted) > MOST_PLACEHOLDERS:
        return placeholder(quoting.call("concat", as_one(pieces).code))
    return "".join(
        piece.decode().replace("\r\n", "\n") if isinstance(piece, bytes) else placeholder(piece.code)
        for piece in split
    )


def placeholder(code: str) -> str:
    """The `{{...}}` that inserts the code's result. It turns a number into text by itself."""
    if code == CALLBACK_MARKER:
        return code.strip('"')
    if re.fullmatch(r'(?s)"(?:[^"\\]|\\.)*+"', code):
        # nuclei does not take a lone literal for an expression.
        code = f"concat({code})"
    if payload := re.fullmatch(r"\[([\w-]+)\]|to_string\(to_number\(\[([\w-]+)\]\)\)", code):
        return "{{" + (payload[1] or payload[2]) + "}}"
    number = re.fullmatch(r"to_string\((?!true\)|false\))([A-Za-z]\w*)\)", code)
    return "{{" + (number[1] if number else code) + "}}"


def _split(text: bytes) -> list[Piece]:
    """Splits a constant into text that can stand as it is, and code for what nuclei would misread."""
    runs = re.split(_MISREAD, text, maxsplit=_MOST_SPLITS + 1)
    if len(runs) > 2 * _MOST_SPLITS + 1 or as_text(text) is None:
        return [_encoded(text)]
    # `re.split` puts what the pattern matched at the odd positions.
    return [_encoded(run) if position % 2 else run for position, run in enumerate(runs) if run]


def _encoded(text: bytes) -> Inserted:
    """Code that gives these bytes without spelling them."""
    code = quoting.string(text)
    return Inserted(f'hex_decode("{text.hex()}")' if code[0] == '"' else code, shapes.of_constant(text))
