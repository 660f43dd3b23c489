"""The frame of the tcp services. One `Connection` serves both the evaluator and a real socket."""

from abc import abstractmethod
from typing import Any, ClassVar

from benchmarks.authoring.served.service import Service, Variant
from policyql.evaluator import Answer, Message, TcpMessage

_MOST_UNREAD_BYTES = 128 * 1024


class Connection:
    def __init__(self, service: "StreamService", number: int) -> None:
        self._service = service
        self.number = number
        self.unread = b""
        self.is_open = True
        # Whatever the service remembers about this client.
        self.state: dict[str, Any] = {}

    def receive(self, data: bytes) -> bytes:
        """The replies to the requests that are now complete."""
        self.unread += data
        replies = b""
        while self.is_open and (reply := self._service.next_reply(self)) is not None:
            replies += reply
        if len(self.unread) > _MOST_UNREAD_BYTES:
            self.is_open = False
        return replies


class StreamService(Service):
    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self._connections = 0
        self._current: Connection | None = None

    def greeting(self, connection: Connection) -> bytes:
        return b""

    @abstractmethod
    def next_reply(self, connection: Connection) -> bytes | None:
        """Takes one request from the unread bytes and answers it. None if it is incomplete."""

    def accept(self) -> Connection:
        self._connections += 1
        return Connection(self, self._connections)

    def __call__(self, message: Message) -> Answer | None:
        if not isinstance(message, TcpMessage) or message.tls:
            return None
        greeting = b""
        if message.turn <= 1:
            self._current = self.accept()
            greeting = self.greeting(self._current)
        if not (self._current and self._current.is_open):
            return None
        return Answer(body=greeting + self._current.receive(message.data))


class LineService(StreamService):
    """A request is a line with a verb in any letter case, and perhaps an argument. QUIT hangs up."""

    farewell: ClassVar[str]

    @abstractmethod
    def command(self, connection: Connection, verb: str, argument: str) -> list[str]:
        """The lines of the reply."""

    @abstractmethod
    def look_alike(self, verb: str, argument: str) -> list[str]:
        """Those of the other product."""

    def next_reply(self, connection: Connection) -> bytes | None:
        if b"\n" not in connection.unread:
            return None
        line, _, connection.unread = connection.unread.partition(b"\n")
        verb, _, argument = line.decode(errors="replace").strip().partition(" ")
        verb, argument = verb.upper(), argument.strip()
        if verb == "QUIT":
            connection.is_open = False
            lines = ["bye" if self.variant.is_look_alike else self.farewell]
        elif self.variant.is_look_alike:
            lines = self.look_alike(verb, argument)
        else:
            lines = self.command(connection, verb, argument)
        return "".join(f"{each}\r\n" for each in lines).encode()
