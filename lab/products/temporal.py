from lab import HOST, Address, Conda, Instance, Product, Sandbox
from lab.gateways import port_behind_login
from lab.web_server import NGINX


def start(box: Sandbox) -> Address:
    port = port_behind_login(box)
    ports = [f"--port={box.free_port()}", f"--ui-port={port}"]
    variables = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    box.start(
        "temporal",
        "server",
        "start-dev",
        f"--ip={HOST}",
        *ports,
        "--ui-public-path=/flows",
        env=variables,
        port=port,
    )
    box.wait_until(lambda: Address("http", port).get("/flows/api/v1/namespaces").status == 200)
    return box.http("/flows")


TEMPORAL = Product(
    "Temporal CLI",
    Conda("temporalio-cli=1.7.0"),
    start,
    [Instance("exposed", fires=["temporal-open"]), Instance("behind a login")],
    needs=[NGINX],
)
