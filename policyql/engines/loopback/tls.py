"""TLS for loopback servers, with a throwaway self-signed certificate."""

import shutil
import ssl
import subprocess
import tempfile
from functools import cache
from pathlib import Path


class CertificateError(Exception):
    """No certificate could be made."""


def is_client_hello(data: bytes) -> bool:
    return data[:2] == b"\x16\x03" and data[5:6] == b"\x01"


@cache
def server_context() -> ssl.SSLContext:
    """The standard library cannot make a certificate, and a package should not ship a private key."""
    openssl = shutil.which("openssl")
    if openssl is None:
        raise CertificateError("serving TLS needs `openssl` on PATH, to make a certificate")
    with tempfile.TemporaryDirectory(prefix="policyql-tls-") as folder:
        key, certificate = Path(folder, "key.pem"), Path(folder, "certificate.pem")
        options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=127.0.0.1"
        command = [openssl, "req", *options.split(), "-keyout", str(key), "-out", str(certificate)]
        made = subprocess.run(command, capture_output=True, text=True, check=False)
        if made.returncode:
            raise CertificateError(f"`openssl` could not make a certificate: {made.stderr.strip()}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
    return context
