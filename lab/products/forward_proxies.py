from lab import HOST, HOST_NAME, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start_squid(box: Sandbox) -> Address:
    settings = f"""
        http_port {HOST}:{box.port}
        visible_hostname {HOST_NAME}
        dns_nameservers {HOST}
        pid_filename none
        access_log none
        cache_log /dev/null
        pinger_enable off
        acl staff src 192.0.2.0/24
        http_access allow {"all" if box.exposed else "staff"}
        http_access deny all
    """
    # Its shared memory is named after the service.
    box.start("squid", "-N", "-d1", "-n", f"lab{box.port}", "-f", box.write("squid.conf", settings))
    return box.tcp()


def start_microsocks(box: Sandbox) -> Address:
    box.start(
        "microsocks", "-i", HOST, "-p", box.port, *([] if box.exposed else ["-u", "operator", "-P", PASSWORD])
    )
    return box.tcp()


SQUID = Product(
    "Squid",
    Debian("squid", "squid-common", "squid-langpack", version="5.7", overlay=True),
    start_squid,
    [Instance("exposed", fires=["squid-open-proxy"]), Instance("secured")],
)
MICROSOCKS = Product(
    "MicroSocks",
    Debian("microsocks", version="1.0.3"),
    start_microsocks,
    [Instance("exposed", fires=["socks5-open"]), Instance("secured")],
)
