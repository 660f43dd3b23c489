from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    settings = f"""
        global
          maxconn 500
        listen statistics
          mode http
          bind {HOST}:{box.port}
          stats enable
          stats uri /balancer/haproxy?stats
          {"" if box.exposed else f"stats auth operator:{PASSWORD}"}
    """
    box.start("haproxy", "-db", "-f", box.write("haproxy.cfg", settings))
    return box.http("/balancer")


HAPROXY = Product(
    "HAProxy",
    Debian("haproxy", version="2.6.12"),
    start,
    [Instance("exposed", fires={"haproxy-stats": "release=2.6.12"}), Instance("secured")],
)
