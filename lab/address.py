"""Where an instance listens, and a plain client for it that shares no code with the scanners."""

import socket
import ssl
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPMessage
from typing import Literal, NamedTuple

HOST = "127.0.0.1"
# Many products trust a request for `localhost` more than any other, so they are scanned under this name.
HOST_NAME = "target.lab.example"
_SECONDS = 30
# The kinds of step that each protocol is meant for.
_STEP_KINDS = {"http": {"http"}, "https": {"http", "tls"}, "tcp": {"tcp"}, "tls": {"tcp", "tls"}}


class Page(NamedTuple):
    status: int
    headers: HTTPMessage
    text: str

    def header(self, name: str) -> str:
        """All its values, or nothing."""
        return ", ".join(self.headers.get_all(name, []))


class Address(NamedTuple):
    protocol: Literal["http", "https", "tcp", "tls"]
    port: int
    # Such as `/console`, with no slash at the end.
    base: str = ""

    @property
    def step_kinds(self) -> set[str]:
        return _STEP_KINDS[self.protocol]

    @property
    def is_encrypted(self) -> bool:
        return "tls" in self.step_kinds

    @property
    def url(self) -> str:
        """The target of a scan. Only a URL also brings the http rules to a tcp port."""
        return f"{'https' if self.is_encrypted else 'http'}://{HOST_NAME}:{self.port}{self.base}"

    def connect(self) -> socket.socket:
        connection = socket.create_connection((HOST, self.port), _SECONDS)
        if not self.is_encrypted:
            return connection
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.set_ciphers("ALL:@SECLEVEL=0")
        return context.wrap_socket(connection, server_hostname=HOST_NAME)

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> Page:
        """`path` is below the base. No redirect is followed."""
        with closing(HTTPConnection(HOST, self.port)) as connection:
            connection.sock = self.connect()
            all_headers = {"Host": f"{HOST_NAME}:{self.port}", "Accept": "*/*", **(headers or {})}
            connection.request(method, self.base + path, body and body.encode(), all_headers)
            response = connection.getresponse()
            return Page(response.status, response.headers, response.read().decode(errors="replace"))

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Page:
        return self.request("GET", path, headers)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
