"""Location headers that name a host from the request, to see which of them a redirect check accepts."""

import re
from collections.abc import Callable
from typing import NamedTuple

from policyql import effort, ir
from policyql.lints.samples import HOST, ResponseReader, World, only_header, url_decoded

# Each has the host, and what follows it in the request, put in.
OFF_SITE = (b"https://%s%s", b"http://%s%s", b"//%s%s")
ON_SITE = (
    b"/login?next=https://%s%s",
    b"/login?next=http://%s%s",
    b"https://shop.internal/login?next=https://%s%s",
    b"%s%s",
)
LONGER_HOST = (b"https://%s.shop.internal/%s", b"http://%s.shop.internal/%s")

_DOMAINS = rb"com|net|org|io|me|sh|co|cn|pro|live|site|online|fun|example|test|invalid|tld"
_LABELS = rb"(?:[a-z0-9-]{1,63}\.){1,5}"
# Without a scheme, only the last label tells a host from a file's name.
_HOST = rb"(?<=://)%s[a-z]{2,24}|%s(?:%s)" % (_LABELS, _LABELS, _DOMAINS)
_ADDRESS = rb"(?i)(?<![a-z0-9-])(%s)(?![a-z0-9-])([\w/]{0,80})" % _HOST


class Address(NamedTuple):
    host: bytes
    rest: bytes


class Redirects:
    """The answers of a server that puts the foreign host of one attempt into Location."""

    def __init__(self, request: bytes, headers: bytes, answered: Callable[[ResponseReader], World]) -> None:
        self._answered = answered
        self._worlds: dict[bytes, World] = {}
        in_request = _address_in(request)
        self._is_from_header = in_request is None
        self.address = in_request or _address_in(headers)

    def location(self, form: bytes) -> bytes:
        return form % (self.address or (b"", b""))

    def value(self, test: ir.Expression, location: bytes) -> ir.Value:
        if location not in self._worlds:
            self._worlds[location] = self._answered(only_header("Location", location))
        return self._worlds[location].value(test)

    def is_sought(self, test: ir.Expression, holds: bool, parts: frozenset[str]) -> bool:
        """Whether the test turns on the foreign host being in Location."""
        if self.address is None or (self._is_from_header and "location" not in parts):
            return False
        return any(
            self.value(test, self.location(form)) == holds
            and self.value(test, form % (HOST, self.address.rest)) != holds
            for form in (*OFF_SITE, *ON_SITE)
        )


def _address_in(text: bytes) -> Address | None:
    effort.spend_on(text[:4096], 64)
    found = re.search(_ADDRESS, url_decoded(url_decoded(text[:4096])))
    return Address(found[1], found[2]) if found else None
