"""A `tls` step of `try` learns from a real handshake just what the real nuclei does."""

import socket
import ssl
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from random import Random

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509 import NameOID

from policyql.engines.handshakes import names
from policyql.engines.handshakes.certificates import with_certificate
from policyql.engines.handshakes.ciphers import iana_name
from policyql.engines.live.server import LiveServer
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import TlsMessage
from policyql.evaluator.http.urls import parse_url
from policyql.functions.tls import Handshake
from tests.engines.handshakes import handshake_template, seen_by_nuclei
from tests.engines.programs import engine, system_output
from tests.engines.relay import relay

pytestmark = pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")
KEY = rsa.generate_private_key(65537, 2048)
CN, ORG, EMAIL = NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME, NameOID.EMAIL_ADDRESS
UNKNOWN = x509.ObjectIdentifier("2.999.300.1")


def certificate(*groups, left=timedelta(days=5, hours=1), alternatives=(), patch=(b"", b"")):
    """In DER. A group is a list of (oid, text). No client checks the signature, which `patch` spoils."""
    name = x509.Name(x509.RelativeDistinguishedName(x509.NameAttribute(*each) for each in g) for g in groups)
    issuer = name if groups else x509.Name([x509.NameAttribute(CN, "issuer")])
    builder = x509.CertificateBuilder(
        issuer, name, KEY.public_key(), 0x5151515151, datetime(2001, 1, 1), datetime.now(UTC) + left
    )
    if alternatives:
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=True)
    return builder.sign(KEY, hashes.SHA256()).public_bytes(serialization.Encoding.DER).replace(*patch)


def retyped(tag, content):
    """A certificate whose CN has this ASN.1 type and these bytes."""
    filler, length = "q" * len(content), bytes([len(content)])
    return certificate(
        [(CN, filler)], patch=(b"\x0c" + length + filler.encode(), bytes([tag]) + length + content)
    )


PLAIN = certificate([(CN, "app.test")])
LATIN_1 = retyped(0x14, b"M\xfcnch\xe9n")
# Each is a certificate and the options of `tls_server`.
SERVERS = {
    "plain": (PLAIN, {}),
    "client's order": (PLAIN, {"takes_clients_order": True}),
    "client's order on TLS 1.2": (PLAIN, {"takes_clients_order": True, "version": "TLSv1_2"}),
    "TLS 1.2": (PLAIN, {"version": "TLSv1_2"}),
    "TLS 1.1": (PLAIN, {"version": "TLSv1_1"}),
    "TLS 1.0": (PLAIN, {"version": "TLSv1", "takes_clients_order": True}),
    "ChaCha20": (PLAIN, {"version": "TLSv1_2", "ciphers": "ECDHE-RSA-CHACHA20-POLY1305"}),
    "prefers what Go lacks": (PLAIN, {"version": "TLSv1_2", "ciphers": "AES256-SHA256:AES128-SHA"}),
    "only what Go lacks": (PLAIN, {"version": "TLSv1_2", "ciphers": "AES256-SHA256"}),
    "wants a client's certificate": (PLAIN, {"wants_certificate": True}),
    "escapes": (certificate([(ORG, ' a,b+c"d\\e<f>g;h=i# ')], [(CN, "#{{x}}\n é中")]), {}),
    "repeats": (certificate([(EMAIL, "a@b")], [(CN, "one")], [(CN, "two")], [(EMAIL, "c@d")]), {}),
    "one group": (certificate([(ORG, "o"), (CN, "c"), (EMAIL, "a@b")], [(CN, "last")]), {}),
    "every label": (certificate(*([(x509.ObjectIdentifier(oid), "DE")] for oid in names.LABELS
                                  if oid != NameOID.X500_UNIQUE_IDENTIFIER.dotted_string)), {}),
    "no label": (certificate([(UNKNOWN, "plain")], [(UNKNOWN, "a*b")], [(UNKNOWN, "é" * 200)]), {}),
    "no subject": (certificate(alternatives=[x509.DNSName("a.test")]), {}),
    "Latin-1": (LATIN_1, {}),
    "BMP": (retyped(0x1E, "中文".encode("utf-16-be")), {}),
    "wildcard as printable": (retyped(0x13, b"*.a&b.test"), {}),
    "negative serial": (certificate([(CN, "a")], patch=(b"\x02\x05QQQQQ", b"\x02\x05\xd1QQQQ")),
                        {"version": "TLSv1_2"}),
    "names": (certificate([(CN, "cn.test")], alternatives=[
        x509.DNSName("*.B.test"), x509.IPAddress(ip_address("127.0.0.1")), x509.RFC822Name("a@b.test"),
        x509.DNSName("a.test"), x509.DNSName("a.test"),
    ]), {}),
    "last day": (certificate([(CN, "a")], left=timedelta(hours=23)), {}),
    "just expired": (certificate([(CN, "a")], left=timedelta(hours=-1)), {}),
    "after 2049": (certificate([(CN, "a")], left=timedelta(days=40_000, hours=1)), {}),
}  # fmt: skip


@contextmanager
def tls_server(folder, der, version=None, ciphers="ALL", takes_clients_order=False, wants_certificate=False):
    """Yields its port."""
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path = folder / "server.pem"
    path.write_text(
        KEY.private_bytes(pem, form, serialization.NoEncryption()).decode() + ssl.DER_cert_to_PEM_cert(der)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers(f"{ciphers}:@SECLEVEL=0")
    context.load_cert_chain(path)
    if version:
        context.minimum_version = context.maximum_version = ssl.TLSVersion[version]
    if takes_clients_order:
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    if wants_certificate:
        context.verify_mode = ssl.CERT_REQUIRED

    def serve():
        while listener.fileno() >= 0:
            with suppress(OSError), listener.accept()[0] as plain:
                # nuclei may close a connection whose handshake takes no time at all.
                time.sleep(0.2)
                with context.wrap_socket(plain, server_side=True) as secured:
                    secured.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(1)
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def shake_hands(port, oldest="1.0", newest="1.3", timeout=None):
    server = LiveServer(parse_url(f"http://127.0.0.1:{port}"), 30)
    answer = server(TlsMessage(port, oldest, newest, timeout))
    return answer.handshake if answer else server.notices


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """For each server, what `try` saw and nuclei's result."""
    folder = tmp_path_factory.mktemp("certificates")
    with ExitStack() as stack:
        ports = [stack.enter_context(tls_server(folder, der, **options)) for der, options in SERVERS.values()]
        results = run_nuclei(
            engine("nuclei"), [Job(handshake_template(), f"127.0.0.1:{port}") for port in ports]
        )
        return dict(zip(SERVERS, zip(map(shake_hands, ports), results, strict=True), strict=True))


@pytest.mark.parametrize("name", SERVERS)
def test_both_see_the_same(seen, name):
    live, result = seen[name]
    assert live == seen_by_nuclei(result)


def test_days_are_rounded_down(seen):
    assert [seen[name][0].cert_days_left for name in ("plain", "last day", "just expired")] == [5, 0, -1]


def test_a_demand_for_a_client_s_certificate_counts_only_under_its_own_alert(tmp_path):
    handshake_failure, bad_certificate = (b"\x15\x03\x03\x00\x02\x02" + code for code in (b"\x28", b"\x2a"))
    with (
        tls_server(tmp_path, PLAIN, "TLSv1_2", wants_certificate=True) as port,
        relay(port, lambda data: data.replace(handshake_failure, bad_certificate)) as outspoken,
    ):
        jobs = [Job(handshake_template(), f"127.0.0.1:{each}") for each in (port, outspoken.port)]
        refused, shown = run_nuclei(engine("nuclei"), jobs)
        assert (refused.findings, isinstance(shake_hands(port), Handshake)) == ([], False)
        assert shake_hands(outspoken.port) == seen_by_nuclei(shown)


def test_only_the_step_s_versions_are_offered(tmp_path):
    with tls_server(tmp_path, PLAIN, "TLSv1_2") as port:
        assert shake_hands(port, "1.2", "1.2").tls_version == b"1.2"
        assert shake_hands(port, newest="1.1") == ["the server agreed to no handshake over TLS 1.0 to 1.1"]
        assert shake_hands(port, oldest="1.3") == ["the server agreed to no handshake over TLS 1.3"]


def test_a_silent_or_dead_port_leaves_the_step_unanswered(loopback):
    assert shake_hands(loopback.refusing().port) == ["a request failed: connection refused"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        [notice] = shake_hands(silent.getsockname()[1], timeout=200)
    assert "timeout" in notice


def test_a_damaged_certificate_is_read_or_refused_in_one_way():
    source, der, refused = Random(1), SERVERS["names"][0], 0
    for _ in range(3000):
        damaged = bytearray(der)
        damaged[source.randrange(len(der) - 256)] = source.randrange(256)
        try:
            with_certificate(Handshake(), bytes(damaged), datetime.now(UTC))
        except ValueError:
            refused += 1
    assert 0 < refused < 3000


def test_ciphers_have_the_names_that_openssl_calls_standard():
    listing = system_output("openssl", "ciphers", "-stdname", "ALL:!aNULL:!PSK:!SRP:@SECLEVEL=0")
    rows = [line.split() for line in listing.splitlines()]
    assert len(rows) > 20
    assert [iana_name(row[2]) for row in rows] == [row[0] for row in rows]
