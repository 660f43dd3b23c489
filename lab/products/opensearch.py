import json

from lab import (
    HOST,
    Address,
    Instance,
    Maven,
    Product,
    Sandbox,
)
from lab.gateways import port_behind_login
from lab.web_server import NGINX


def start(box: Sandbox) -> Address:
    """This distribution is the bare server, with no security plug-in, so a proxy asks for the login."""
    port, home = port_behind_login(box), box.root / f"opensearch-{box.version}"
    settings = {
        "cluster.name": "logs",
        "discovery.type": "single-node",
        "network.host": HOST,
        "http.port": port,
        "transport.port": box.free_port(),
        "path.data": str(box.folder / "data"),
        "path.logs": str(box.folder),
    }
    box.write("config/opensearch.yml", json.dumps(settings))
    box.write("config/log4j2.properties", "rootLogger.level = error")
    options = [f"-Dopensearch.path.home={home}", f"-Dopensearch.path.conf={box.folder}/config"]
    options += [
        "-Dopensearch.distribution.type=zip",
        f"-Djava.io.tmpdir={box.folder}",
        "-Dlog4j2.disable.jmx=true",
    ]
    options += ["-XX:TieredStopAtLevel=1", "-Xmx512m", "-cp", f"{home}/lib/*"]
    box.start("java", *options, "org.opensearch.bootstrap.OpenSearch", port=port)
    box.wait_until(lambda: Address("http", port).get("/_cluster/health").status == 200)
    return box.http()


OPENSEARCH = Product(
    "OpenSearch",
    Maven("org.opensearch.distribution.integ-test-zip:opensearch:2.19.6:zip"),
    start,
    [Instance("exposed", fires={"elasticsearch-open": "cluster=logs"}), Instance("behind a login")],
    needs=[NGINX],
)
