"""The request half of a `tcp:` block."""

from collections.abc import Sequence

from policyql import ir
from policyql.analysis.verdicts import may_hold
from policyql.backends.nuclei.expressions import quoting
from policyql.backends.nuclei.expressions.quoting import is_inert
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.requests import fields
from policyql.backends.nuclei.requests.fields import Piece
from policyql.backends.target import Document

_FIRST_READ_BYTES = 65536


def lower_request(
    request: ir.TcpRequest, run: ir.Run, listed: Sequence[ir.Expression], scope: DslScope
) -> Document:
    """Gives the block's request fields. Only http steps have `listed` paths."""
    needs_text = not may_hold(run, {"body": b""}, scope.is_filled)
    inputs = [_input(pieces) for send in request.sends if (pieces := fields.pieces_of(send, scope))]
    if needs_text:
        # `read-all` loses all that it has read when the peer resets the connection. An input's read keeps
        # what has arrived, but abandons the step if nothing comes.
        inputs[-1:] = [(inputs[-1] if inputs else {}) | {"read": _FIRST_READ_BYTES}]
    block: Document = {"inputs": inputs} if inputs else {}
    scheme = "tls://" if request.tls else ""
    block["host"] = [scheme + fields.placeholder("Hostname")]
    if request.port is not None:
        block["port"] = str(request.port)
    return block | {"read-all": True}


def _input(pieces: list[Piece]) -> Document:
    """nuclei renders plain data twice and cannot be told to send text that looks unfinished."""
    if (
        not fields.may_hold_marker(pieces)
        and len(pieces) <= fields.MOST_PLACEHOLDERS
        and all(map(_is_plain, pieces))
    ):
        return {
            "data": "".join(
                p.decode() if isinstance(p, bytes) else fields.placeholder(p.code) for p in pieces
            )
        }
    digits: list[Piece] = [
        piece.hex().encode() if isinstance(piece, bytes) else piece._replace(code=f"hex_encode({piece.code})")
        for piece in pieces
    ]
    return {"type": "hex", "data": fields.write(digits)}


def _is_plain(piece: Piece) -> bool:
    if not isinstance(piece, bytes):
        return is_inert(piece.shape)
    return quoting.is_printable(piece, b"\t\r\n") and not quoting.has_marker(piece) and piece[-1:] != b"{"
