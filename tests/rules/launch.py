"""Starts a server program on a free loopback port, never as root."""

import os
from contextlib import contextmanager

from policyql.engines.loopback.programs import free_ports, running
from policyql.engines.loopback.server import HOST
from tests.engines.programs import system_program

PASSWORD = "for-this-test"
_NOBODY = 65534


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")
    return path


@contextmanager
def launched(folder, command_for_port):
    """Yields `host:port`. As root, sshd, Apache and memcached would each need a set-up of their own."""
    [port] = free_ports(1)
    command = command_for_port(port)
    if os.geteuid() == 0:
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, _NOBODY, _NOBODY)
        as_nobody = [system_program("setpriv"), f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
        command = [*as_nobody, system_program("env"), f"--chdir={folder}", *command]
    with running([str(word) for word in command], port):
        yield f"{HOST}:{port}"
