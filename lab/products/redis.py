from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    login = [] if box.exposed else ["--requirepass", PASSWORD]
    box.start("redis-server", "--bind", HOST, "--port", box.port, "--save", "", *login)
    return box.tcp()


REDIS = Product(
    "Redis",
    Debian("redis-server", "redis-tools", version="7.0.15"),
    start,
    [Instance("exposed", fires={"redis-open": "release=7.0.15"}), Instance("secured")],
)
