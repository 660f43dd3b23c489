"""Debuggers that listen on a port."""

from lab import HOST, Address, Conda, Debian, Instance, Product, PyPI, Sandbox
from lab.gateways import HAPROXY, port_behind_allow_list, port_behind_login
from lab.web_server import NGINX


def start_node(box: Sandbox) -> Address:
    # A client must know the session's id, which the secured instance tells only its own terminal.
    secrecy = [] if box.exposed else ["--inspect-publish-uid=stderr"]
    program = box.write("idle.js", "setInterval(() => {}, 60000);")
    box.start("node", f"--inspect={HOST}:{box.port}", *secrecy, program)
    return box.http()


def start_java(box: Sandbox) -> Address:
    [java] = box.root.glob("usr/lib/jvm/java-17-*/bin/java")
    agent = f"-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address={HOST}:{box.port}"
    program = (
        "class Idle { public static void main(String[] a) throws Exception { Thread.sleep(1L << 40); } }"
    )
    allowed = "" if box.exposed else ",allow=192.0.2.0/24"
    box.start(java, agent + allowed, "-XX:TieredStopAtLevel=1", box.write("Idle.java", program))
    return box.tcp()


def start_debugpy(box: Sandbox) -> Address:
    port, own_port = port_behind_allow_list(box), box.free_port()
    program = f"import signal, socket; server = socket.create_server(('{HOST}', {own_port})); signal.pause()"
    # The adapter ends if a client leaves before the program has started, so wait for the program instead.
    box.start("python", "-m", "debugpy", "--listen", f"{HOST}:{port}", "-c", program, port=own_port)
    return box.tcp()


def start_chromium(box: Sandbox) -> Address:
    port = port_behind_login(box)
    quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
    quiet += ["--disable-sync", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # Its own sandbox cannot start within the lab's. It loads no page.
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=profile", *quiet]
    box.start("/usr/lib/chromium/chromium", *options, f"--remote-debugging-port={port}", port=port)
    return box.http()


NODE = Product(
    "Node.js",
    Conda("nodejs=22.22.3"),
    start_node,
    [Instance("exposed", fires=["node-inspector-open"]), Instance("secured")],
)
JAVA = Product(
    "OpenJDK",
    Debian("openjdk-17-jre-headless", version="17.0.21.1"),
    start_java,
    [Instance("exposed", fires=["jdwp-open"]), Instance("secured")],
)
DEBUGPY = Product(
    "debugpy",
    PyPI("debugpy==1.8.22"),
    start_debugpy,
    [Instance("exposed", fires=["debugpy-open"]), Instance("secured")],
    needs=[HAPROXY],
)
CHROMIUM = Product(
    "Chromium",
    Debian("chromium", version="156.0.8078.159", overlay=True),
    start_chromium,
    [Instance("exposed", fires=["chrome-devtools-open"]), Instance("secured")],
    needs=[NGINX],
)
