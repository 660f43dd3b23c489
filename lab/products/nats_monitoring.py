from lab import HOST, PASSWORD, Address, Instance, Product, Sandbox
from lab.gateways import port_behind_login
from lab.products import nats
from lab.web_server import NGINX


def start(box: Sandbox) -> Address:
    port = port_behind_login(box)
    box.start("nats-server", "-a", HOST, "-p", box.free_port(), "-m", port, "--auth", PASSWORD, port=port)
    return box.http()


MONITORING = Product(
    "NATS monitoring",
    nats.NATS.source,
    start,
    [Instance("exposed", fires={"nats-monitoring-open": "release=2.10.22"}), Instance("behind a login")],
    needs=[NGINX],
)
