"""Finds the real scanners and servers. A test that needs a missing one skips, and says which."""

import getpass
import os
import shutil
import subprocess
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


def system_output(name, *arguments):
    return subprocess.run(
        [system_program(name), *arguments], capture_output=True, text=True, check=True
    ).stdout


def put_on_path(monkeypatch, folder, *engines):
    """Leaves only the named engines, and the openssl that nuclei falls back on, to be found."""
    folder.mkdir(exist_ok=True)
    programs = {name: engine(name) for name in engines} | {"openssl": system_program("openssl")}
    for name, program in programs.items():
        (folder / name).symlink_to(program)
    monkeypatch.setenv("PATH", str(folder))


def interactsh():
    return interactsh_server(engine("interactsh-server"))


@contextmanager
def nginx(folder, directives, scheme="http"):
    """Yields the URL of a server block that holds `directives`. Its own files go in `folder`."""
    [port] = free_ports(1)
    address = f"{HOST}:{port} ssl" if scheme == "https" else f"{HOST}:{port}"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f'{kind}_temp_path "{folder}/nginx-{kind}";' for kind in kinds)
    configuration = folder / f"nginx-{port}.conf"
    # Without a master process nginx keeps the user that started it, so root needs no special care.
    configuration.write_text(f"""
        daemon off; master_process off; pid "{folder}/nginx-{port}.pid"; error_log stderr;
        events {{}}
        http {{ access_log off; {temporary} server {{ listen {address}; {directives} }} }}
    """)
    with running(
        [system_program("nginx"), "-e", "stderr", "-p", str(folder), "-c", str(configuration)], port
    ):
        yield f"{scheme}://{HOST}:{port}"


@contextmanager
def redis(*options):
    """Yields `host:port` of a Redis that keeps nothing on disk."""
    [port] = free_ports(1)
    with running(
        [system_program("redis-server"), "--bind", HOST, "--port", str(port), "--save", "", *options], port
    ):
        yield f"{HOST}:{port}"


@contextmanager
def vsftpd(folder, guest_password):
    """Yields the port of an FTP server that lets `anonymous` in with that one password."""
    [port] = free_ports(1)
    (folder / "passwords").write_text(f"{guest_password}\n")
    settings = f"""
        listen=YES listen_address={HOST} listen_port={port} background=NO seccomp_sandbox=NO
        run_as_launching_user=YES ftp_username={getpass.getuser()} anonymous_enable=YES anon_root={folder}
        secure_email_list_enable=YES email_password_file={folder}/passwords delay_failed_login=0
    """
    (folder / "vsftpd.conf").write_text("\n".join(settings.split()) + "\n")
    with running([system_program("vsftpd"), str(folder / "vsftpd.conf")], port):
        yield port
