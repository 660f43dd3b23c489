"""Works back from the text that an expression should give to the part of a response that it reads."""

from policyql import ir
from policyql.functions import codecs
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import subexpressions
from policyql.testing.solver.drafts import Piece, Pieces, Place
from policyql.testing.solver.goals import Term
from policyql.testing.solver.stage import Stage
from policyql.testing.solver.witness import Witness, witness

# Asks for any text that is not empty.
FILLER = Piece(b"/w7", "first")
_PASSING_ON = ("lower", "upper", "trim", "substr", "url_decode", "url_encode", "crlf", "version")
# A field that starts with a bracket may be a string too, so both are tried.
_CONTAINERS = {"{": {"w": 7}, "[": [{}]}
_INVERSES = {
    "hex": codecs.hex_decode,
    "hex_decode": codecs.hex_encode,
    "base64": codecs.base64_decode,
    "base64_decode": codecs.base64,
}


def reads_response(expression: ir.Expression) -> bool:
    return any(
        (isinstance(part, ir.Variable) and part.kind == "capture")
        or (isinstance(part, ir.Call) and BUILTINS[part.function].group is Group.RESPONSE)
        for part in subexpressions(expression)
    )


def as_piece(found: Witness, otherwise: Place = "anywhere") -> Piece:
    if found.at_start:
        return Piece(found.text, "whole" if found.at_end else "start")
    return Piece(found.text, "end" if found.at_end else "line" if found.own_line else otherwise)


def place(stage: Stage, subject: Term, key: object, piece: Piece | None, variant: int) -> None:
    """Puts the piece into the subject, or with None takes out what was put there under `key`.

    This is a good guess and no more: the caller looks at what came of it.
    """
    subject = stage.formula.resolved(subject)

    def into(inner: ir.Expression, piece: Piece | None = piece, key: object = key) -> None:
        place(stage, subject.part(inner), key, piece, variant)

    match subject.expression:
        case ir.Call("body"):
            _put(stage.edit(subject.step).body, key, piece)
        case ir.Call("headers"):
            _put(stage.edit(subject.step).head, key, piece)
        case ir.Call("content_type"):
            _put(stage.edit(subject.step).headers.setdefault("content-type", {}), key, piece)
        case ir.Call("header" | "header_values" | "has_header", (ir.Constant(bytes(name)),)):
            _put(stage.edit(subject.step).headers.setdefault(name.decode().lower(), {}), key, piece)
        case ir.Call("title"):
            _put(stage.edit(subject.step).body, "title", piece and Piece(b"<title>%b</title>" % piece.text))
        case ir.Call("json", (ir.Constant(bytes(path)),)):
            fields = stage.edit(subject.step).fields
            if piece:
                text = piece.text.decode(errors="replace")
                fields[path] = _CONTAINERS.get(text, text) if variant else text
            else:
                fields.pop(path, None)
        case ir.Call("extract", (inner, ir.Constant(bytes(pattern)))):
            found = piece and witness(pattern, b"" if piece is FILLER else piece.text, variant)
            if found or not piece:
                into(inner, as_piece(found, "first") if found else None, pattern)
        case ir.Call("or_else", options):
            for option in [options[variant % 2]] if piece else options:
                into(option)
        case ir.Call("string", (ir.Call("status"),)) if piece and piece.text.isdigit():
            stage.edit(subject.step).status = int(piece.text.ljust(3, b"0"))
        case ir.Call("replace", (inner, *both)):
            old, new = (stage.value(subject.part(each)) for each in both)
            into(inner, piece._replace(text=piece.text.replace(new, old)) if piece and new else piece)
        case ir.Call(function, (inner, *_)) if function in _PASSING_ON:
            into(inner)
        case ir.Call(function, (inner,)) if function in _INVERSES:
            into(inner, piece and piece._replace(text=_INVERSES[function](piece.text)))
        case ir.Concat(parts) if steerable := [part for part in parts if reads_response(part)]:
            at_start = piece is not None and piece.place in ("start", "line")
            for part in (
                [steerable[0 if at_start else (-1 - variant) % len(steerable)]] if piece else steerable
            ):
                into(part)


def _put(pieces: Pieces, key: object, piece: Piece | None) -> None:
    pieces.pop(key, None)
    if piece:
        pieces[key] = piece
