"""The servers that an operator names for a task. Nothing here contacts one."""

import re
from typing import NamedTuple

from policyql.evaluator.http.urls import Url, parse_url
from policyql.functions.paths import encode_path
from policyql.llm.grants import Addresses

MOST_SERVERS = 16
_FORMS = "write http://host:port/base or https://…, or host:port for tcp and tls"


class ServerError(ValueError):
    """A named server cannot be reached, which only the operator can mend."""


class NamedServer(NamedTuple):
    # Whether the rule must fire on it.
    is_exposed: bool
    # Counts the servers of its kind, from 1.
    number: int
    # The scheme is "tcp" if only a host and a port were named.
    url: Url

    @property
    def kind(self) -> str:
        return "exposed" if self.is_exposed else "secured"

    @property
    def label(self) -> str:
        """What a model knows it as."""
        return f"{self.kind} server {self.number}"

    @property
    def address(self) -> str:
        """As the operator would write it."""
        return self.scan_url if self.url.is_http else self.url.host

    @property
    def scan_url(self) -> str:
        url = self.url if self.url.is_http else self.url._replace(scheme="http")
        return url.origin + url.target.decode()


def named_servers(exposed: Addresses, secured: Addresses) -> tuple[NamedServer, ...]:
    """The exposed ones, then the secured ones. Raises `ValueError`."""
    exposed_urls, secured_urls = _urls(exposed, "an exposed"), _urls(secured, "a secured")
    if not {*map(_place, exposed_urls)}.isdisjoint(map(_place, secured_urls)):
        raise ValueError("one server is named as both exposed and secured")
    if len(exposed_urls) + len(secured_urls) > MOST_SERVERS:
        raise ValueError(f"name at most {MOST_SERVERS} servers")
    return (
        *(NamedServer(True, number, url) for number, url in enumerate(exposed_urls, 1)),
        *(NamedServer(False, number, url) for number, url in enumerate(secured_urls, 1)),
    )


def _urls(addresses: Addresses, which: str) -> list[Url]:
    texts = [addresses] if isinstance(addresses, str) else addresses
    return list(dict.fromkeys(_url(text, f"the address of {which} server") for text in texts))


def _url(text: str, subject: str) -> Url:
    """The text is never quoted back: it may hold a password."""
    if "://" not in text:
        text = f"tcp://{text}"
    if "@" in text.partition("://")[2].partition("/")[0]:
        raise ValueError(f"{subject} holds credentials; name a server that needs none")
    if re.search(r"[?#]", text):
        raise ValueError(f"{subject} has a query or a fragment; give only its base path")
    try:
        url = parse_url(text)
    except ValueError:
        raise ValueError(f"{subject} is malformed; {_FORMS}") from None
    if url.is_http and url.port:
        return url._replace(target=encode_path(url.path))
    if url.scheme in ("tcp", "tls") and url.named_port and not url.path.strip(b"/"):
        return url._replace(scheme="tcp", target=b"")
    raise ValueError(f"{subject} is incomplete or of an unknown kind; {_FORMS}")


def _place(url: Url) -> tuple[str, int, bytes]:
    return url.hostname.lower(), url.port, url.path.rstrip(b"/")
