"""Plays a `tls` step against a real host, so that it learns what nuclei would."""

import ipaddress
from datetime import UTC, datetime

from OpenSSL import SSL, crypto

from policyql.engines.handshakes.certificates import with_certificate
from policyql.engines.handshakes.ciphers import OLDER_CIPHERS, TLS_1_3_CIPHERS, iana_name
from policyql.engines.handshakes.openssl import agreed_version, complete_handshake, new_context
from policyql.engines.live.route import Route
from policyql.evaluator import TlsMessage
from policyql.functions.tls import Handshake

# nuclei too offers its other ciphers only after the usual ones have been refused.
_OFFERS = ((*TLS_1_3_CIPHERS, *OLDER_CIPHERS), ("ALL", "!aNULL", "!PSK", "!SRP"))
# The server has shown its own certificate before it sends one of these, and nuclei is content with that.
_CERTIFICATE_DEMANDS = ("alert bad certificate", "alert certificate required")


def shake_hands(hostname: str, route: Route, offer: TlsMessage, deadline: float) -> Handshake | None:
    """None if the server refuses. Raises `OSError`, or `ValueError` for a certificate that cannot be read."""
    for ciphers in _OFFERS:
        context = new_context(offer.min_version, offer.max_version, ciphers)
        context.set_options(SSL.OP_LEGACY_SERVER_CONNECT)
        with route.connect(offer.port, deadline) as connection:
            session = SSL.Connection(context, connection)
            session.set_connect_state()
            if not _is_address(hostname):
                session.set_tlsext_host_name(hostname.encode())
            try:
                complete_handshake(session, connection, deadline)
            except SSL.Error as error:
                if not any(alert in str(error) for alert in _CERTIFICATE_DEMANDS):
                    continue
            certificate, cipher = session.get_peer_certificate(), session.get_cipher_name()
            if certificate and cipher:
                agreed = Handshake(agreed_version(session).encode(), iana_name(cipher).encode())
                der = crypto.dump_certificate(crypto.FILETYPE_ASN1, certificate)
                return with_certificate(agreed, der, datetime.now(UTC))
    return None


def _is_address(hostname: str) -> bool:
    try:
        ipaddress.ip_address(hostname)
    except ValueError:
        return False
    return True
