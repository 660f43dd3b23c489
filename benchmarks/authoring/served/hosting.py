"""Puts the benchmark's servers on ports of 127.0.0.1."""

import socket
import time
from contextlib import suppress

from benchmarks.authoring.served.stream import StreamService
from policyql.engines.loopback.endpoint import HOST, Endpoint, Protocol
from policyql.engines.loopback.gate import Gate
from policyql.engines.loopback.server import Loopback
from policyql.engines.loopback.wire import Reader
from policyql.evaluator import Server

_IDLE_SECONDS = 120
_POLL_SECONDS = 0.2


class Hosting(Loopback):
    """`Loopback` guesses a tcp client's turns from its pauses. A stream service knows its own protocol, so
    here it greets at once, answers each request as it comes, and waits for a person who types.
    """

    def address_of(self, server: Server, protocol: Protocol, base: str = "") -> str:
        """Serves it on a new port. Gives a URL, or `host:port` for tcp."""
        endpoint = self.open().play(server, protocol=protocol)
        return f"{HOST}:{endpoint.port}" if protocol == "tcp" else endpoint.url(base)

    def _converse(self, connection: socket.socket, owner: Endpoint | Gate) -> None:
        endpoint = owner.admit(connection) if isinstance(owner, Gate) else owner
        if endpoint and isinstance(endpoint.server, StreamService):
            with connection, suppress(OSError):
                self._stream(Reader(connection, _POLL_SECONDS), endpoint.server)
        elif endpoint:
            super()._converse(connection, endpoint)

    def _stream(self, reader: Reader, service: StreamService) -> None:
        with self._lock:
            client = service.accept()
        reader.connection.settimeout(_POLL_SECONDS)
        reader.connection.sendall(service.greeting(client))
        deadline = time.monotonic() + _IDLE_SECONDS
        while client.is_open and not (reader.closed or self._closing.is_set() or time.monotonic() > deadline):
            if reader.more():
                reader.connection.sendall(client.receive(bytes(reader.data)))
                reader.data.clear()
                deadline = time.monotonic() + _IDLE_SECONDS
        # Closing with bytes unread would reset the connection, and lose the last reply.
        reader.connection.shutdown(socket.SHUT_WR)
        reader.more()
