from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    box.start("nats-server", "-a", HOST, "-p", box.port, *([] if box.exposed else ["--auth", PASSWORD]))
    return box.tcp()


NATS = Product(
    "NATS",
    Debian("nats-server", version="2.9.10"),
    start,
    [Instance("exposed", fires={"nats-open": "release=2.9.10"}), Instance("secured")],
)
