"""Works back from the text that an expression should give to the part of a response that it reads."""

from collections.abc import Iterator, Sequence

from policyql import ir
from policyql.functions import codecs
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import subexpressions, text_of
from policyql.testing.solver.drafts import Piece, Pieces, Placement, ResponseDraft
from policyql.testing.solver.goals import StepTerm
from policyql.testing.solver.stage import Staging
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


def as_piece(found: Witness, otherwise: Placement = "anywhere") -> Piece:
    if found.at_start:
        return Piece(found.text, "whole" if found.at_end else "start")
    return Piece(found.text, "end" if found.at_end else "line" if found.own_line else otherwise)


def place(stage: Staging, subject: StepTerm, key: object, piece: Piece | None, variant: int) -> None:
    """Puts the piece into the subject, or with None takes out what was put there under `key`.

    This is a good guess and no more: the caller looks at what came of it.
    """
    subject = stage.formula.resolved(subject)
    match subject.expression:
        case ir.Call(function) as call if BUILTINS[function].group is Group.RESPONSE:
            _place_in_response(stage.edit(subject.step), call, key, piece, variant)
        case ir.Call("string", (ir.Call("status"),)) if piece and piece.text.isdigit():
            stage.edit(subject.step).status = int(piece.text.ljust(3, b"0"))
        case _:
            for operand, operand_key, operand_piece in _undone(stage, subject, key, piece, variant):
                place(stage, subject.part(operand), operand_key, operand_piece, variant)


def _place_in_response(
    draft: ResponseDraft, call: ir.Call, key: object, piece: Piece | None, variant: int
) -> None:
    match call:
        case ir.Call("body"):
            _put(draft.body, key, piece)
        case ir.Call("headers"):
            _put(draft.head, key, piece)
        case ir.Call("content_type"):
            _put(draft.headers.setdefault("content-type", {}), key, piece)
        case ir.Call("header" | "header_values" | "has_header", (name,)):
            _put(draft.headers.setdefault(text_of(name).decode().lower(), {}), key, piece)
        case ir.Call("title"):
            _put(draft.body, "title", Piece(b"<title>%b</title>" % piece.text) if piece else None)
        case ir.Call("json", (path,)) if piece:
            text = piece.text.decode(errors="replace")
            draft.fields[text_of(path)] = _CONTAINERS.get(text, text) if variant else text
        case ir.Call("json", (path,)):
            draft.fields.pop(text_of(path), None)


def _undone(
    stage: Staging, subject: StepTerm, key: object, piece: Piece | None, variant: int
) -> Iterator[tuple[ir.Expression, object, Piece | None]]:
    """Undoes one operation: yields an operand, a key, and what to put there for the result to hold `piece`.

    For `hex(body)` and `1f8b`, that is `body` and those two bytes. An unknown operation yields nothing.
    """
    match subject.expression:
        case ir.Call("extract", (inner, ir.Constant(bytes(pattern)))):
            if piece is None:
                yield inner, pattern, None
            elif found := witness(pattern, b"" if piece is FILLER else piece.text, variant):
                yield inner, pattern, as_piece(found, "first")
        case ir.Call("or_else", options):
            for option in [options[variant % 2]] if piece else options:
                yield option, key, piece
        case ir.Call("replace", (inner, *both)):
            old, new = (stage.value(subject.part(each)) for each in both)
            yield inner, key, piece._replace(text=piece.text.replace(new, old)) if piece and new else piece
        case ir.Call(function, (inner, *_)) if function in _PASSING_ON:
            yield inner, key, piece
        case ir.Call(function, (inner,)) if function in _INVERSES:
            yield inner, key, piece._replace(text=_INVERSES[function](piece.text)) if piece else None
        case ir.Concat(parts):
            for part in _parts_to_change(parts, piece, variant):
                yield part, key, piece


def _parts_to_change(
    parts: Sequence[ir.Expression], piece: Piece | None, variant: int
) -> list[ir.Expression]:
    """A piece goes into one part of a concatenation, and is taken out of them all."""
    steerable = [part for part in parts if reads_response(part)]
    if piece is None or not steerable:
        return steerable
    if piece.place in ("start", "line"):
        return steerable[:1]
    return [steerable[(-1 - variant) % len(steerable)]]


def _put(pieces: Pieces, key: object, piece: Piece | None) -> None:
    pieces.pop(key, None)
    if piece:
        pieces[key] = piece
