"""Private keys and password hashes, in each form that their tools write."""

from collections.abc import Callable

from lab import PASSWORD, Debian, Sandbox
from lab.web_server import SITE, published


def plain_key(box: Sandbox) -> None:
    box.run("openssl", "genpkey", "-algorithm", "ed25519", "-out", f"{SITE}/privkey.pem")


def key_after_parameters(box: Sandbox) -> None:
    box.run("openssl", "ecparam", "-genkey", "-name", "prime256v1", "-out", f"{SITE}/server.key")


def key_after_certificate(box: Sandbox) -> None:
    box.write(f"{SITE}/server.pem", b"".join(path.read_bytes() for path in box.certificate()))


def exported_key(box: Sandbox) -> None:
    certificate, key = box.certificate()
    box.run(
        "openssl",
        "pkcs12",
        "-export",
        "-in",
        certificate,
        "-inkey",
        key,
        "-out",
        "all.p12",
        "-passout",
        "pass:",
    )
    box.run("openssl", "pkcs12", "-in", "all.p12", "-nodes", "-passin", "pass:", "-out", f"{SITE}/key.pem")


def ssh_key(box: Sandbox) -> None:
    (box.folder / SITE / ".ssh").mkdir()
    box.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{SITE}/.ssh/id_ed25519")


def hashed_with(option: str) -> Callable[[Sandbox], object]:
    return lambda box: box.run("htpasswd", "-cb", option, f"{SITE}/.htpasswd", "deploy", PASSWORD)


KEYS = {
    "plain key": plain_key,
    "key after parameters": key_after_parameters,
    "key after certificate": key_after_certificate,
    "exported key": exported_key,
}
HASHES = {"MD5": "-m", "bcrypt": "-B", "SHA-1": "-s", "SHA-512": "-5", "DES": "-d"}
OPENSSL = published("OpenSSL", Debian("openssl", version="3.0.22"), "private-key", KEYS)
SSH_KEYGEN = published(
    "ssh-keygen", Debian("openssh-client", version="9.2p1"), "private-key", {"published": ssh_key}
)
HTPASSWD = published(
    "htpasswd",
    Debian("apache2-utils", version="2.4.72"),
    "htpasswd-file",
    {name: hashed_with(option) for name, option in HASHES.items()},
)
