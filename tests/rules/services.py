"""Network services. Each function starts one, exposed or secured, and yields its URL or `host:port`."""

import json
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from policyql.engines.loopback.server import HOST
from tests.engines import programs
from tests.engines.programs import system_program
from tests.rules.launch import PASSWORD, launched, write

_BCRYPT_OF_PASSWORD = "$2y$04$edmxiiXaDrnNBkZCRScHIu4bNYg2eL0zMAkmGZVXEOXgO.mtkwcGq"


def redis(_folder, exposed):
    return programs.redis(*([] if exposed else ["--requirepass", PASSWORD]))


def memcached(folder, exposed):
    login = [] if exposed else ["--auth-file", write(folder / "users", f"operator:{PASSWORD}")]
    return launched(folder, lambda port: [system_program("memcached"), "-l", HOST, "-p", port, *login])


def nats(folder, exposed):
    login = [] if exposed else ["--auth", PASSWORD]
    return launched(folder, lambda port: [system_program("nats-server"), "-a", HOST, "-p", port, *login])


def openssh(folder, exposed):
    key = folder / "host-key"
    subprocess.run([system_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    # The short grace time makes the server hang up, so the scanners need not wait for silence.
    settings = f"ListenAddress {HOST}\nHostKey {key}\nPidFile none\nLoginGraceTime 2\n"
    settings += "Ciphers +3des-cbc" if exposed else "DebianBanner no"
    program = [system_program("sshd"), "-D", "-e", "-f", write(folder / "sshd_config", settings)]
    return launched(folder, lambda port: [*program, "-p", port])


@contextmanager
def prometheus(folder, exposed):
    options = [
        f"--config.file={write(folder / 'prometheus.yml', '{}')}",
        f"--storage.tsdb.path={folder}/data",
    ]
    with _prometheus_program("prometheus", folder, exposed, options) as address:
        _await_storage(address)
        yield f"http://{address}"


@contextmanager
def node_exporter(folder, exposed):
    options = ["--collector.disable-defaults", "--collector.time"]
    with _prometheus_program("prometheus-node-exporter", folder, exposed, options) as address:
        yield f"http://{address}"


@contextmanager
def docker_registry(folder, exposed):
    settings = {"version": "0.1", "storage": {"inmemory": {}}}
    if not exposed:
        users = write(folder / "users", f"operator:{_BCRYPT_OF_PASSWORD}")
        settings["auth"] = {"htpasswd": {"realm": "registry", "path": str(users)}}

    def command(port):
        text = json.dumps(settings | {"http": {"addr": f"{HOST}:{port}"}})
        return [system_program("docker-registry"), "serve", write(folder / "registry.yml", text)]

    with launched(folder, command) as address:
        yield f"http://{address}"


def _prometheus_program(name, folder, exposed, options):
    users = {} if exposed else {"basic_auth_users": {"operator": _BCRYPT_OF_PASSWORD}}
    program = [system_program(name), f"--web.config.file={write(folder / 'web.yml', json.dumps(users))}"]
    return launched(folder, lambda port: [*program, *options, f"--web.listen-address={HOST}:{port}"])


def _await_storage(address):
    """Prometheus listens before it is ready, and answers 503 until then."""
    for _ in range(600):
        with closing(HTTPConnection(address, timeout=10)) as connection:
            connection.request("GET", "/-/ready")
            if connection.getresponse().status != 503:
                return
        time.sleep(0.05)
    raise AssertionError("Prometheus did not become ready")
