"""TLS for loopback servers: a throwaway certificate and a context for the handshake that a server wants."""

import hashlib
import ssl
import tempfile
import warnings
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from policyql.diagnostics import quoted
from policyql.engines.handshakes.ciphers import ALLOW_WEAK, OFFERED_BY_NUCLEI, SSL_VERSIONS
from policyql.engines.handshakes.names import attributes_printed_as
from policyql.functions.tls import OLDER_CIPHER, Handshake

if TYPE_CHECKING:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec, rsa


class CertificateError(Exception):
    """No certificate has the fields that a handshake asks for."""


class _Certificate(NamedTuple):
    # With its private key.
    pem: bytes
    sha256: bytes


def server_context() -> ssl.SSLContext:
    """A new context for https and for tcp over TLS, where the handshake itself is of no interest."""
    name = b"CN=127.0.0.1"
    return _context_with(_certificate(name, name, (), 1, is_elliptic=True))


def as_served(wanted: Handshake) -> Handshake:
    """What a client sees when `wanted` is served. Raises `CertificateError` if it cannot be.

    No fingerprint can be chosen, and no cipher of TLS 1.3 or that nuclei or this machine's OpenSSL lacks.
    """
    return wanted._replace(cipher=_served_cipher(wanted), cert_sha256=_certificate_for(wanted).sha256)


def handshake_context(wanted: Handshake) -> ssl.SSLContext:
    """A context that agrees to `as_served(wanted)` and to nothing else."""
    context = _context_with(_certificate_for(wanted))
    cipher = OFFERED_BY_NUCLEI.get(_served_cipher(wanted).decode(), "DEFAULT")
    context.set_ciphers(f"{cipher}:{ALLOW_WEAK}")
    # Python cannot choose among the ciphers of TLS 1.3. nuclei's own first choice is a test's default.
    context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = context.maximum_version = SSL_VERSIONS[wanted.tls_version.decode()]
    return context


def _served_cipher(wanted: Handshake) -> bytes:
    if wanted.tls_version == b"1.3":
        return Handshake().cipher
    is_available = OFFERED_BY_NUCLEI.get(wanted.cipher.decode("latin-1")) in _available_ciphers()
    # The suites with a newer hash than SHA-1 came with TLS 1.2.
    fits_version = wanted.tls_version == b"1.2" or wanted.cipher.endswith(b"_SHA")
    return wanted.cipher if is_available and fits_version else OLDER_CIPHER


@cache
def _available_ciphers() -> set[str]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers(f"ALL:{ALLOW_WEAK}")
    return {cipher["name"] for cipher in context.get_ciphers()}


def _context_with(certificate: _Certificate) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # The standard library reads a key only from a file.
    with tempfile.TemporaryDirectory(prefix="policyql-tls-") as folder:
        path = Path(folder, "certificate.pem")
        path.write_bytes(certificate.pem)
        context.load_cert_chain(path)
    return context


def _certificate_for(wanted: Handshake) -> _Certificate:
    is_elliptic = b"_ECDSA_" in _served_cipher(wanted)
    return _certificate(
        wanted.cert_subject, wanted.cert_issuer, wanted.cert_names, wanted.cert_days_left, is_elliptic
    )


@cache
def _certificate(
    subject: bytes, issuer: bytes, names: tuple[bytes, ...], days_left: int, is_elliptic: bool
) -> _Certificate:
    """It names no CRL and no OCSP responder, since nuclei would contact them."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization

    key = _private_key(is_elliptic)
    builder = x509.CertificateBuilder(_name(issuer), _name(subject), key.public_key(), 1)
    try:
        # Half a day more keeps the number of whole days steady while the scan runs.
        expiry = datetime.now(UTC) + timedelta(days=days_left, hours=12)
        builder = builder.not_valid_before(datetime(1950, 1, 1, tzinfo=UTC)).not_valid_after(expiry)
    except (OverflowError, ValueError):
        raise CertificateError(f"no certificate can have {days_left} days left") from None
    if odd_name := next((name for name in names if not name.isascii()), None):
        raise CertificateError(f"a certificate's DNS names are ASCII, and {quoted(odd_name)} is not")
    if names:
        dns_names = [x509.DNSName(name.decode()) for name in names]
        builder = builder.add_extension(x509.SubjectAlternativeName(dns_names), critical=False)
    certificate = builder.sign(key, hashes.SHA256())
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    key_text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    fingerprint = hashlib.sha256(certificate.public_bytes(der)).hexdigest()
    return _Certificate(key_text + certificate.public_bytes(pem), fingerprint.encode())


def _name(printed: bytes) -> "x509.Name":
    from cryptography import x509

    try:
        attributes = attributes_printed_as(printed.decode())
        if attributes is not None:
            return x509.Name(
                [x509.NameAttribute(x509.ObjectIdentifier(oid), text) for oid, text in attributes]
            )
    except ValueError:
        pass
    raise CertificateError(f"no certificate can be made whose name nuclei prints as {quoted(printed)}")


@cache
def _private_key(is_elliptic: bool) -> "ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey":
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    return ec.generate_private_key(ec.SECP256R1()) if is_elliptic else rsa.generate_private_key(65537, 2048)
