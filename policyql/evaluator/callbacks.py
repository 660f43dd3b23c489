"""A server can call back only a host that it was told of."""

import re

from policyql.evaluator.messages import Message, payload_of
from policyql.functions.codecs import base64, hex_encode
from policyql.functions.http import percent_decode

_LABELS = rb"(?:[0-9A-Za-z_-]{1,63}\.)*[0-9A-Za-z_-]{1,63}"
# Leaves room for the host within the 253 characters of a name.
_LONGEST_PREFIX = 180


def carries_callback(message: Message, host: bytes) -> bool:
    """Whether the host can be read from the request: as it is, or percent-, base64- or hex-encoded."""
    sent = payload_of(message)
    readable = (sent + b"\n" + percent_decode(percent_decode(sent))).lower()
    once = _encodings(host)
    twice = [form for encoded in once for form in _encodings(encoded)]
    return any(form.lower() in readable for form in (host, *once, *twice))


def _encodings(text: bytes) -> list[bytes]:
    """Base64 depends on what comes before, so each alignment gives the groups that lie wholly in `text`."""
    aligned = [text[skipped:] for skipped in range(3)]
    return [hex_encode(text), *(base64(part[: len(part) // 3 * 3]) for part in aligned)]


def looked_up_name(host: bytes, body: bytes) -> bytes:
    """What a simulated server resolves: the host, with `body` before it if that can be part of a name."""
    fits = len(body) <= _LONGEST_PREFIX and re.fullmatch(_LABELS, body)
    return body + b"." + host if fits else host


def callback_query(host: bytes, body: bytes) -> bytes:
    """A simulated server's DNS query, as text in the style of dig."""
    return b";; question section:\n;%b.\tin\t a\n" % looked_up_name(host, body).lower()


def callback_request(host: bytes, body: bytes) -> bytes:
    """The request with which a simulated server calls back."""
    if not body:
        return b"GET / HTTP/1.1\r\nHost: %b\r\n\r\n" % host
    return b"POST / HTTP/1.1\r\nHost: %b\r\nContent-Length: %d\r\n\r\n%b" % (host, len(body), body)
