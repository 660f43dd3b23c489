import json

from lab import (
    HOST,
    Address,
    Conda,
    Instance,
    Product,
    Sandbox,
)


def start(box: Sandbox) -> Address:
    site = box.http()
    if box.state == "development":
        box.start("vault", "server", "-dev", "-dev-no-store-token", f"-dev-listen-address={HOST}:{box.port}")
        box.wait_until(lambda: site.get("/v1/sys/health").status == 200)
        return site
    settings = {
        "storage": {"file": {"path": "data"}},
        "listener": {"tcp": {"address": f"{HOST}:{box.port}", "tls_disable": True}},
        "disable_mlock": True,
        "disable_clustering": True,
    }
    box.start("vault", "server", f"-config={box.write('vault.json', json.dumps(settings))}")
    if not box.exposed:
        created = site.request("PUT", "/v1/sys/init", body='{"secret_shares": 1, "secret_threshold": 1}')
        site.request("PUT", "/v1/sys/unseal", body=json.dumps({"key": json.loads(created.text)["keys"][0]}))
    return site


VAULT = Product(
    "Vault",
    Conda("vault=1.21.4"),
    start,
    [
        Instance("new", fires={"vault-uninitialized": "release=1.21.4"}),
        Instance("development", fires={"vault-dev-mode": "release=1.21.4"}),
        Instance("secured"),
    ],
)
