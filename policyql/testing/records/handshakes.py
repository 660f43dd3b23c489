"""The parts of a handshake that a recording treats as a server's text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from policyql import ir
from policyql.evaluator.trace import texts_of
from policyql.functions.tls import Handshake
from policyql.ir.walk import calls_to, rule_expressions

# These may name a company's inner hosts. A version, a cipher and a number of days are as public as a status.
TEXT_FIELDS = ("cert_subject", "cert_issuer", "cert_names", "cert_sha256")


def fields_read(rule: ir.Rule) -> set[str]:
    return {call.function for call in calls_to(Handshake._fields, *rule_expressions(rule))}


def with_only(handshake: Handshake, fields: Collection[str]) -> Handshake:
    """The other fields get the values that a reply has by default. The version decides which reply fits."""
    kept: dict[str, Any] = {name: getattr(handshake, name) for name in (*fields, "tls_version")}
    return Handshake(**kept)


def texts_in(handshake: Handshake, fields: Collection[str] = TEXT_FIELDS) -> dict[str, tuple[bytes, ...]]:
    """One text for each field, or for `cert_names` any number."""
    return {name: texts_of(getattr(handshake, name)) for name in TEXT_FIELDS if name in fields}


def with_texts(handshake: Handshake, texts: Mapping[str, Sequence[bytes]]) -> Handshake:
    """The inverse of `texts_in`."""
    fields: dict[str, Any] = {
        name: tuple(filter(None, values)) if name == "cert_names" else values[0]
        for name, values in texts.items()
    }
    return handshake._replace(**fields)


def map_texts(handshake: Handshake | None, change: Callable[[bytes], bytes]) -> Handshake | None:
    if handshake is None:
        return None
    return with_texts(
        handshake, {name: list(map(change, each)) for name, each in texts_in(handshake).items()}
    )
