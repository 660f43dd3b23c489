"""TLS versions, and what a `tls` step learns from a handshake."""

import re
from typing import NamedTuple

# Oldest first. They also sort this way as text.
VERSIONS = ("1.0", "1.1", "1.2", "1.3")
DEFAULT_PORT = 443


class Handshake(NamedTuple):
    """Each field is the built-in of that name. The defaults are those of a test's reply."""

    tls_version: bytes = b"1.3"
    cipher: bytes = b"TLS_AES_128_GCM_SHA256"
    cert_subject: bytes = b"CN=app.example"
    cert_issuer: bytes = b"CN=Example CA"
    cert_names: tuple[bytes, ...] = (b"app.example",)
    cert_days_left: int = 90
    cert_sha256: bytes = b"0" * 64


# What a test's reply agrees on below TLS 1.3, unless it names a cipher.
OLDER_CIPHER = b"TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"


def parse_version(written: str) -> str | None:
    """Reads "1.2", and the spellings of other tools: "tls12", "TLSv1.2" and "TLS 1.2"."""
    found = re.fullmatch(r"(?i)(?:tls ?v?1[._]?|1\.)([0-3])", written)
    return f"1.{found[1]}" if found else None
