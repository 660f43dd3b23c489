import shutil

from lab import HOST, Address, Instance, Maven, Product, Sandbox
from lab.web_server import NGINX, start_nginx


def start(box: Sandbox) -> Address:
    """Keycloak's guide has the proxy keep the master realm from the public."""
    port, home = box.free_port(), box.folder / "keycloak"
    # It rebuilds itself in its own folder.
    shutil.copytree(box.root / f"keycloak-{box.version}", home)
    options = [f"--http-host={HOST}", f"--http-port={port}", "--http-relative-path=/sso"]
    quick = {"JAVA_OPTS_APPEND": "-XX:TieredStopAtLevel=1"}
    box.start("sh", home / "bin/kc.sh", "start-dev", *options, env=quick, port=port)
    box.wait_until(lambda: Address("http", port).get("/sso/realms/master").status == 200)
    denial = "" if box.exposed else "location ~ ^/sso/(admin|realms/master) { deny all; }"
    start_nginx(box, f"server_tokens off; location / {{ proxy_pass http://{HOST}:{port}; }} {denial}")
    return box.http("/sso")


KEYCLOAK = Product(
    "Keycloak",
    Maven("org.keycloak:keycloak-quarkus-dist:26.4.7:tar.gz"),
    start,
    [Instance("exposed", fires=["keycloak-master-realm"]), Instance("secured")],
    needs=[NGINX],
)
