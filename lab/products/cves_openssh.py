"""OpenSSH as its makers release it, with no distribution's mark in the banner."""

from lab import HOST, Address, Conda, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    box.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "host-key")
    # The short grace time makes the server hang up, so the scanners need not wait for silence.
    settings = f"""
        ListenAddress {HOST}:{box.port}
        HostKey {box.folder}/host-key
        PidFile none
        UseDNS no
        LoginGraceTime 2
        MaxStartups 500
        {"" if box.exposed else "PerSourcePenalties no"}
    """
    box.start(box.root / "bin/sshd", "-D", "-e", "-f", box.write("sshd_config", settings))
    return box.tcp()


OPENSSH = Product(
    "portable OpenSSH",
    Conda("openssh=9.6p1"),
    start,
    [
        Instance("vulnerable", fires={"CVE-2024-6387": "release=9.6"}),
        Instance("patched", source=Conda("openssh=9.9p1")),
    ],
)
