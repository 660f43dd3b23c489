"""What passes between a rule and a server, whether simulated, served on loopback or live."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

Headers: TypeAlias = tuple[tuple[str, bytes], ...]


class HttpMessage(NamedTuple):
    """A request as it is on the wire. `target` is the encoded path and query, base path included."""

    method: str
    target: bytes
    headers: Headers = ()
    body: bytes = b""
    # Scheme and authority, such as "http://127.0.0.1:8080". It changes only by a redirect.
    origin: str = ""
    # Milliseconds allowed for the answer, and to pause before sending. Unknown to a real server.
    timeout: int | None = None
    wait: int = 0


class TcpMessage(NamedTuple):
    """All that a step sends on one connection."""

    data: bytes
    port: int | None = None
    tls: bool = False
    timeout: int | None = None
    wait: int = 0


class Answer(NamedTuple):
    """A response. For tcp only `body`, `delay` and `reset` count."""

    status: int = 200
    headers: Headers = ()
    body: bytes = b""
    # Milliseconds until the headers.
    delay: int = 0
    # The protocols ("dns", "http") by which the server contacts a callback host found in the request.
    callbacks: tuple[str, ...] = ()
    # Where the server resets the connection in place of closing it. What came before the reset counts as
    # the answer, unless the headers are incomplete.
    reset: Literal["in the headers", "after the body"] | None = None


Message: TypeAlias = HttpMessage | TcpMessage
# None means unanswered: refused, reset or dropped.
Server: TypeAlias = Callable[[Message], Answer | None]


def header_values(headers: Headers, name: str) -> list[bytes]:
    name = name.lower()
    return [value for key, value in headers if key.lower() == name]


def first_header(headers: Headers, name: str) -> bytes:
    values = header_values(headers, name)
    return values[0] if values else b""


def without_headers(headers: Headers, *lower_case_names: str) -> Headers:
    return tuple([header for header in headers if header[0].lower() not in lower_case_names])


def payload_of(message: Message) -> bytes:
    """The bytes of a request, but for the headers that a client adds by itself."""
    if isinstance(message, TcpMessage):
        return message.data
    lines = b"".join(b"%b: %b\r\n" % (name.encode(), value) for name, value in message.headers)
    return b"%b %b HTTP/1.1\r\n%b\r\n%b" % (message.method.encode(), message.target, lines, message.body)
