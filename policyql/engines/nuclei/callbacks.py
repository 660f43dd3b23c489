"""A local interactsh server, and the part of a target that calls back to it."""

import re
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from policyql.engines.loopback.endpoint import HOST
from policyql.engines.loopback.programs import free_ports, running
from policyql.evaluator.callbacks import callback_request, looked_up_name
from policyql.evaluator.messages import Message, Server, TcpMessage, TlsMessage, payload_of
from policyql.functions.codecs import base64_decode, hex_decode
from policyql.functions.http import percent_decode

_DOMAIN = "oob.test"
_SERVICES = ("http", "dns", "https", "smtp", "smtps", "smtp-autotls", "ldap")
# nuclei names its callback host `ID.127.0.0.1:PORT`.
_IDENTIFIER = re.compile(rb"([a-z0-9]{33})\.127")


class Interactsh(NamedTuple):
    """A running interactsh server."""

    http_port: int
    dns_port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.http_port}"

    def call_back(self, message: Message, protocol: str, body: bytes = b"") -> None:
        """Takes only the identifier from the request: the address contacted is always this server's."""
        for identifier in dict.fromkeys(_IDENTIFIER.findall(_readable(message).lower())):
            name = identifier + b"." + _DOMAIN.encode()
            if protocol == "dns":
                _exchange(socket.SOCK_DGRAM, self.dns_port, _dns_query(looked_up_name(name, body)))
            else:
                _exchange(socket.SOCK_STREAM, self.http_port, callback_request(name, body))

    def known_as(self, host: bytes, server: Server) -> Server:
        """For a server that takes the callback host to be `host`, since nuclei draws the real one late."""
        return lambda message: server(self.renamed(message, host))

    def renamed(self, message: Message, host: bytes) -> Message:
        """The message with `host` in place of each callback host that nuclei drew."""
        issued = re.compile(rb"[a-z0-9]{33}\.%b(?::|%%3[Aa])%d" % (re.escape(HOST).encode(), self.http_port))
        if isinstance(message, TlsMessage):
            return message
        if isinstance(message, TcpMessage):
            return message._replace(data=issued.sub(host, message.data))
        headers = tuple((name, issued.sub(host, value)) for name, value in message.headers)
        return message._replace(
            target=issued.sub(host, message.target), headers=headers, body=issued.sub(host, message.body)
        )


@contextmanager
def interactsh_server(program: str | Path) -> Iterator[Interactsh]:
    """Runs one on loopback, with no update check and no request for a certificate."""
    ports = dict(zip(_SERVICES, free_ports(len(_SERVICES)), strict=True))
    command = [str(program), "-duc", "-sa", "-d", _DOMAIN, "-ip", HOST, "-lip", HOST]
    command += [word for service, port in ports.items() for word in (f"-{service}-port", str(port))]
    with running(command, ports["http"]):
        yield Interactsh(ports["http"], ports["dns"])


def _dns_query(name: bytes) -> bytes:
    """One question, for the name's IPv4 address (RFC 1035, 4.1)."""
    identifier, recursion_desired, questions, type_a, class_internet = 1, 0x100, 1, 1, 1
    header = struct.pack("!6H", identifier, recursion_desired, questions, 0, 0, 0)
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return header + labels + b"\0" + struct.pack("!2H", type_a, class_internet)


def _readable(message: Message) -> bytes:
    """The request, with up to two layers of percent, base64 or hex encoding undone at every alignment."""
    text = payload_of(message)
    for _ in range(2):
        text += b"\n" + percent_decode(text)
        runs = [
            run[skipped:] for run in set(re.findall(rb"[A-Za-z0-9+/]{40,}", text)) for skipped in range(4)
        ]
        decoded = [base64_decode(run[: len(run) // 4 * 4]) for run in runs]
        decoded += [hex_decode(digits) for run in runs for digits in re.findall(rb"(?:[0-9A-Fa-f]{2})+", run)]
        text = b"\n".join([text, *decoded])
    return text


def _exchange(kind: int, port: int, data: bytes) -> None:
    with socket.socket(type=kind) as connection:
        connection.settimeout(10)
        connection.connect((HOST, port))
        connection.sendall(data)
        connection.recv(4096)
