"""Reads what a `tls` step sees of a certificate.

This walks the DER itself (RFC 5280, 4.1). `cryptography` refuses names and serial numbers that old devices
use and that nuclei reads, such as Latin-1 in a TeletexString.
"""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from policyql.engines.handshakes.names import NameAttribute, printed_name
from policyql.functions.patterns import valid_text
from policyql.functions.tls import Handshake

_UTC_TIME = 0x17
_BMP_STRING = 0x1E
_VERSION_FIELD = 0xA0
_EXTENSIONS_FIELD = 0xA3
_DNS_NAME = 0x82
_SUBJECT_ALT_NAME = "2.5.29.17"


class _Element(NamedTuple):
    tag: int
    content: bytes

    def children(self) -> list["_Element"]:
        return list(_elements(self.content))


def with_certificate(handshake: Handshake, der: bytes, now: datetime) -> Handshake:
    """Fills in the `cert_` fields. Raises `ValueError` if `der` is no certificate."""
    [certificate] = _elements(der)
    signed, *_ = certificate.children()
    fields = [field for field in signed.children() if field.tag != _VERSION_FIELD]
    _serial, _algorithm, issuer, validity, subject, _key, *optional = fields
    _not_before, not_after = validity.children()
    return handshake._replace(
        cert_subject=_name(subject),
        cert_issuer=_name(issuer),
        cert_names=tuple(
            name for field in optional if field.tag == _EXTENSIONS_FIELD for name in _dns_names(field)
        ),
        cert_days_left=(_time(not_after) - now).days,
        cert_sha256=hashlib.sha256(der).hexdigest().encode(),
    )


def _name(name: _Element) -> bytes:
    groups = [[_attribute(each) for each in group.children()] for group in name.children()]
    return printed_name(groups).encode()


def _attribute(attribute: _Element) -> NameAttribute:
    kind, value = attribute.children()
    text = (
        value.content.decode("utf-16-be", "replace")
        if value.tag == _BMP_STRING
        else valid_text(value.content)
    )
    return NameAttribute(_dotted(kind), text)


def _dns_names(field: _Element) -> Iterator[bytes]:
    [extensions] = field.children()
    for extension in extensions.children():
        kind, *_critical, value = extension.children()
        if _dotted(kind) == _SUBJECT_ALT_NAME:
            [names] = value.children()
            yield from (name.content for name in names.children() if name.tag == _DNS_NAME and name.content)


def _time(time: _Element) -> datetime:
    text = time.content.decode()
    if time.tag == _UTC_TIME:
        text = ("19" if text >= "50" else "20") + text
    has_seconds = text[12:14].isdigit()
    return datetime.strptime(text, "%Y%m%d%H%M%S%z" if has_seconds else "%Y%m%d%H%M%z").astimezone(UTC)


def _dotted(oid: _Element) -> str:
    """Each number is in base 128, with the top bit set on all but its last byte. The first holds two arcs."""
    numbers, number = [], 0
    for byte in oid.content:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            numbers.append(number)
            number = 0
    first, *rest = numbers
    root = min(first // 40, 2)
    return ".".join(map(str, [root, first - 40 * root, *rest]))


def _elements(data: bytes) -> Iterator[_Element]:
    """Each is a tag, a length and the content. A length from 0x80 up counts the bytes of the real one."""
    position = 0
    while position < len(data):
        tag, length = data[position : position + 2]
        position += 2
        if length >= 0x80:
            end_of_length = position + length - 0x80
            length, position = int.from_bytes(data[position:end_of_length]), end_of_length
        if position + length > len(data):
            raise ValueError("an element is longer than what holds it")
        yield _Element(tag, data[position : position + length])
        position += length
