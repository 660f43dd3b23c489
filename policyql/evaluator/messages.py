"""What passes between a rule and a server, whether simulated, served on loopback or live."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias, assert_never

from policyql.functions import steps
from policyql.functions.steps import StepKind
from policyql.functions.tls import Handshake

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
    """All that a step sends on one connection, or in a dialogue, what it sends before one `read`."""

    data: bytes
    port: int | None = None
    tls: bool = False
    timeout: int | None = None
    wait: int = 0
    # In a dialogue, counts from 1: turn 1 opens the connection, and the later ones use it.
    turn: int = 0
    # Whether the answer is the peer's next message, or all that it sends until it closes or falls silent.
    until: Literal["message", "close"] = "close"


class TlsMessage(NamedTuple):
    """An offer to shake hands."""

    port: int
    min_version: str
    max_version: str
    timeout: int | None = None
    wait: int = 0


class Answer(NamedTuple):
    """A response. For tcp only `body`, `delay` and `reset` count, and for tls only `handshake`."""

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
    # The body of its request to the callback host.
    callback_body: bytes = b""
    # None from a server that does not speak TLS.
    handshake: Handshake | None = None


Message: TypeAlias = HttpMessage | TcpMessage | TlsMessage
# None means unanswered: refused, reset or dropped.
Server: TypeAlias = Callable[[Message], Answer | None]


def header_values(headers: Headers, name: str) -> list[bytes]:
    name = name.lower()
    return [value for key, value in headers if key.lower() == name]


def first_header(headers: Headers, name: str) -> bytes:
    name = name.lower()
    for key, value in headers:
        if key.lower() == name:
            return value
    return b""


def without_headers(headers: Headers, *lower_case_names: str) -> Headers:
    return tuple([header for header in headers if header[0].lower() not in lower_case_names])


def body_of(message: Message) -> bytes:
    match message:
        case HttpMessage():
            return message.body
        case TcpMessage():
            return message.data
        case TlsMessage():
            return b""
        case _:
            assert_never(message)


def kind_of(message: Message) -> StepKind:
    match message:
        case HttpMessage():
            return steps.HTTP
        case TcpMessage():
            return steps.TCP
        case TlsMessage():
            return steps.TLS
        case _:
            assert_never(message)


def payload_of(message: Message) -> bytes:
    """The bytes of a request, but for the headers that a client adds by itself."""
    if not isinstance(message, HttpMessage):
        return body_of(message)
    lines = b"".join(b"%b: %b\r\n" % (name.encode(), value) for name, value in message.headers)
    return b"%b %b HTTP/1.1\r\n%b\r\n%b" % (message.method.encode(), message.target, lines, message.body)
