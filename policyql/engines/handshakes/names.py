"""Distinguished names, as nuclei prints a certificate's subject and issuer.

It prints the attributes last to first, and then once more each one that Go's own library has no field for.
So a name of C=DE, CN=app and emailAddress=a@b reads `emailAddress=a@b, CN=app, C=DE, emailAddress=a@b`.
An attribute that has no label reads `1.2.3=#130161`, with its value in DER.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_PRINTED_ONCE = {
    "2.5.4.3": "CN",
    "2.5.4.5": "serialNumber",
    "2.5.4.6": "C",
    "2.5.4.7": "L",
    "2.5.4.8": "ST",
    "2.5.4.9": "street",
    "2.5.4.10": "O",
    "2.5.4.11": "OU",
    "2.5.4.17": "postalCode",
}
_PRINTED_TWICE = {
    "0.9.2342.19200300.100.1.1": "UID",
    "0.9.2342.19200300.100.1.3": "mail",
    "0.9.2342.19200300.100.1.4": "info",
    "0.9.2342.19200300.100.1.6": "roomNumber",
    "0.9.2342.19200300.100.1.9": "host",
    "0.9.2342.19200300.100.1.25": "DC",
    "1.2.840.113549.1.9.1": "emailAddress",
    "1.2.840.113549.1.9.2": "unstructuredName",
    "1.2.840.113549.1.9.7": "challengePassword",
    "1.2.840.113549.1.9.8": "unstructuredAddress",
    "1.3.6.1.4.1.311.60.2.1.1": "jurisdictionLocality",
    "1.3.6.1.4.1.311.60.2.1.2": "jurisdictionStateOrProvince",
    "1.3.6.1.4.1.311.60.2.1.3": "jurisdictionCountry",
    "2.5.4.4": "SN",
    "2.5.4.12": "title",
    "2.5.4.13": "description",
    "2.5.4.15": "businessCategory",
    "2.5.4.16": "postalAddress",
    "2.5.4.18": "postOfficeBox",
    "2.5.4.19": "physicalDeliveryOfficeName",
    "2.5.4.20": "telephoneNumber",
    "2.5.4.23": "facsimileTelephoneNumber",
    "2.5.4.41": "name",
    "2.5.4.42": "GN",
    "2.5.4.43": "initials",
    "2.5.4.44": "generationQualifier",
    "2.5.4.45": "x500UniqueIdentifier",
    "2.5.4.46": "dnQualifier",
    "2.5.4.51": "houseIdentifier",
    "2.5.4.54": "dmdName",
    "2.5.4.65": "pseudonym",
    "2.5.4.72": "role",
    "2.5.4.97": "organizationIdentifier",
}
LABELS = _PRINTED_ONCE | _PRINTED_TWICE
_OIDS = {label: oid for oid, label in LABELS.items()}
_UTF8_STRING = 0x0C
_PRINTABLE_STRING = 0x13


class NameAttribute(NamedTuple):
    oid: str
    value: str


def printed_name(groups: Sequence[Sequence[NameAttribute]]) -> str:
    """`groups` are the name's relative distinguished names, in the certificate's order."""
    repeated = [[each] for group in groups for each in group if each.oid not in _PRINTED_ONCE]
    return ", ".join(", ".join(map(_printed, group)) for group in reversed([*repeated, *groups]))


def attributes_printed_as(text: str) -> list[NameAttribute] | None:
    """The attributes, in a certificate's order, for which nuclei prints `text`. None if there are none."""
    attributes = [
        NameAttribute(_OIDS[label], re.sub(r"(?s)\\(.)", r"\1", value))
        for label, value in re.findall(r"(?s)([^=, ]+)=((?:\\.|[^\\,])*)", text)
        if label in _OIDS
    ]
    repeats = sum(each.oid not in _PRINTED_ONCE for each in attributes) // 2
    attributes = attributes[: len(attributes) - repeats][::-1]
    return attributes if printed_name([[each] for each in attributes]) == text else None


def _printed(attribute: NameAttribute) -> str:
    if attribute.oid not in LABELS:
        return f"{attribute.oid}=#{_encoded_anew(attribute.value).hex()}"
    escaped = re.sub(r'[,+"\\<>;]|\A[ #]| \Z', r"\\\g<0>", attribute.value)
    return f"{LABELS[attribute.oid]}={escaped}"


def _encoded_anew(text: str) -> bytes:
    """In DER, as Go writes a string whatever type it came in."""
    tag = _PRINTABLE_STRING if re.fullmatch(r"[A-Za-z0-9 '()+,./:=?-]*", text) else _UTF8_STRING
    content = text.encode()
    length = len(content).to_bytes((len(content).bit_length() + 7) // 8 or 1)
    if len(content) >= 0x80:
        length = bytes([0x80 + len(length)]) + length
    return bytes([tag]) + length + content
