"""What passes between a rule and a server, whether simulated, served on loopback or live."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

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
    """A response. For tcp only `body` and `delay` count."""

    status: int = 200
    headers: Headers = ()
    body: bytes = b""
    # Milliseconds until the headers.
    delay: int = 0
    # The protocols ("dns", "http") by which the server contacts a callback host found in the request.
    callbacks: tuple[str, ...] = ()


Message: TypeAlias = HttpMessage | TcpMessage
# None means unanswered: refused, reset or dropped.
Server: TypeAlias = Callable[[Message], Answer | None]


def first_header(headers: Headers, name: str) -> bytes:
    return next((value for key, value in headers if key.lower() == name.lower()), b"")
