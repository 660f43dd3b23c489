"""The request half of a `tcp:` block, with an entry of `inputs:` for each `send:`.

send: "PING"        {data: PING}
send: "\\x00\\x01"    {type: hex, data: "0001"}
read greeting       {read: 65536, name: READ1}
"""

import re
from collections.abc import Sequence

from policyql import ir
from policyql.analysis.verdicts import may_hold
from policyql.backends.nuclei.expressions import quoting
from policyql.backends.nuclei.expressions.quoting import is_inert
from policyql.backends.nuclei.expressions.scope import READ, DslScope
from policyql.backends.nuclei.requests import fields
from policyql.backends.nuclei.requests.fields import Piece
from policyql.backends.target import Document

_READ_BYTES = 65536


def lower_request(
    request: ir.TcpRequest, run: ir.Run, listed: Sequence[ir.Expression], scope: DslScope
) -> Document:
    """Gives the block's request fields. Only http steps have `listed` paths."""
    inputs = _dialogue(request, scope) if request.reads else _plain(request, run, scope)
    block: Document = {"inputs": inputs} if inputs else {}
    scheme = "tls://" if request.tls else ""
    block["host"] = [scheme + fields.placeholder("Hostname")]
    if request.port is not None:
        block["port"] = str(request.port)
    return block | ({"read-size": _READ_BYTES} if request.ends_with_read else {"read-all": True})


def _inputs(sends: Sequence[ir.Expression], scope: DslScope) -> list[Document]:
    return [_input(pieces) for send in sends if (pieces := fields.pieces_of(send, scope))]


def _plain(request: ir.TcpRequest, run: ir.Run, scope: DslScope) -> list[Document]:
    inputs = _inputs(request.sends, scope)
    if not may_hold(run, {"body": b""}, scope.is_filled):
        # `read-all` loses all that it has read when the peer resets the connection. An input's read keeps
        # what has arrived, but abandons the step if nothing comes.
        inputs = inputs or [{}]
        inputs[-1]["read"] = _READ_BYTES
    return inputs


def _dialogue(request: ir.TcpRequest, scope: DslScope) -> list[Document]:
    """A `read` rides on the input before it. nuclei always reads once more, so that serves for the last."""
    named_reads = request.reads[:-1] if request.ends_with_read else request.reads
    inputs: list[Document] = []
    sent = 0
    for turn, position in enumerate(named_reads, 1):
        inputs += _inputs(request.sends[sent:position], scope) or [{}]
        inputs[-1] |= {"read": _READ_BYTES, "name": f"{READ}{turn}"}
        sent = position
    return inputs + _inputs(request.sends[sent:], scope)


def _input(pieces: list[Piece]) -> Document:
    """One entry of `inputs:`, in hex unless it is plain: nuclei expands the placeholders of text twice."""
    fits_one_field = len(pieces) <= fields.MOST_PLACEHOLDERS
    if fits_one_field and all(map(_is_plain, pieces)) and not fields.may_hold_marker(pieces):
        texts = [
            piece.decode() if isinstance(piece, bytes) else fields.placeholder(piece.code) for piece in pieces
        ]
        return {"data": "".join(texts)}
    digits: list[Piece] = [
        piece.hex().encode() if isinstance(piece, bytes) else piece._replace(code=f"hex_encode({piece.code})")
        for piece in pieces
    ]
    return {"type": "hex", "data": fields.write(digits)}


def _is_plain(piece: Piece) -> bool:
    """Whether the piece is printable, and cannot hold, begin or end a placeholder."""
    if not isinstance(piece, bytes):
        return is_inert(piece.shape)
    would_crash = re.search(quoting.BACKSLASH_BEFORE_CLOSER, piece)
    is_misread = quoting.has_marker(piece) or piece.endswith(b"{") or would_crash
    return quoting.is_printable(piece, b"\t\r\n") and not is_misread
