"""Decompresses and converts a live body as nuclei does. No output grows far past the limit."""

import re
import sys
import zlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from policyql import limits
from policyql.evaluator.messages import Headers, first_header, without_headers

# Where nuclei cuts a body too.
BODY_BYTES = 10 * limits.MIB
# One byte more shows that a body has to be cut.
_OUTPUT_BYTES = BODY_BYTES + 1
# Small, since a decompressor copies what follows the end of its member.
_FEED_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_HEADER_BYTES = 10
# What nuclei has read and lost by the time it finds that a body is not compressed as its header says.
_LOST_BYTES = 4096
_GBK_CHARACTER = rb"[\x81-\xfe][\x40-\x7e\x80-\xfe]|[\x80-\xff]"


class UndecodableError(Exception):
    """The compressed data is corrupt. Data that only ends early is not."""


class Decoded(NamedTuple):
    headers: Headers
    body: bytes
    notices: list[str]


def decoded(headers: Headers, body: bytes, asked_for_gzip: bool) -> Decoded:
    """Go's client undoes the gzip that it asked for by itself, and hides it. nuclei undoes the rest."""
    coding = first_header(headers, "Content-Encoding")
    if not body:
        return Decoded(headers, body, [])
    if asked_for_gzip and coding.lower() == b"gzip":
        headers = without_headers(headers, "content-encoding", "content-length")
        body = _gunzip_as_go(body) if len(body) >= _GZIP_HEADER_BYTES else b""
    elif _is_mislabelled(body, coding):
        notice = f"a body is not {coding.decode()} as its header says; nuclei loses up to 4 KiB of its start"
        return Decoded(headers, body[_LOST_BYTES:], [notice])
    elif coding in _DECOMPRESSORS:
        body = _DECOMPRESSORS[coding](body)
    notices = []
    label = first_header(headers, "Content-Type").lower()
    for name, (labels, convert) in _CHARSETS.items():
        if re.search(labels, label) and not body.isascii():
            body = convert(body[:_OUTPUT_BYTES])
            notices.append(
                f"a body labelled {name} was converted to UTF-8, as nuclei does; xray and tests do not"
            )
    return Decoded(headers, body, notices)


def _is_mislabelled(body: bytes, coding: bytes) -> bool:
    if coding == b"deflate":
        # RFC 1950, 2.2: the method is deflate, and the first two bytes are a multiple of 31.
        has_zlib_header = body[0] & 0x8F == 0x08 and int.from_bytes(body[:2]) % 31 == 0
        return not has_zlib_header
    return coding == b"gzip" and not body.startswith(_GZIP_MAGIC)


def _decompress_members(
    data: bytes,
    new_decompressor: Callable[[], Any],
    error: type[Exception],
    starts_member: Callable[[bytes], bool],
) -> bytes:
    """A body may be several compressed members in a row. `starts_member` judges the bytes after each."""
    output, position, decompressor = bytearray(), 0, new_decompressor()
    while position < len(data) and len(output) < _OUTPUT_BYTES:
        feed = data[position : position + _FEED_BYTES]
        try:
            output += decompressor.decompress(feed, _OUTPUT_BYTES - len(output))
        except error:
            raise UndecodableError from None
        position += len(feed)
        if decompressor.eof:
            position -= len(decompressor.unused_data)
            if not starts_member(data[position : position + _GZIP_HEADER_BYTES]):
                break
            decompressor = new_decompressor()
    return bytes(output)


def _gunzip_as_go(data: bytes) -> bytes:
    """Junk at the end spoils the answer, unless it is too short to be taken for a member's header."""
    return _decompress_members(data, _gzip_member, zlib.error, lambda rest: len(rest) == _GZIP_HEADER_BYTES)


def _gunzip(data: bytes) -> bytes:
    return _decompress_members(data, _gzip_member, zlib.error, lambda rest: rest.startswith(_GZIP_MAGIC))


def _gzip_member() -> Any:
    return zlib.decompressobj(zlib.MAX_WBITS | 16)


def _inflate(data: bytes) -> bytes:
    return _decompress_members(data, zlib.decompressobj, zlib.error, lambda _: False)


def _unzstd(data: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return _decompress_members(data, zstd.ZstdDecompressor, zstd.ZstdError, lambda _: True)


def _unbrotli(data: bytes) -> bytes:
    """The library refuses what follows the stream, and nuclei ignores it. So the end is found by halving."""
    import brotli

    # The longest prefix that is known to decompress, the shortest that does not, and the one to try.
    accepted, refused, end = 0, len(data) + 1, len(data)
    while end > accepted:
        decompressor = brotli.Decompressor()
        try:
            output = bytes(decompressor.process(data[:end], output_buffer_limit=_OUTPUT_BYTES))
        except brotli.error:
            refused = end
        else:
            if end == len(data) or decompressor.is_finished():
                return output
            accepted = end
        end = (accepted + refused) // 2
    raise UndecodableError


def _from_gbk(data: bytes) -> bytes:
    return re.sub(_GBK_CHARACTER, lambda found: _gbk_character(found[0]), data)


@cache
def _gbk_character(code: bytes) -> bytes:
    """As Go reads it, which is GB 18030's two-byte codes without those for private use, and a euro sign."""
    character = "€" if code == b"\x80" else code.decode("gb18030", "replace")
    return re.sub("[\ue000-\uf8ff]", "\ufffd", character).encode()


def _from_cp1251(data: bytes) -> bytes:
    return data.decode("cp1251", "replace").encode()


_DECOMPRESSORS: Mapping[bytes, Callable[[bytes], bytes]] = {
    b"gzip": _gunzip,
    b"deflate": _inflate,
    b"br": _unbrotli,
    b"zstd": _unzstd,
}
_CHARSETS = {
    "GBK": (rb"gbk|gb2312|gb18030", _from_gbk),
    "windows-1251": (rb"windows-1251|cp-?1251", _from_cp1251),
}
