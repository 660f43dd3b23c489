"""Stands between a client and a server on loopback, to time their connections or to change the answers."""

import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

from policyql.engines.loopback.server import HOST


class Relay(NamedTuple):
    port: int
    # How many seconds each finished connection lasted.
    durations: list[float]


@contextmanager
def relay(server_port, change_answer=bytes):
    """Serves one connection at a time."""
    durations, stopping = [], threading.Event()

    def carry(client, server):
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                server.sendall(data) if source is client else client.sendall(change_answer(data))

    def serve():
        while not stopping.is_set():
            with suppress(TimeoutError), listener.accept()[0] as client:
                started = time.monotonic()
                with suppress(OSError), socket.create_connection((HOST, server_port)) as server:
                    carry(client, server)
                durations.append(time.monotonic() - started)

    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(0.1)
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield Relay(listener.getsockname()[1], durations)
        finally:
            stopping.set()
            thread.join(10)
