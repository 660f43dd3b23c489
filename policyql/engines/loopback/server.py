"""Serves simulated servers on real sockets: one free port of 127.0.0.1 for each."""

import selectors
import socket
import threading
from contextlib import suppress
from typing import Self

from policyql.engines.loopback.conversation import Conversation
from policyql.engines.loopback.endpoint import HOST, CallBack, Endpoint, protocol_for
from policyql.engines.loopback.gate import Gate

__all__ = ["HOST", "CallBack", "Endpoint", "Loopback", "protocol_for"]


class Loopback:
    """A context manager. Servers are called one at a time; the first error in one is raised on leaving."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._sockets: list[socket.socket] = []
        self._endpoints: dict[int, Endpoint] = {}
        self._conversations: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._faults: list[Exception] = []

    def __enter__(self) -> Self:
        # A byte sent to the alarm wakes the thread that waits for connections.
        self._alarm, self._alarm_bell = socket.socketpair()
        self._sockets += [self._alarm, self._alarm_bell]
        self._selector.register(self._alarm_bell, selectors.EVENT_READ)
        self._acceptor.start()
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self._closing.set()
        self._alarm.send(b".")
        self._acceptor.join()
        self._selector.close()
        for held in self._sockets:
            held.close()
        if error_type is None:
            for conversation in self._conversations:
                conversation.join()
            if self._faults:
                raise self._faults[0]

    def open(self) -> Endpoint:
        """Listens on a new port."""
        listener = self._bind()
        endpoint = Endpoint(listener.getsockname()[1])
        self._endpoints[endpoint.port] = endpoint
        self._listen(listener, endpoint, backlog=64)
        return endpoint

    def gate(self, callback_port: int | None = None) -> Gate:
        """A proxy that leads only to the endpoints that `open` gives, and to our callback server."""
        listener = self._bind()
        gate = Gate(listener.getsockname()[1], self._endpoints, callback_port)
        self._listen(listener, gate, backlog=socket.SOMAXCONN)
        return gate

    def _listen(self, listener: socket.socket, owner: Endpoint | Gate, backlog: int) -> None:
        listener.listen(backlog)
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ, (listener, owner))
        # Some selectors notice a new socket only when they start to wait.
        self._alarm.send(b".")

    def refusing(self) -> Endpoint:
        """A dead host: the port is ours, and nothing listens on it."""
        return Endpoint(self._bind().getsockname()[1])

    def _bind(self) -> socket.socket:
        bound = socket.socket()
        self._sockets.append(bound)
        bound.bind((HOST, 0))
        return bound

    def _accept(self) -> None:
        while not self._closing.is_set():
            for key, _ in self._selector.select():
                if key.data is None:
                    self._alarm_bell.recv(4096)
                    continue
                listener, owner = key.data
                with suppress(BlockingIOError, ConnectionError):
                    arguments = (listener.accept()[0], owner)
                    conversation = threading.Thread(target=self._converse, args=arguments, daemon=True)
                    self._conversations.append(conversation)
                    conversation.start()

    def _converse(self, connection: socket.socket, owner: Endpoint | Gate) -> None:
        try:
            if endpoint := owner.admit(connection) if isinstance(owner, Gate) else owner:
                Conversation(connection, endpoint, self._lock, self._closing).run()
        except Exception as fault:
            self._faults.append(fault)
