"""TLS for loopback servers: throwaway certificates, and the handshake that a server wants."""

import hashlib
import socket
import ssl
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from policyql.diagnostics import quoted
from policyql.engines.handshakes.ciphers import OLDER_CIPHERS, TLS_1_3_CIPHERS, iana_name
from policyql.engines.handshakes.names import attributes_printed_as
from policyql.evaluator.messages import Answer, Message, Server
from policyql.functions.tls import OLDER_CIPHER, Handshake

if TYPE_CHECKING:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec, rsa


class CertificateError(Exception):
    """No certificate has the fields that a handshake asks for."""


class _Certificate(NamedTuple):
    certificate: "x509.Certificate"
    key: "ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey"
    # Both of these, in one text.
    pem: bytes
    sha256: bytes


_OPENSSL_NAMES = {iana_name(name).encode(): name for name in (*TLS_1_3_CIPHERS, *OLDER_CIPHERS)}
# Two threads must not each make their own certificate for one handshake.
_minting = threading.Lock()


def server_context() -> ssl.SSLContext:
    """A new context for https and for tcp over TLS, where the handshake itself is of no interest."""
    name = b"CN=127.0.0.1"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # The standard library reads a key only from a file.
    with tempfile.TemporaryDirectory(prefix="policyql-tls-") as folder:
        path = Path(folder, "certificate.pem")
        path.write_bytes(_certificate(name, name, (), 1, is_elliptic=True).pem)
        context.load_cert_chain(path)
    return context


def as_served(wanted: Handshake) -> Handshake:
    """What a client sees when `wanted` is served. Raises `CertificateError` if it cannot be.

    No fingerprint can be chosen, and no cipher that nuclei does not offer first or that OpenSSL lacks.
    """
    return wanted._replace(cipher=_served_cipher(wanted), cert_sha256=_certificate_for(wanted).sha256)


def serving_handshakes(server: Server) -> Server:
    """Shows the evaluator each handshake of `server` as a real scanner will see it."""

    def served(message: Message) -> Answer | None:
        answer = server(message)
        return (
            answer._replace(handshake=as_served(answer.handshake)) if answer and answer.handshake else answer
        )

    return served


def serve_handshake(connection: socket.socket, wanted: Handshake, seconds: float) -> None:
    """Agrees to `as_served(wanted)` and to nothing else."""
    from OpenSSL import SSL

    from policyql.engines.handshakes.openssl import complete_handshake, new_context

    version, minted = wanted.tls_version.decode(), _certificate_for(wanted)
    context = new_context(version, version, [_OPENSSL_NAMES[_served_cipher(wanted)]])
    context.use_certificate(minted.certificate)
    context.use_privatekey(minted.key)
    session = SSL.Connection(context, connection)
    session.set_accept_state()
    with suppress(SSL.Error, TimeoutError):
        complete_handshake(session, connection, time.monotonic() + seconds)


def _served_cipher(wanted: Handshake) -> bytes:
    name = _OPENSSL_NAMES.get(wanted.cipher)
    if wanted.tls_version == b"1.3":
        return wanted.cipher if name in TLS_1_3_CIPHERS else Handshake().cipher
    # The suites with a newer hash than SHA-1 came with TLS 1.2.
    fits_version = wanted.tls_version == b"1.2" or wanted.cipher.endswith(b"_SHA")
    return wanted.cipher if fits_version and name in _available_older_ciphers() else OLDER_CIPHER


@cache
def _available_older_ciphers() -> set[str]:
    from OpenSSL import SSL

    from policyql.engines.handshakes.openssl import new_context

    session = SSL.Connection(new_context("1.0", "1.2", OLDER_CIPHERS))
    return set(session.get_cipher_list()).intersection(OLDER_CIPHERS)


def _certificate_for(wanted: Handshake) -> _Certificate:
    is_elliptic = b"_ECDSA_" in _served_cipher(wanted)
    with _minting:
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
    return _Certificate(certificate, key, key_text + certificate.public_bytes(pem), fingerprint.encode())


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
