"""Works back from the text that an expression should give to the part of a response that it reads."""

from collections.abc import Iterator, Sequence

from policyql import ir
from policyql.functions import codecs
from policyql.functions.http import percent_decode
from policyql.functions.table import BUILTINS, CALLBACK_DETAILS, Group
from policyql.ir.walk import constant_number, subexpressions, text_of
from policyql.testing.solver.drafts import (
    FIRST_ITEM,
    HandshakeDraft,
    Piece,
    Pieces,
    Placement,
    ResponseDraft,
    joined,
)
from policyql.testing.solver.goals import StepTerm
from policyql.testing.solver.stage import Staging
from policyql.testing.solver.witness import Witness, witness, witness_holding

# Asks for any text that is not empty.
FILLER = Piece(b"sample", "first")
LONGEST_TEXT = 2**20
# What is placed in one of these replaces all that was there.
_ONE_VALUE = ("extract", "title", "json", "base64_decode")
_PASSING_ON = (
    "lower",
    "upper",
    "trim",
    "substr",
    "url_decode",
    "html_decode",
    "json_escape",
    "crlf",
    "version",
)
# A field that starts with a bracket may be a string too, so both are tried.
_CONTAINERS = {"{": {"id": 1}, "[": [{}]}
_INVERSES = {
    "url_encode": percent_decode,
    "hex": codecs.hex_decode,
    "hex_decode": codecs.hex_encode,
    "base64": codecs.base64_decode,
    "base64_decode": codecs.base64,
}


def reads_response(expression: ir.Expression) -> bool:
    return any(
        (isinstance(part, ir.Variable) and part.kind == "capture")
        or isinstance(part, ir.Received)
        or (isinstance(part, ir.Call) and _is_answered(part))
        for part in subexpressions(expression)
    )


def _is_answered(call: ir.Call) -> bool:
    return BUILTINS[call.function].group is Group.RESPONSE or call.function in CALLBACK_DETAILS


def filler_item(index: int) -> Piece:
    """Asks for any item that differs from those before it."""
    return Piece(b"%b%d" % (FILLER.text, index + 1), "first", index) if index else FILLER


def as_piece(found: Witness, otherwise: Placement = "anywhere") -> Piece:
    if found.at_start:
        return Piece(found.text, "whole" if found.at_end else "start")
    return Piece(found.text, "end" if found.at_end else "line" if found.own_line else otherwise)


def place(stage: Staging, subject: StepTerm, key: object, piece: Piece | None, variant: int) -> None:
    """Puts the piece into the subject, or with None takes out what was put there under `key`.

    In a list, the piece is an item.
    This is a good guess and no more: the caller looks at what came of it.
    """
    subject = stage.resolved(subject)
    if subject.expression.type is ir.Type.LIST:
        _put(stage.items_of(subject), key, piece)
    elif isinstance(subject.expression, ir.Call) and subject.expression.function in _ONE_VALUE:
        piece = _with_the_others(stage.items_of(subject), key, piece, variant)
        key = subject.expression
    match subject.expression:
        case ir.Call("callback_request"):
            for draft in stage.calling_back(subject.step, variant):
                draft.callbacks = ("dns", "http")
                _put(draft.callback_body, key, piece)
        case ir.Call("callback_address"):
            # A simulated server cannot choose it.
            pass
        case ir.Call() as call if _is_answered(call):
            draft = stage.edit(subject.step)
            if draft.handshake:
                _place_in_handshake(draft.handshake, call, key, piece)
            else:
                _place_in_response(draft, call, key, piece, variant)
        case ir.Received(turn):
            _put(stage.edit(subject.step).turns.setdefault(turn, {}), key, piece)
        case ir.Item(items):
            place(stage, subject.part(items), FIRST_ITEM, piece, variant)
        case ir.Call("string", (ir.Call("status"),)) if piece and piece.text.isdigit():
            stage.edit(subject.step).status = int(piece.text.ljust(3, b"0"))
        case _:
            for operand, operand_key, operand_piece in _undone(stage, subject, key, piece, variant):
                place(stage, subject.part(operand), operand_key, operand_piece, variant)


def _with_the_others(parts: Pieces, key: object, piece: Piece | None, variant: int) -> Piece | None:
    """One value may be asked to hold several texts, as in `title contains all ["a", "b"]`."""
    if piece and (piece == FILLER or piece.place in ("whole", "at")):
        parts.clear()
        return piece
    _put(parts, key, piece)
    if len(parts) < 2:
        return next(iter(parts.values()), None)
    return Piece(joined(parts, b"" if variant % 2 else b" "))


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
        case ir.Call("header_all", (name,)):
            _put(draft.header_items.setdefault(text_of(name).decode().lower(), {}), key, piece)
        case ir.Call("json_all", (path,)):
            _put(draft.field_items.setdefault(text_of(path), {}), key, piece)
        case ir.Call("title"):
            _put(draft.body, "title", Piece(b"<title>%b</title>" % piece.text) if piece else None)
        case ir.Call("json", (path,)) if piece:
            text = piece.text.decode(errors="replace")
            draft.fields[text_of(path)] = _CONTAINERS.get(text, text) if variant else text
        case ir.Call("json", (path,)):
            draft.fields.pop(text_of(path), None)


def _place_in_handshake(draft: HandshakeDraft, call: ir.Call, key: object, piece: Piece | None) -> None:
    if call.function == "cert_names":
        _put(draft.names, key, piece)
    elif call.function in draft.texts:
        _put(draft.texts[call.function], key, piece)


def _undone(
    stage: Staging, subject: StepTerm, key: object, piece: Piece | None, variant: int
) -> Iterator[tuple[ir.Expression, object, Piece | None]]:
    """Undoes one operation: yields an operand, a key, and what to put there for the result to hold `piece`.

    For `hex(body)` and `1f8b`, that is `body` and those two bytes. An unknown operation yields nothing.
    """
    match subject.expression:
        case ir.Call("extract" | "extract_all" as function, (inner, ir.Constant(bytes(pattern)))):
            # All that ask for the first match share one, so that no other gets ahead of it.
            is_first = function == "extract" or key == FIRST_ITEM
            own_key = pattern if is_first else (pattern, key)
            if piece is None:
                yield inner, own_key, None
            elif found := _match_giving(pattern, piece, variant):
                placed = as_piece(found, "first" if is_first else "anywhere")
                yield inner, own_key, placed._replace(offset=0 if is_first else piece.offset)
        case ir.Call("substr", (inner, start, _)) if piece and (offset := constant_number(start)) is not None:
            is_fixed = offset > 0 or piece.place in ("whole", "end")
            yield (
                inner,
                key,
                Piece(piece.text, "at", max(0, min(offset, LONGEST_TEXT))) if is_fixed else piece,
            )
        case ir.Call("or_else", options) | ir.Call("if_else", (_, *options)):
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


def _match_giving(pattern: bytes, piece: Piece, variant: int) -> Witness | None:
    if piece == FILLER:
        return witness(pattern, b"", variant)
    if piece == filler_item(piece.offset):
        return witness(pattern, piece.text, variant) or witness(pattern, b"", variant + piece.offset)
    if piece.place == "whole":
        return witness(pattern, piece.text, variant)
    return witness_holding(pattern, piece.text, variant)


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
    # Of several that are the whole text, the last counts. Any other piece keeps its place.
    if piece is None or (piece.place == "whole" and key != FIRST_ITEM):
        pieces.pop(key, None)
    if piece:
        pieces[key] = piece
