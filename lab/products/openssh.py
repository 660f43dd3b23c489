from lab import HOST, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    return start_sshd(box, "usr/sbin/sshd", "Ciphers +3des-cbc" if box.exposed else "DebianBanner no")


def start_sshd(box: Sandbox, program: str, setting: str) -> Address:
    box.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "host-key")
    # The short grace time makes the server hang up, so the scanners need not wait for silence.
    settings = f"""
        ListenAddress {HOST}:{box.port}
        HostKey {box.folder}/host-key
        PidFile none
        UseDNS no
        LoginGraceTime 2
        MaxStartups 500
        {setting}
    """
    box.start(box.root / program, "-D", "-e", "-f", box.write("sshd_config", settings))
    return box.tcp()


EVIDENCE = {
    "openssh-package": r"package=OpenSSH_9.2p1 Debian-\S+",
    "ssh-weak-algorithms": "algorithm=3des-cbc",
}
OPENSSH = Product(
    "OpenSSH",
    Debian("openssh-server", "openssh-client", version="9.2p1"),
    start,
    [
        Instance("exposed", fires=EVIDENCE),
        # Without Debian's mark, the banner is that of an affected release, which is all that the rule claims.
        Instance("secured", also=["CVE-2024-6387"]),
    ],
)
