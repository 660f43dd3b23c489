"""Shakes hands through pyOpenSSL, since the standard library cannot choose among the ciphers of TLS 1.3."""

import selectors
import socket
import time
from collections.abc import Sequence

from OpenSSL import SSL

from policyql.engines.handshakes.ciphers import ALLOW_WEAK
from policyql.functions.tls import VERSIONS

_CODES = (SSL.TLS1_VERSION, SSL.TLS1_1_VERSION, SSL.TLS1_2_VERSION, SSL.TLS1_3_VERSION)
_CODES_BY_VERSION = dict(zip(VERSIONS, _CODES, strict=True))


def new_context(min_version: str, max_version: str, ciphers: Sequence[str]) -> SSL.Context:
    """It accepts any certificate. `ciphers` are in OpenSSL's spelling, the most preferred first."""
    context = SSL.Context(SSL.TLS_METHOD)
    context.set_min_proto_version(_CODES_BY_VERSION[min_version])
    context.set_max_proto_version(_CODES_BY_VERSION[max_version])
    newest = [name for name in ciphers if name.startswith("TLS_")]
    older = [name for name in ciphers if name not in newest]
    if newest:
        context.set_tls13_ciphersuites(":".join(newest).encode())
    context.set_cipher_list(":".join([*(older or ["DEFAULT"]), ALLOW_WEAK]).encode())
    return context


def complete_handshake(session: SSL.Connection, connection: socket.socket, deadline: float) -> None:
    """Raises `SSL.Error` if the peer refuses, and `TimeoutError` at `deadline`, by `time.monotonic`."""
    connection.setblocking(False)
    while True:
        try:
            session.do_handshake()
        except SSL.WantReadError:
            _wait_for(connection, selectors.EVENT_READ, deadline)
        except SSL.WantWriteError:
            _wait_for(connection, selectors.EVENT_WRITE, deadline)
        else:
            return


def agreed_version(session: SSL.Connection) -> str:
    return VERSIONS[_CODES.index(session.get_protocol_version())]


def _wait_for(connection: socket.socket, event: int, deadline: float) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, event)
        if time.monotonic() >= deadline or not selector.select(deadline - time.monotonic()):
            raise TimeoutError
