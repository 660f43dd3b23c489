"""Percent-encoding at scan time, byte for byte. nuclei's own `url_encode` destroys invalid UTF-8."""

from collections.abc import Callable
from functools import cache

from policyql.backends.nuclei.expressions.quoting import call, substitution

Encoder = Callable[[bytes], bytes]


@cache
def escaped_by(encoder: Encoder) -> bytes:
    """The bytes that an encoder of `policyql.functions` changes when they stand alone."""
    return bytes(byte for byte in range(256) if len(encoder(bytes([byte]))) > 1)


def escape_all(code: str) -> str:
    return substitution(call("to_upper", call("hex_encode", code)), "..", "%$0")


def escape(code: str, encoder: Encoder) -> str:
    """Escapes every byte once and the unsafe ones twice, then decodes once."""
    return call("url_decode", substitution(escape_all(code), f"%({_hex_pattern(encoder)})", "%25$1"))


@cache
def _hex_pattern(encoder: Encoder) -> str:
    unsafe = escaped_by(encoder)
    rows: dict[str, str] = {}
    for high in range(16):
        if lows := "".join(f"{low:X}" for low in range(16) if high * 16 + low in unsafe):
            rows[lows] = rows.get(lows, "") + f"{high:X}"
    return "|".join(_digit_class(highs) + _digit_class(lows) for lows, highs in rows.items())


def _digit_class(digits: str) -> str:
    return {1: digits, 16: "."}.get(len(digits), f"[{digits}]")
