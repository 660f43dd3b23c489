from lab import HOST, PASSWORD, Address, Debian, Instance, Product, Sandbox
from lab.products.prometheus import web_options


def start_alertmanager(box: Sandbox) -> Address:
    settings = box.write("alerts.yml", "{route: {receiver: nobody}, receivers: [{name: nobody}]}")
    options = [f"--config.file={settings}", "--storage.path=data", "--cluster.listen-address="]
    box.start("prometheus-alertmanager", *options, *web_options(box), "--web.route-prefix=/alerts")
    return box.http("/alerts")


def start_pushgateway(box: Sandbox) -> Address:
    box.start("prometheus-pushgateway", "--persistence.file=", *web_options(box), "--web.route-prefix=/push")
    return box.http("/push")


def start_victoriametrics(box: Sandbox) -> Address:
    login = [] if box.exposed else ["-httpAuth.username=operator", f"-httpAuth.password={PASSWORD}"]
    options = [f"-httpListenAddr={HOST}:{box.port}", "-storageDataPath=data", "-http.pathPrefix=/series"]
    box.start("victoria-metrics", *options, *login)
    return box.http("/series")


ALERTMANAGER = Product(
    "Alertmanager",
    Debian("prometheus-alertmanager", version="0.25.0", overlay=True),
    start_alertmanager,
    [Instance("exposed", fires={"alertmanager-open": "release=0.25.0"}), Instance("secured")],
)
PUSHGATEWAY = Product(
    "Pushgateway",
    Debian("prometheus-pushgateway", version="1.5.1", overlay=True),
    start_pushgateway,
    # It serves Go's profiler, though below a base path not the page that the cross-check asks for.
    [
        Instance("exposed", fires={"pushgateway-open": "release=1.5.1"}, also=["go-pprof"]),
        Instance("secured"),
    ],
)
VICTORIAMETRICS = Product(
    "VictoriaMetrics",
    Debian("victoria-metrics", version="1.79.5"),
    start_victoriametrics,
    [Instance("exposed", fires=["victoriametrics-open"]), Instance("secured")],
)
