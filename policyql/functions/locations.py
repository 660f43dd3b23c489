"""Which URL references Go's `net/url` can parse.

Both scanners use Go's HTTP client. It parses a redirect's Location before it asks whether to follow it, so a
Location that does not parse loses the whole response. Browsers are more lenient, and open redirects often
rest on that difference: `/<tab>/evil.example` and `https://evil.example\\.site.example` both fail here.
"""

import re
from typing import NamedTuple

from policyql.functions.codecs import STRAY_PERCENT

_REFERENCE = rb"(?s)(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)(\?[^#]*)?(?:#(.*))?"
_NOT_IN_USER = rb"[^A-Za-z0-9\-._:~!$&'()*+,;=%@]|" + STRAY_PERCENT
# A host may escape only bytes outside ASCII, and the percent sign itself.
_NOT_IN_HOST = rb"[ \\^`{|}\[]|%(?![89A-Fa-f][0-9A-Fa-f]|25)"


class Reference(NamedTuple):
    """The parts of a URL as they were written. None stands for a part that is absent."""

    scheme: bytes | None
    authority: bytes | None
    path: bytes
    # With its question mark.
    query: bytes | None
    fragment: bytes | None


def split_reference(text: bytes) -> Reference:
    parts = re.fullmatch(_REFERENCE, text)
    assert parts is not None, "every part of the pattern is optional"
    return Reference(*parts.groups())


def location_fault(location: bytes) -> str:
    """Why Go cannot parse it, as a phrase such as "a control character". Empty if Go can."""
    scheme, authority, path, _, fragment = split_reference(location)
    if re.search(rb"[\x00-\x1f\x7f]", location.partition(b"#")[0]):
        return "a control character"
    # In `mailto:a%b`, Go does not look at what follows the scheme.
    is_opaque = scheme is not None and not path.startswith(b"/")
    if re.search(STRAY_PERCENT, fragment or b"") or (not is_opaque and re.search(STRAY_PERCENT, path)):
        return "a `%` without two hex digits"
    if scheme is None and b":" in path.partition(b"/")[0]:
        return "a colon after something that is not a scheme"
    user, _, host = (authority or b"").rpartition(b"@")
    if re.search(_NOT_IN_USER, user):
        return "a malformed user name"
    return "" if _is_host_and_port(host, (scheme or b"").lower()) else "a malformed host or port"


def _is_host_and_port(host: bytes, scheme: bytes) -> bool:
    if host.startswith(b"["):
        bracketed = re.fullmatch(rb"\[([0-9A-Fa-f:.]+)(?:%25[^ \\^`{|}\[%]+)?\](?::[0-9]*)?", host)
        return bracketed is not None and _is_ipv6(bracketed[1])
    colon = host.find(b":") if scheme in (b"http", b"https") else host.rfind(b":")
    port = host[colon + 1 :] if colon >= 0 else b""
    return re.fullmatch(rb"[0-9]*", port) is not None and not re.search(_NOT_IN_HOST, host)


def _is_ipv6(address: bytes) -> bool:
    from ipaddress import IPv6Address

    try:
        IPv6Address(address.decode())
    except ValueError:
        return False
    return True
