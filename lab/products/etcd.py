from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    url = start_etcd(box, box.port)
    if not box.exposed:
        for command in (f"user add root:{PASSWORD}", "user grant-role root root", "auth enable"):
            box.run("etcdctl", f"--endpoints={url}", "--command-timeout=60s", *command.split())
    return box.http()


def start_etcd(box: Sandbox, port: int) -> str:
    """Gives the URL for clients."""
    clients, peers = f"http://{HOST}:{port}", f"http://{HOST}:{box.free_port()}"
    options = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    options += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    box.start("etcd", *options, f"--initial-cluster=default={peers}", port=port)
    box.wait_until(lambda: Address("http", port).get("/health").status == 200)
    return clients


ETCD = Product(
    "etcd",
    Debian("etcd-server", "etcd-client", version="3.4.23"),
    start,
    [Instance("exposed", fires=["etcd-open"]), Instance("secured")],
)
