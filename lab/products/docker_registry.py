import json

from lab import BCRYPT_OF_PASSWORD, HOST, Address, Debian, Instance, Product, Sandbox


def start(box: Sandbox) -> Address:
    users = box.write("users", f"operator:{BCRYPT_OF_PASSWORD}")
    login = {} if box.exposed else {"auth": {"htpasswd": {"realm": "registry", "path": str(users)}}}
    http = {"addr": f"{HOST}:{box.port}", "prefix": "/images/"}
    settings = {"version": "0.1", "storage": {"inmemory": {}}, "http": http, **login}
    box.start("docker-registry", "serve", box.write("registry.yml", json.dumps(settings)))
    return box.http("/images")


REGISTRY = Product(
    "Docker Registry",
    Debian("docker-registry", version="2.8.2"),
    start,
    [Instance("exposed", fires=["docker-registry-open"]), Instance("secured")],
)
