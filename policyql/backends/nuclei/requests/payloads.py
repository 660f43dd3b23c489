"""A block's `payloads:`. nuclei sends the request for each row of them, and prints the row under `meta`.

One row serves just to show values, such as those that a loop in the flow has set:

    payloads: {user: ["{{User}}"]}

Several rows stand for a `for` itself; see `payload_rows`.
"""

import json
from collections.abc import Mapping, Sequence
from math import prod

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.scope import DslScope, to_text
from policyql.backends.nuclei.requests import fields
from policyql.backends.nuclei.requests.fields import Inserted, Piece
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.functions.text import as_text

# The sections of an http block in which nuclei looks for a payload's name. It drops one that is in none.
_SEARCHED = ("path", "raw", "headers", "body", "matchers", "extractors")
_OPERATORS = ("matchers-condition", "matchers", "extractors")


def value_pieces(value: ir.Expression, scope: DslScope) -> list[Piece]:
    """The text that a finding shows for the value."""
    if value.type is ir.Type.STRING:
        return fields.pieces_of(value, scope)
    if isinstance(value, ir.Constant) and isinstance(value.value, int):
        return [json.dumps(value.value).encode()]
    return [Inserted(to_text(dsl.operand(value, scope), value.type), shapes.ANYTHING)]


def write(pieces: Sequence[Piece]) -> str:
    """A payload's text. Unlike in a request, nuclei leaves its line breaks as they are."""
    match pieces:
        case [bytes(constant)] if (text := as_text(constant)) is not None and not quoting.has_marker(
            constant
        ):
            return text
    if any(isinstance(piece, bytes) and b"\r\n" in piece for piece in pieces):
        return fields.placeholder(quoting.call("concat", fields.as_one(pieces).code))
    return fields.write(pieces)


def table(columns: Mapping[str, Sequence[str]], keeps_order: bool = True) -> Document:
    """The fields that give these rows. A column of one value holds for all rows."""
    if len(columns) == 1:
        return {"payloads": {key: list(values) for key, values in columns.items()}}
    count = max(map(len, columns.values()))
    whole = {key: list(values) * (count // len(values)) for key, values in columns.items()}
    distinct = {key: list(dict.fromkeys(values)) for key, values in whole.items()}
    sizes = [len(values) for values in distinct.values()]
    is_every_combination = count == prod(sizes) == len(set(zip(*whole.values(), strict=True)))
    # nuclei combines the columns in no fixed order, which shows only if several vary.
    if count > 1 and is_every_combination and (not keeps_order or max(sizes) == count):
        return {"attack": "clusterbomb", "payloads": distinct}
    return {"attack": "pitchfork", "payloads": whole}


def with_payloads(block: Document, payload_fields: Document) -> Document:
    """The block with those fields between its request and its operators."""
    if not payload_fields:
        return block
    request = {name: value for name, value in block.items() if name not in _OPERATORS}
    operators = {name: value for name, value in block.items() if name in _OPERATORS}
    if len(block.get("path", ())) > 1:
        payload_fields = payload_fields | {"threads": 1}
    if "path" in block or "raw" in block:
        searched = json.dumps([block.get(name, "") for name in _SEARCHED], ensure_ascii=False)
        if unused := [key for key in payload_fields["payloads"] if not _is_mentioned(key, searched)]:
            operators["extractors"] = [mention(unused), *operators.get("extractors", ())]
    return request | payload_fields | operators


def _is_mentioned(key: str, searched: str) -> bool:
    """Only the forms in which a request reads a payload count, as nuclei searches other JSON than this."""
    return "{{" + key + "}}" in searched or f"[{key}]" in searched


def mention(keys: Sequence[str]) -> Document:
    """An extractor that gives nothing, and only names these payloads."""
    return {"type": "kval", "name": " ".join(keys), "internal": True}


def is_mention(operator: Document) -> bool:
    return operator.get("type") == "kval"
