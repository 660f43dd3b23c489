from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox

_X_PORT = 6000


def start_vnc(box: Sandbox) -> Address:
    box.run("sh", "-c", "tigervncpasswd -f > password", input=PASSWORD)
    security = ["-SecurityTypes", "None" if box.exposed else "VncAuth", "-PasswordFile", "password"]
    # Otherwise it soon refuses the scanner's address, which would hide what the rule is meant to see.
    network = ["-interface", HOST, "-rfbport", str(box.port), "-UseBlacklist=0"]
    box.start("Xtigervnc", *_display(box), "-nolisten", "tcp", *network, *security)
    return box.tcp()


def start_x_server(box: Sandbox) -> Address:
    box.run("xauth", "-f", "cookies", "add", ":0", ".", PASSWORD.encode().hex().ljust(32, "0"))
    box.start("Xvfb", *_display(box), "-listen", "tcp", "-auth", "cookies", *(["-ac"] if box.exposed else []))
    return box.tcp()


def _display(box: Sandbox) -> list[str]:
    """A display whose port is the instance's, and which leaves no socket in /tmp."""
    return [f":{box.port - _X_PORT}", "-noreset", "-nolisten", "unix"]


_KEYBOARDS = ("x11-xkb-utils", "xkb-data")
TIGERVNC = Product(
    "TigerVNC",
    Debian("tigervnc-standalone-server", "tigervnc-tools", *_KEYBOARDS, version="1.12.0", overlay=True),
    start_vnc,
    [Instance("exposed", fires=["vnc-open"]), Instance("secured")],
)
XVFB = Product(
    "Xvfb",
    Debian("xvfb", "xauth", *_KEYBOARDS, version="21.1.7", overlay=True),
    start_x_server,
    [Instance("exposed", fires=["x11-open"]), Instance("secured")],
    listens_everywhere=True,
)
