"""Distinguished names, as nuclei prints a certificate's subject and issuer.

It prints the attributes last to first, and then once more each one that Go's own library has no field for.
So a name of C=DE, CN=app and emailAddress=a@b reads `emailAddress=a@b, CN=app, C=DE, emailAddress=a@b`.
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
    "0.9.2342.19200300.100.1.25": "DC",
    "1.2.840.113549.1.9.1": "emailAddress",
}
_LABELS = _PRINTED_ONCE | _PRINTED_TWICE
_OIDS = {label: oid for oid, label in _LABELS.items()}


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
    escaped = re.sub(r'[,+"\\<>;]|\A[ #]| \Z', r"\\\g<0>", attribute.value)
    return f"{_LABELS[attribute.oid]}={escaped}"
