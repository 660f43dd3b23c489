import json

from lab import (
    HOST,
    PASSWORD,
    Address,
    Instance,
    Maven,
    Product,
    Sandbox,
)

# The parts of Java that Cassandra reaches into.
_INTERNALS = (
    "java.base/java.io", "java.base/java.lang", "java.base/java.lang.reflect", "java.base/java.nio",
    "java.base/java.util", "java.base/java.util.concurrent", "java.base/java.util.concurrent.atomic",
    "java.base/jdk.internal.misc", "java.base/jdk.internal.ref", "java.base/sun.nio.ch",
    "java.rmi/sun.rmi.registry", "jdk.management/com.sun.management.internal",
)  # fmt: skip


def start(box: Sandbox) -> Address:
    storage_port = box.free_port()
    seeds = {
        "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
        "parameters": [{"seeds": f"{HOST}:{storage_port}"}],
    }
    settings = {
        "authenticator": "AllowAllAuthenticator" if box.state == "exposed" else "PasswordAuthenticator",
        "listen_address": HOST,
        "rpc_address": HOST,
        "storage_port": storage_port,
        "native_transport_port": box.port,
        "seed_provider": [seeds],
        "partitioner": "Murmur3Partitioner",
        "endpoint_snitch": "SimpleSnitch",
        "commitlog_sync": "batch",
    }
    properties = {
        "config": box.write("cassandra.yaml", json.dumps(settings)).as_uri(),
        "storagedir": box.folder,
        "skip_wait_for_gossip_to_settle": 0,
        "superuser_setup_delay_ms": 0,
    }
    options = [f"-Dcassandra.{name}={value}" for name, value in properties.items()]
    options += [f"--add-opens={package}=ALL-UNNAMED" for package in _INTERNALS]
    options += [f"-javaagent:{next(box.root.glob('lib/jamm-*.jar'))}", "-Dcassandra-foreground=yes"]
    box.start(
        "java", "-XX:TieredStopAtLevel=1", "-Xmx1g", *options, "org.apache.cassandra.service.CassandraDaemon"
    )
    if box.state != "exposed":
        box.wait_until(lambda: _run_as_default_user(box, "LIST ROLES"))
    if box.state == "secured":
        box.wait_until(
            lambda: _run_as_default_user(box, f"ALTER ROLE cassandra WITH PASSWORD = '{PASSWORD}'")
        )
        box.wait_until(lambda: not _run_as_default_user(box, "LIST ROLES"))
    return box.tcp()


def _run_as_default_user(box: Sandbox, statement: str) -> bool:
    """Says whether it gave a result."""
    startup, login, query, result = 0x01, 0x0F, 0x07, 0x08
    messages = {
        startup: b"\x00\x01\x00\x0bCQL_VERSION\x00\x053.0.0",
        login: _with_length(b"\x00cassandra\x00cassandra"),
        query: _with_length(statement.encode()) + b"\x00\x01\x00",
    }
    with box.tcp().connect() as connection:
        for operation, content in messages.items():
            connection.sendall(bytes([4, 0, 0, 1, operation]) + _with_length(content))
            answer = connection.recv(65536)
    return answer[4:5] == bytes([result])


def _with_length(content: bytes) -> bytes:
    return len(content).to_bytes(4) + content


CASSANDRA = Product(
    "Cassandra",
    Maven("org.apache.cassandra:cassandra-all:5.0.5"),
    start,
    [
        Instance("exposed", fires=["cassandra-open"]),
        Instance("default login", fires=["cassandra-default-login"]),
        Instance("secured"),
    ],
)
