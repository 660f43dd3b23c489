"""Which parts of which responses an expression reads, through captures too."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from policyql import effort, ir
from policyql.functions.table import BUILTINS, CALLBACK_READERS, Group
from policyql.functions.tls import Handshake
from policyql.ir.walk import operands_of, text_of
from policyql.lints.attempts import SampledAttempt
from policyql.lints.regex_outline import outline
from policyql.lints.samples import header_name
from policyql.lints.specificity import ENOUGH, weight_of
from policyql.lints.vocabulary import USUAL_HEADERS

# The part that stands for whatever a built-in makes of a response, if the lints cannot weigh that built-in.
OPAQUE = "opaque"
_WEIGHED = frozenset(
    ["status", "body", "title", "content_type", "elapsed", "headers", "header", "header_values", "has_header",
     "json", "length", "lower", "upper", "trim", "replace", "substr", "extract", "or_else", "crlf", "int",
     "string", "version", "base64", "base64_decode", "hex", "hex_decode", "url_encode", "url_decode", "md5",
     "sha1", "sha256", "favicon_hash", "callback_host", "callback_url", "called_back",
     "header_all", "json_all", "extract_all", "count", "html_decode", "json_escape", "pack_int", "unpack_int",
     "sha512", "hmac_sha256", "callback_request", "callback_address", *Handshake._fields]
)  # fmt: skip
CALLBACK_PARTS = frozenset(CALLBACK_READERS)
# The most that an everyday word weighs, which it does in capitals.
_EVERYDAY = 2


class Reading(NamedTuple):
    # Response names such as "body", "called_back", a usual header's name, or "header" for any other.
    parts: frozenset[str] = frozenset()
    # Whose responses they are; at most two are kept.
    attempts: tuple[SampledAttempt, ...] = ()
    # What it proves that the value is not empty, and the pattern, header or field that proves it.
    weight: float = 0
    selector: bytes = b""
    has_wildcard: bool = False
    # In a dialogue, the reads whose messages they are; at most two are kept.
    turns: tuple[int, ...] = ()


NOTHING = Reading()


def read(expression: ir.Expression, attempt: SampledAttempt, captures: Mapping[str, Reading]) -> Reading:
    if isinstance(expression, ir.Constant):
        return NOTHING
    if isinstance(expression, ir.Variable):
        return captures.get(expression.name, NOTHING) if expression.kind == "capture" else NOTHING
    if isinstance(expression, ir.Received):
        return Reading(frozenset(["body"]), (attempt,), turns=(expression.turn,))
    is_opaque = isinstance(expression, ir.Call) and expression.function not in _WEIGHED
    if isinstance(expression, ir.Call):
        group = BUILTINS[expression.function].group
        if is_opaque and group in (Group.RESPONSE, Group.CALLBACK):
            return Reading(frozenset([OPAQUE]), (attempt,))
        if group is Group.RESPONSE or expression.function in CALLBACK_PARTS:
            return _response(expression, attempt)
    effort.spend(96, operations=0)
    inner = _combined(read(operand, attempt, captures) for operand in operands_of(expression))
    if is_opaque and inner.parts:
        return inner._replace(parts=inner.parts | {OPAQUE})
    if isinstance(expression, ir.Call) and expression.function in ("extract", "extract_all") and inner.parts:
        pattern = text_of(expression.arguments[1])
        weight = max(inner.weight, pattern_weight(pattern, inner))
        return inner._replace(weight=weight, selector=pattern, has_wildcard=outline(pattern).has_wildcard)
    return inner


def text_weight(text: bytes, subject: Reading, anchored: bool) -> float:
    """A text proves more in a fixed place, or in a part as short as a title or one header."""
    is_narrow = anchored or not subject.parts & {"body", "headers"}
    weight = weight_of(text)
    if is_narrow:
        return 2 * weight
    # A long page holds many everyday words, so a list of them says less than the same words in a row.
    is_loose_word = weight <= _EVERYDAY and text.strip().isalpha() and not subject.turns
    return weight / 2 if is_loose_word else weight


def pattern_weight(pattern: bytes, subject: Reading) -> float:
    least = outline(pattern)
    return text_weight(least.text, subject, least.anchored)


def _response(call: ir.Call, attempt: SampledAttempt) -> Reading:
    if (name := header_name(call)) is not None:
        part, weight = (name, 0.0) if name in USUAL_HEADERS else ("header", ENOUGH)
        return Reading(frozenset([part]), (attempt,), weight, name.encode("latin-1"))
    if call.function in ("json", "json_all"):
        path = text_of(call.arguments[0])
        # `[]` is our own syntax, and no text that the server sends.
        named = path.replace(b"[]", b"") if call.function == "json_all" else path
        return Reading(frozenset(["json"]), (attempt,), weight_of(named), path)
    return Reading(frozenset([call.function]), (attempt,))


def _combined(readings: Iterable[Reading]) -> Reading:
    found = [reading for reading in readings if reading.parts]
    if len(found) < 2:
        return found[0] if found else NOTHING
    attempts = dict.fromkeys(attempt for reading in found for attempt in reading.attempts)
    turns = dict.fromkeys(turn for reading in found for turn in reading.turns)
    return max(found, key=lambda reading: reading.weight)._replace(
        parts=frozenset().union(*(reading.parts for reading in found)),
        attempts=tuple(attempts)[:2],
        turns=tuple(turns)[:2],
    )
