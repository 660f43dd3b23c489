"""Cipher suites: which ones nuclei offers, and the IANA name for each of OpenSSL's names."""

import re

# OpenSSL refuses TLS 1.0, TLS 1.1 and small keys at any higher level.
ALLOW_WEAK = "@SECLEVEL=0"
# What nuclei's first client offers, in its order on a processor with AES instructions. The order counts,
# since many servers take the client's first choice. OpenSSL knows the suites of TLS 1.3 by their IANA names.
TLS_1_3_CIPHERS = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
OLDER_CIPHERS = (
    "ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-GCM-SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-RSA-AES256-GCM-SHA384",
    "ECDHE-ECDSA-CHACHA20-POLY1305", "ECDHE-RSA-CHACHA20-POLY1305",
    "ECDHE-ECDSA-AES128-SHA", "ECDHE-RSA-AES128-SHA", "ECDHE-ECDSA-AES256-SHA", "ECDHE-RSA-AES256-SHA",
    "AES128-GCM-SHA256", "AES256-GCM-SHA384", "AES128-SHA", "AES256-SHA",
    "ECDHE-RSA-DES-CBC3-SHA", "DES-CBC3-SHA",
    "ECDHE-ECDSA-AES128-SHA256", "ECDHE-RSA-AES128-SHA256", "AES128-SHA256",
    "ECDHE-ECDSA-RC4-SHA", "ECDHE-RSA-RC4-SHA", "RC4-SHA",
)  # fmt: skip

_KEY_EXCHANGE = re.compile(r"(?:(ECDHE|DHE)-(?:(RSA|ECDSA|DSS)-)?)?(.*)")
# From the rest of OpenSSL's name to the rest of IANA's, applied in order.
_RESPELLINGS = (
    (r"^(AES|ARIA|CAMELLIA)(128|256)", r"\1-\2"),
    (r"(128|256|SEED|IDEA)-SHA", r"\1-CBC-SHA"),
    (r"DES-CBC3", "3DES-EDE-CBC"),
    (r"RC4", "RC4-128"),
    (r"CCM8", "CCM-8"),
    (r"POLY1305", "POLY1305-SHA256"),
    (r"-", "_"),
)


def iana_name(openssl_name: str) -> str:
    """`ECDHE-RSA-AES128-SHA` is `TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA`. For suites that use a certificate."""
    parts = _KEY_EXCHANGE.fullmatch(openssl_name)
    if parts is None or openssl_name.startswith("TLS_"):
        return openssl_name
    exchange, signature, rest = parts.groups()
    for pattern, replacement in _RESPELLINGS:
        rest = re.sub(pattern, replacement, rest)
    return "_".join(filter(None, ["TLS", exchange, signature or "RSA", "WITH", rest]))
