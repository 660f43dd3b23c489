"""How a connection gets to the target: directly, or through an HTTP proxy that the user names."""

import re
import socket
import time
from typing import NamedTuple

from policyql.evaluator.messages import Headers

_TUNNEL_HEAD_BYTES = 16 * 1024


class ProxyError(OSError):
    """The proxy, and not the target, is at fault. The text is ours, and safe to show."""


class Proxy(NamedTuple):
    hostname: str
    port: int
    # `Proxy-Authorization`, if the proxy needs a login.
    headers: Headers = ()


class Route(NamedTuple):
    # The target's name or address. With a proxy, it is the proxy that looks it up.
    address: str
    proxy: Proxy | None = None

    def connect(self, port: int, deadline: float) -> socket.socket:
        """A stream of bytes to that port of the target. Raises `OSError`."""
        if self.proxy is None:
            return socket.create_connection((self.address, port), seconds_left(deadline))
        stream = connect_to_proxy(self.proxy, deadline)
        try:
            host = f"[{self.address}]" if ":" in self.address else self.address
            _open_tunnel(stream, f"{host}:{port}".encode(), self.proxy.headers, deadline)
        except BaseException:
            stream.close()
            raise
        return stream


def connect_to_proxy(proxy: Proxy, deadline: float) -> socket.socket:
    try:
        return socket.create_connection((proxy.hostname, proxy.port), seconds_left(deadline))
    except OSError as error:
        raise ProxyError(f"the proxy cannot be reached: {(error.strerror or 'no answer').lower()}") from None


def seconds_left(deadline: float) -> float:
    """The seconds until `deadline`. Raises `TimeoutError` if there are none."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    return seconds


def _open_tunnel(stream: socket.socket, authority: bytes, headers: Headers, deadline: float) -> None:
    lines = b"".join(b"%b: %b\r\n" % (name.encode(), value) for name, value in headers)
    stream.sendall(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (authority, authority, lines))
    head = bytearray()
    # One byte at a time, because the target's greeting may follow the proxy's answer at once.
    while not head.endswith((b"\n\r\n", b"\n\n")) and len(head) < _TUNNEL_HEAD_BYTES:
        stream.settimeout(seconds_left(deadline))
        if not (byte := stream.recv(1)):
            break
        head += byte
    status = re.match(rb"HTTP/1\.[01] ([0-9]{3})", head)
    if status is None:
        raise ProxyError("the proxy's answer is not HTTP")
    if not status[1].startswith(b"2"):
        raise ProxyError(f"the proxy refused the connection with status {status[1].decode()}")
