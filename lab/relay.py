"""A relay that hangs up when a connection falls silent.

A web server waits for the rest of what a tcp rule sent, and the scanner waits 5 s for its answer. Through the
relay, both are soon done.
"""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lab.address import HOST


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512


@contextmanager
def impatient_relay(port: int, seconds: float) -> Iterator[int]:
    """Yields a port that leads to `port`, and bears so many seconds of silence."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), socket.create_connection((HOST, port), seconds) as server:
                _pass_on({self.request: server, server: self.request}, seconds)

    with _Server((HOST, 0), Handler) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def _pass_on(peers: dict[socket.socket, socket.socket], seconds: float) -> None:
    poller, by_number = select.poll(), {each.fileno(): each for each in peers}
    for each in peers:
        poller.register(each, select.POLLIN)
    while ready := poller.poll(seconds * 1000):
        for number, _ in ready:
            if not (data := by_number[number].recv(65536)):
                return
            peers[by_number[number]].sendall(data)
