import json

from lab import BCRYPT_OF_PASSWORD, HOST, Address, Debian, Instance, Product, Sandbox


def web_options(box: Sandbox) -> list[str]:
    users = {} if box.exposed else {"basic_auth_users": {"operator": BCRYPT_OF_PASSWORD}}
    settings = box.write("web.yml", json.dumps(users))
    return [f"--web.config.file={settings}", f"--web.listen-address={HOST}:{box.port}"]


def start_server(box: Sandbox) -> Address:
    files = [f"--config.file={box.write('prometheus.yml', '{}')}", "--storage.tsdb.path=data"]
    box.start("prometheus", *files, *web_options(box), "--web.route-prefix=/monitor")
    site = box.http("/monitor")
    box.wait_until(lambda: site.get("/-/ready").status != 503)
    return site


def start_exporter(box: Sandbox) -> Address:
    box.start(
        "prometheus-node-exporter", "--collector.disable-defaults", "--collector.time", *web_options(box)
    )
    return box.http()


PROMETHEUS = Product(
    "Prometheus",
    Debian("prometheus", version="2.42.0"),
    start_server,
    [Instance("exposed", fires=["prometheus-open"]), Instance("secured")],
)
NODE_EXPORTER = Product(
    "node exporter",
    Debian("prometheus-node-exporter", version="1.5.0"),
    start_exporter,
    [
        Instance("exposed", fires={"node-exporter-open": "release=1.5.0", "go-expvar": "", "go-pprof": ""}),
        Instance("secured"),
    ],
)
