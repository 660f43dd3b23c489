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
    ports = {name: box.free_port() for name in ("server", "serf_lan")}
    settings = {
        "ports": {"http": box.port, "dns": -1, "grpc": -1, "serf_wan": -1, **ports},
        "disable_update_check": True,
        "enable_script_checks": box.state != "local scripts only",
        "enable_local_script_checks": True,
        "acl": {"enabled": not box.exposed, "default_policy": "deny"},
    }
    addresses = [f"-bind={HOST}", f"-client={HOST}"]
    box.start(
        "consul", "agent", "-dev", *addresses, f"-config-file={box.write('agent.json', json.dumps(settings))}"
    )
    site = box.http()
    box.wait_until(lambda: HOST in site.get("/v1/status/leader").text)
    return site


CONSUL = Product(
    "Consul",
    Conda("consul=1.7.3"),
    start,
    [
        Instance("exposed", fires={"consul-open": "datacenter=dc1", "consul-script-checks": ""}),
        Instance("local scripts only", fires=["consul-open"], secures=["consul-script-checks"]),
        Instance("secured"),
    ],
)
