"""Takes out of a request the one thing that cannot be pinned: the callback host that a scanner draws."""

import re

from policyql.evaluator import Message, TcpMessage, TlsMessage
from policyql.functions.codecs import base64_decode, hex_decode
from policyql.functions.http import percent_decode

# What the evaluator takes for the host: of the same form and length as each scanner's own.
STAND_INS = {"nuclei": b"c" * 33 + b".127.0.0.1:10000", "xray": b"c00000000.oob.test"}
# Whether xray's callback URL ends in a slash is not documented, so a slash counts as part of it.
_NAME = re.compile(rb"[a-z0-9]{33}\.127\.0\.0\.1(?:(?::|%3[Aa]|%253[Aa])\d{5})?|c\d{8}\.oob\.test(?:/|%2F)?")
# A payload may put other characters for the dots, to get past a filter.
_RESPELT_NAME = re.compile(
    rb"[a-z0-9]{33}(?P<dot>.{1,9}?)127(?P=dot)0(?P=dot)0(?P=dot)1(?:(?::|%3[Aa])\d{5})?"
)
_SHORTEST_NAME = min(map(len, STAND_INS.values()))
_LONGEST_DECODED = 20_000
_ENCODED = re.compile(rb"(?:[A-Za-z0-9+/]|%2[BbFf]){24,4000}(?:=|%3[Dd])*")


def without_callback_names(message: Message) -> Message:
    if isinstance(message, TlsMessage):
        return message
    if isinstance(message, TcpMessage):
        return message._replace(data=_masked(message.data))
    headers = tuple([(name, _masked(value)) for name, value in message.headers])
    return message._replace(target=_masked(message.target), headers=headers, body=_masked(message.body))


def _masked(data: bytes, layers: int = 2) -> bytes:
    """Replaces each callback host with a marker, also under so many `layers` of base64 or hex."""

    def decoded(run: re.Match[bytes]) -> bytes:
        digits = percent_decode(run[0])
        for start in range(4):
            tail = digits[start:]
            for plain in (base64_decode(tail[: len(tail) // 4 * 4]), hex_decode(tail[: len(tail) // 2 * 2])):
                if (masked := _masked(plain, layers - 1)) != plain:
                    return b"%b<encoded %b>" % (digits[:start], masked)
        return run[0]

    if len(data) < _SHORTEST_NAME:
        return data
    is_worth_decoding = layers > 0 and len(data) <= _LONGEST_DECODED
    data = _NAME.sub(b"<callback>", data)
    if b"127" in data:
        data = _RESPELT_NAME.sub(rb"<callback with \g<dot>>", data)
    return _ENCODED.sub(decoded, data) if is_worth_decoding else data
