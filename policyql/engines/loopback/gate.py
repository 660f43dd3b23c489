"""A SOCKS5 proxy (RFC 1928) that lets a scanner reach our own endpoints and nothing else.

A connection that asks for an endpoint is handed to it as it is, so resets and delays stay as they were. Only
one to our callback server, which is another process, is relayed. The gate's own address stands for a server
that accepts a connection and closes it.
"""

import selectors
import socket
import struct
from collections.abc import Mapping

from policyql.engines.loopback.endpoint import HOST, Endpoint

_VERSION = 5
_NO_AUTHENTICATION = 0
_CONNECT = 1
_IPV4, _NAME, _IPV6 = 1, 3, 4
_GRANTED, _NOT_ALLOWED = 0, 2
_PATIENCE = 30.0


class Gate:
    def __init__(self, port: int, endpoints: Mapping[int, Endpoint], callback_port: int | None) -> None:
        self.url = f"socks5://{HOST}:{port}"
        self._port = port
        self._callback_port = callback_port
        self._endpoints = endpoints
        # Each `host:port` that was asked for in vain.
        self.refused: list[str] = []

    def admit(self, connection: socket.socket) -> Endpoint | None:
        """The endpoint that a new connection is for. If there is none, the connection is closed."""
        try:
            connection.settimeout(_PATIENCE)
            command, host, port = _read_request(connection)
            is_our_port = port in self._endpoints or port in (self._port, self._callback_port)
            is_ours = (command, host) == (_CONNECT, HOST) and is_our_port
            if not is_ours:
                self.refused.append(f"{host}:{port}")
            endpoint = self._endpoints.get(port) if is_ours else None
            verdict = _GRANTED if is_ours else _NOT_ALLOWED
            connection.sendall(struct.pack("!4BIH", _VERSION, verdict, 0, _IPV4, 0, 0))
            if is_ours and port == self._callback_port:
                _relay(connection, port)
        except OSError:
            # nuclei first checks that the proxy is alive, and sends nothing.
            endpoint = None
        if endpoint is None:
            connection.close()
        return endpoint


def _relay(client: socket.socket, port: int) -> None:
    """Until either side closes."""
    with socket.create_connection((HOST, port), _PATIENCE) as server, selectors.DefaultSelector() as selector:
        selector.register(client, selectors.EVENT_READ, (client, server))
        selector.register(server, selectors.EVENT_READ, (server, client))
        while ready := selector.select(_PATIENCE):
            for key, _ in ready:
                source, sink = key.data
                if not (data := source.recv(65536)):
                    return
                sink.sendall(data)


def _read_request(connection: socket.socket) -> tuple[int, str, int]:
    def read(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := connection.recv(size - len(data))):
                raise ConnectionError
            data += more
        return data

    _, methods = read(2)
    read(methods)
    connection.sendall(bytes([_VERSION, _NO_AUTHENTICATION]))
    _, command, _, kind = read(4)
    if kind == _NAME:
        host = read(read(1)[0]).decode(errors="replace")
    elif kind == _IPV6:
        host = f"[{socket.inet_ntop(socket.AF_INET6, read(16))}]"
    else:
        host = socket.inet_ntoa(read(4))
    return command, host, int.from_bytes(read(2))
