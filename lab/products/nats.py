from lab import HOST, PASSWORD, Address, Go, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    box.start("nats-server", "-a", HOST, "-p", box.port, *([] if box.exposed else ["--auth", PASSWORD]))
    return box.tcp()


NATS = Product(
    "NATS",
    Go("github.com/nats-io/nats-server/v2@v2.10.22"),
    start,
    [Instance("exposed", fires={"nats-open": "release=2.10.22"}), Instance("secured")],
)
