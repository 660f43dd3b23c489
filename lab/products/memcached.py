from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    login = [] if box.exposed else [f"--auth-file={box.write('users', f'operator:{PASSWORD}')}"]
    box.start("memcached", "-l", HOST, "-p", box.port, *login)
    return box.tcp()


MEMCACHED = Product(
    "memcached",
    Debian("memcached", version="1.6.18"),
    start,
    [Instance("exposed", fires={"memcached-open": "release=1.6.18"}), Instance("secured")],
)
