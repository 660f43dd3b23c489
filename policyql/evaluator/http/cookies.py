"""A cookie jar that behaves as Go's does, since both scanners are written in Go."""

import re
import time
from typing import NamedTuple

from policyql import effort
from policyql.evaluator.http.urls import Url
from policyql.evaluator.messages import Headers, header_values
from policyql.functions.codecs import url_decode
from policyql.functions.http import TOKEN

_VALUE = rb'[^\x00-\x1f";\\\x7f-\xff]*'
_EXPIRES = (
    rb"(?i)[a-z]{3}, ([0-9]{2})([ -])([a-z]{3})\2([0-9]{4}) ([0-9]{1,2}):([0-9]{2}):([0-9]{2}) [a-z]{3}"
)
_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()


class SetCookie(NamedTuple):
    name: bytes
    # As it is sent back, quoted where it must be.
    value: bytes
    attributes: dict[bytes, bytes]


class _Stored(NamedTuple):
    value: bytes
    host_only: bool
    secure: bool


class CookieJar:
    def __init__(self) -> None:
        # By domain, path and name, oldest first.
        self._cookies: dict[tuple[str, bytes, bytes], _Stored] = {}
        # The bytes of all that was ever stored.
        self._size = 0

    def store(self, url: Url, cookies: list[SetCookie]) -> None:
        host = url.hostname.lower()
        for name, value, attributes in cookies:
            effort.spend(len(host), operations=2)
            named_domain = attributes.get(b"domain", b"").decode().lower()
            domain = _accepted_domain(host, named_domain)
            if domain is None:
                continue
            path = attributes.get(b"path", b"")
            if not path.startswith(b"/"):
                path = _decoded_path(url).rpartition(b"/")[0] or b"/"
            if _has_expired(attributes):
                self._cookies.pop((domain, path, name), None)
            else:
                self._size += len(domain) + len(path) + len(name) + len(value)
                self._cookies[domain, path, name] = _Stored(value, not named_domain, b"secure" in attributes)

    def pairs_for(self, url: Url) -> list[bytes]:
        """Each `name=value` to send, longest path first."""
        if not self._cookies:
            return []
        host, path = url.hostname.lower(), _decoded_path(url)
        # Each cookie is compared with the URL, and those that fit are joined into a header.
        effort.spend(len(host) + len(self._cookies) * 64 + self._size)
        trusted = url.scheme == "https" or re.fullmatch(r"(.*\.)?localhost|127(\.[0-9]+){3}|::1", host)
        fitting = [
            (scope, name + b"=" + cookie.value)
            for (domain, scope, name), cookie in self._cookies.items()
            if (host == domain or (not cookie.host_only and host.endswith("." + domain)))
            and (path == scope or path.startswith(scope if scope.endswith(b"/") else scope + b"/"))
            and (trusted or not cookie.secure)
        ]
        return [pair for _, pair in sorted(fitting, key=lambda entry: -len(entry[0]))]


def cookies_set_by(headers: Headers) -> list[SetCookie]:
    """The well-formed Set-Cookie headers."""
    return [cookie for line in header_values(headers, "Set-Cookie") if (cookie := _parse(line))]


def _parse(line: bytes) -> SetCookie | None:
    effort.spend(2 * len(line) + 64 * line.count(b";"))
    first, *rest = (part.strip(b" \t") for part in line.split(b";"))
    pair = re.fullmatch(rb'(%b)[ \t]*=(%b|"%b")' % (TOKEN, _VALUE, _VALUE), first)
    if pair is None:
        return None
    name, value = pair.groups()
    if not value.startswith(b'"') and re.search(rb"[ ,]", value):
        value = b'"%b"' % value
    settings = (part.partition(b"=") for part in rest)
    return SetCookie(
        name, value, {key.lower(): text for key, _, text in settings if re.fullmatch(_VALUE, text)}
    )


def _accepted_domain(host: str, named: str) -> str | None:
    if not named or named == host:
        return host
    if re.fullmatch(r"[0-9.]+|.*:.*", host):
        return None
    domain = named.removeprefix(".")
    # Without the public suffix list, only a top-level domain is known to be too wide.
    return domain if host == domain or ("." in domain and host.endswith("." + domain)) else None


def _decoded_path(url: Url) -> bytes:
    return url_decode(url.path) or url.path or b"/"


def _has_expired(attributes: dict[bytes, bytes]) -> bool:
    age = attributes.get(b"max-age", b"")
    if re.fullmatch(rb"[+-][0-9]{1,18}|0+|[1-9][0-9]{0,17}", age):
        return int(age) <= 0
    date = re.fullmatch(_EXPIRES, attributes.get(b"expires", b""))
    if date is None or date[3].lower() not in _MONTHS:
        return False
    moment = (int(date[4]), _MONTHS.index(date[3].lower()) + 1, int(date[1]), *map(int, date.group(5, 6, 7)))
    return moment <= time.gmtime()[:6]
