from lab import HOST, Address, Conda, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    options = ["--dbpath", str(box.folder), "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25"]
    if box.state == "secured":
        options += ["--setParameter", "enableLocalhostAuthBypass=0"]
    box.start(
        "mongod", "--bind_ip", HOST, "--port", box.port, *options, "--noauth" if box.exposed else "--auth"
    )
    box.wait_until(lambda: "Waiting for connections" in box.last_output())
    return box.tcp()


MONGODB = Product(
    "MongoDB",
    Conda("mongodb=7.0.34"),
    start,
    [Instance("exposed", fires=["mongodb-open"]), Instance("secured"), Instance("awaiting its first user")],
)
