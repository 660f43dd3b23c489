"""Reads what a TLS client offers from its first record (RFC 8446, 4.1.2), before any handshake."""

import socket
from io import BytesIO
from typing import NamedTuple

from policyql.functions.tls import VERSIONS

_RECORD_HEADER_BYTES = 5
# The type and the length of the handshake message.
_MESSAGE_HEADER_BYTES = 4
_RANDOM_BYTES = 32
_SUPPORTED_VERSIONS = 43
_ENCRYPT_THEN_MAC = 22
_VERSIONS_BY_CODE = {bytes([3, minor]): version for minor, version in enumerate(VERSIONS, 1)}


class ClientHello(NamedTuple):
    min_version: str
    max_version: str
    # Whether it looks like Go's own client, which nuclei tries first. zcrypto and OpenSSL follow a failure.
    is_from_go: bool


def peek_hello(connection: socket.socket) -> ClientHello | None:
    """Waits as long as the socket's timeout, and leaves the bytes unread. None if they are not TLS."""
    try:
        record = connection.recv(65536, socket.MSG_PEEK)
    except OSError:
        return None
    is_client_hello = record[:2] == b"\x16\x03" and record[5:6] == b"\x01"
    return (
        _parse(BytesIO(record[_RECORD_HEADER_BYTES + _MESSAGE_HEADER_BYTES :])) if is_client_hello else None
    )


def _parse(hello: BytesIO) -> ClientHello:
    newest = _VERSIONS_BY_CODE.get(hello.read(2), VERSIONS[0])
    hello.read(_RANDOM_BYTES)
    _session, _ciphers, _compressions = _vector(hello, 1), _vector(hello, 2), _vector(hello, 1)
    rest, extensions = BytesIO(_vector(hello, 2)), {}
    while kind := rest.read(2):
        extensions[int.from_bytes(kind)] = _vector(rest, 2)
    codes = BytesIO(_vector(BytesIO(extensions.get(_SUPPORTED_VERSIONS, b"")), 1))
    listed = [
        _VERSIONS_BY_CODE[code] for code in iter(lambda: codes.read(2), b"") if code in _VERSIONS_BY_CODE
    ]
    if not listed:
        # Such a client names only its newest version, and hangs up if it dislikes the server's choice.
        return ClientHello(VERSIONS[0], newest, is_from_go=False)
    return ClientHello(min(listed), max(listed), is_from_go=_ENCRYPT_THEN_MAC not in extensions)


def _vector(stream: BytesIO, length_bytes: int) -> bytes:
    return stream.read(int.from_bytes(stream.read(length_bytes)))
