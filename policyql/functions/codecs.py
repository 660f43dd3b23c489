"""Encodings and hashes. A failed decoding is the empty string."""

import binascii
import re

from policyql import effort

# A `%` that starts no escape, and the start of an escape that text after it could finish.
STRAY_PERCENT = rb"%(?![0-9A-Fa-f]{2})"
UNFINISHED_ESCAPE = rb"%[0-9A-Fa-f]?\Z"
_BASE64 = rb"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_MASK = 0xFFFFFFFF
# Each escape is a call from the regex engine back into Python, and a piece to join.
_PER_ESCAPED_BYTE = 36


def base64(data: bytes) -> bytes:
    return binascii.b2a_base64(data, newline=False)


def base64_decode(data: bytes) -> bytes:
    data = data.translate(None, b"\r\n")
    return binascii.a2b_base64(data) if re.fullmatch(_BASE64, data) else b""


def hex_encode(data: bytes) -> bytes:
    return binascii.hexlify(data)


def hex_decode(data: bytes) -> bytes:
    try:
        return binascii.unhexlify(data)
    except binascii.Error:
        return b""


def percent_encode(data: bytes, unsafe: bytes) -> bytes:
    """Encodes each byte that the pattern `unsafe` matches."""
    effort.spend_on(data, _PER_ESCAPED_BYTE)
    return re.sub(unsafe, lambda match: b"%%%02X" % match[0][0], data)


def url_encode(data: bytes) -> bytes:
    return percent_encode(data, rb"[^A-Za-z0-9\-_.!~*'()]")


def url_decode(data: bytes) -> bytes:
    effort.spend_on(data, _PER_ESCAPED_BYTE // 3)
    if re.search(STRAY_PERCENT, data):
        return b""
    return re.sub(rb"%(..)", lambda match: binascii.unhexlify(match[1]), data)


def digest(algorithm: str, data: bytes) -> bytes:
    import hashlib

    return hashlib.new(algorithm, data, usedforsecurity=False).hexdigest().encode()


def hmac_sha256(key: bytes, message: bytes) -> bytes:
    import hmac

    return hmac.new(key, message, "sha256").hexdigest().encode()


def json_escape(data: bytes) -> bytes:
    """What stands between the quotes of a JSON string."""
    effort.spend_on(data, 16)
    quoted = data.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return re.sub(rb"[\x00-\x1f]", lambda control: b"\\u%04X" % control[0][0], quoted)


def html_decode(data: bytes) -> bytes:
    """Decodes character references as Go's `html.UnescapeString` does, which differs a little from Python."""
    effort.spend(256 * data.count(b"&"))
    return re.sub(rb"&#[xX]([0-9A-Fa-f]*);?|&#([0-9]*);?|&([A-Za-z0-9]+;?)", _character_reference, data)


def _character_reference(reference: re.Match[bytes]) -> bytes:
    from html import unescape

    hexadecimal, decimal, name = reference.groups()
    if name:
        return unescape(reference[0].decode()).encode()
    if len(reference[0]) <= len(b"&#0"):
        return reference[0]
    # Go adds up the digits in 32 bits, and 10^32 is a multiple of 2^32.
    code = int(hexadecimal[-8:] or b"0", 16) if decimal is None else int(decimal[-32:] or b"0") & _MASK
    if 0x80 <= code <= 0x9F:
        return unescape(f"&#{code};").encode()
    is_character = 0 < code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF
    return (chr(code) if is_character else "\ufffd").encode()


def favicon_hash(data: bytes) -> int:
    """The hash that search engines index icons by: MurmurHash3 of base64 in lines of 76."""
    effort.spend_on(data, 16)
    encoded = base64(data)
    lines = [encoded[start : start + 76] for start in range(0, len(encoded), 76)]
    return _murmur3(b"\n".join(lines) + b"\n")


def _murmur3(data: bytes) -> int:
    """The 32-bit variant with seed 0, as a signed number."""
    import struct

    def scramble(block: int) -> int:
        return _rotate(block * 0xCC9E2D51 & _MASK, 15) * 0x1B873593 & _MASK

    whole = len(data) // 4 * 4
    state = 0
    for (block,) in struct.iter_unpack("<I", data[:whole]):
        state = (_rotate(state ^ scramble(block), 13) * 5 + 0xE6546B64) & _MASK
    state ^= scramble(int.from_bytes(data[whole:], "little")) ^ len(data)
    state = (state ^ state >> 16) * 0x85EBCA6B & _MASK
    state = (state ^ state >> 13) * 0xC2B2AE35 & _MASK
    state ^= state >> 16
    return state - (state >> 31 << 32)


def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _MASK
