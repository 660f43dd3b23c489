"""URLs as scanners read them. `urllib.parse` would tidy paths that must stay as they are."""

import re
from typing import NamedTuple

from policyql import effort
from policyql.functions.codecs import percent_encode, url_decode
from policyql.functions.locations import location_fault, split_reference
from policyql.functions.paths import encode_query

_DEFAULT_PORTS = {"http": 80, "https": 443}
_AUTHORITY = rb"(?:[^ ]*@)?(\[[0-9A-Fa-f:.]+\]|[^\x00-\x20\x7f-\xff:@\[\]\\^`{|}%]+)(?::([0-9]{0,9}))?"


class Url(NamedTuple):
    scheme: str
    # An IPv6 address has no brackets here.
    hostname: str
    named_port: int | None
    # The path and query as on the wire; empty if the URL has neither.
    target: bytes = b""

    @property
    def port(self) -> int:
        return _DEFAULT_PORTS.get(self.scheme, 80) if self.named_port is None else self.named_port

    @property
    def host(self) -> str:
        name = f"[{self.hostname}]" if ":" in self.hostname else self.hostname
        return name if self.named_port is None else f"{name}:{self.named_port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def path(self) -> bytes:
        return self.target.partition(b"?")[0]

    @property
    def is_http(self) -> bool:
        return self.scheme in _DEFAULT_PORTS and bool(self.hostname)

    @property
    def site(self) -> tuple[str, int | None]:
        """What `same_host` compares: the name, and the port unless it is the scheme's own."""
        return self.hostname, None if self.port == _DEFAULT_PORTS.get(self.scheme) else self.port


@effort.memoized(64)
def parse_url(text: str) -> Url:
    """Reads an absolute URL and leaves its path alone. Raises ValueError."""
    scheme, authority, path, query, _ = split_reference(text.encode())
    if not scheme or not authority:
        raise ValueError("the URL needs a scheme and a host")
    return Url(scheme.decode().lower(), *_host_and_port(authority), path + (query or b""))


def resolve(base: Url, location: bytes) -> Url:
    """Where a Location header leads, as Go's client resolves it. Raises ValueError if that is nowhere."""
    if fault := location_fault(location):
        raise ValueError(f"the URL has {fault}")
    scheme, authority, path, query, _ = split_reference(location)
    if re.search(rb"[^A-Za-z0-9%!$&'()*+,\-./:;=@\[\]_~]", path):
        path = percent_encode(url_decode(path), rb"[^A-Za-z0-9$&+,\-./:;=@_~]")
    query = encode_query(query or b"")
    if scheme or authority:
        name, port = _host_and_port(authority) if authority else ("", None)
        scheme_name = scheme.decode().lower() if scheme else base.scheme
        return Url(scheme_name, name, port, _without_dots(path) + query)
    if authority is not None and path:
        path = b"//" + path
    if not path:
        # Go keeps the base's query, but not a `?` with nothing after it.
        own_query = base.target[len(base.path) :]
        path, query = base.path, query or (b"" if own_query == b"?" else own_query)
    elif not path.startswith(b"/"):
        path = base.path.rpartition(b"/")[0] + b"/" + path
    return base._replace(target=_without_dots(path) + query)


def _host_and_port(authority: bytes) -> tuple[str, int | None]:
    parts = re.fullmatch(_AUTHORITY, authority)
    if parts is None or int(parts[2] or 0) > 65535:
        raise ValueError("the host or port is malformed")
    return parts[1].strip(b"[]").decode(), int(parts[2]) if parts[2] else None


def _without_dots(path: bytes) -> bytes:
    """Go's `resolvePath`. It follows RFC 3986, except that `..` also climbs over the root's own slash.

    An empty segment then takes the root's place, so `/a/..//b` is `/b` where the RFC has `//b`. Before
    1.26.6, Go did that only for a `..` too many, as in `/..//b`.
    """
    segments = path.split(b"/")
    kept: list[bytes] = []
    for segment in segments:
        if segment == b"..":
            del kept[-1:]
            if kept == [b""]:
                kept.clear()
        elif segment != b".":
            kept.append(segment)
        elif not kept:
            kept.append(b"")
    if segments[-1] in (b".", b".."):
        kept.append(b"")
    return b"/" + b"/".join(kept).removeprefix(b"/")
