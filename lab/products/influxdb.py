from urllib.parse import quote

from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    settings = f"""
        reporting-enabled = false
        bind-address = "{HOST}:{box.free_port()}"
        [meta]
        dir = "meta"
        [data]
        dir = "data"
        wal-dir = "wal"
        [http]
        bind-address = "{HOST}:{box.port}"
        auth-enabled = {str(not box.exposed).lower()}
    """
    box.start("influxd", "-config", box.write("influxdb.conf", settings))
    site = box.http()
    administrator = f"CREATE USER operator WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES"
    site.request("POST", f"/query?q={quote(administrator)}")
    return site


INFLUXDB = Product(
    "InfluxDB",
    Debian("influxdb", version="1.6.7"),
    start,
    [Instance("exposed", fires={"influxdb-open": "release=1.6.7.*"}), Instance("secured")],
)
