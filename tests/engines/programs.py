"""Finds the real scanners and servers. A test that needs a missing one skips, and says which."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from policyql.engines.loopback.programs import free_ports, running
from policyql.engines.loopback.server import HOST
from policyql.engines.nuclei.callbacks import interactsh_server

ENGINES = Path.home() / ".cache" / "policyql" / "bin"


def engine(name):
    """A program that tests/engines/install builds, such as `nuclei` or `interactsh-server`."""
    if name == "nuclei" and (other := os.environ.get("POLICYQL_TEST_NUCLEI")):
        return Path(other).resolve(strict=True)
    if not (ENGINES / name).exists():
        pytest.skip(f"{name} is not built: run tests/engines/install, which needs Go")
    return ENGINES / name


def system_program(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def put_on_path(monkeypatch, folder, *engines):
    """Leaves only the named engines, and openssl, to be found."""
    folder.mkdir(exist_ok=True)
    programs = {name: engine(name) for name in engines} | {"openssl": system_program("openssl")}
    for name, program in programs.items():
        (folder / name).symlink_to(program)
    monkeypatch.setenv("PATH", str(folder))


def interactsh():
    return interactsh_server(engine("interactsh-server"))


@contextmanager
def nginx(folder, directives):
    """Yields the URL of a server block that holds `directives`. Its own files go in `folder`."""
    [port] = free_ports(1)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f'{kind}_temp_path "{folder}/nginx-{kind}";' for kind in kinds)
    configuration = folder / f"nginx-{port}.conf"
    # Without a master process nginx keeps the user that started it, so root needs no special care.
    configuration.write_text(f"""
        daemon off; master_process off; pid "{folder}/nginx-{port}.pid"; error_log stderr;
        events {{}}
        http {{ access_log off; {temporary} server {{ listen {HOST}:{port}; {directives} }} }}
    """)
    with running(
        [system_program("nginx"), "-e", "stderr", "-p", str(folder), "-c", str(configuration)], port
    ):
        yield f"http://{HOST}:{port}"


@contextmanager
def redis(*options):
    """Yields `host:port` of a Redis that keeps nothing on disk."""
    [port] = free_ports(1)
    with running(
        [system_program("redis-server"), "--bind", HOST, "--port", str(port), "--save", "", *options], port
    ):
        yield f"{HOST}:{port}"
