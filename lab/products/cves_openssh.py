"""OpenSSH as its makers release it, with no distribution's mark in the banner."""

from lab import Address, Conda, Instance, Product, Sandbox
from lab.products.openssh import start_sshd


def start(box: Sandbox) -> Address:
    return start_sshd(box, "bin/sshd", "" if box.exposed else "PerSourcePenalties no")


OPENSSH = Product(
    "portable OpenSSH",
    Conda("openssh=9.6p1"),
    start,
    [
        Instance("vulnerable", fires={"CVE-2024-6387": "release=9.6"}),
        Instance("patched", source=Conda("openssh=9.9p1")),
    ],
)
