"""Runs a server program on loopback for as long as it is needed."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from random import SystemRandom

from policyql.engines.loopback.endpoint import HOST

_START_SECONDS = 30
# Nothing holds a port until its program starts, so these lie below those that the system hands out.
_UNASSIGNED_PORTS = range(12000, 32000)


class ProgramError(Exception):
    """A server program did not start."""


def free_ports(count: int) -> list[int]:
    """Ports that are free for both tcp and udp."""
    candidates = SystemRandom().sample(_UNASSIGNED_PORTS, 50 * count)
    ports = list(islice(filter(_is_free, candidates), count))
    if len(ports) < count:
        raise ProgramError(f"too few ports of {HOST} are free")
    return ports


def _is_free(port: int) -> bool:
    try:
        with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            stream.bind((HOST, port))
            datagrams.bind((HOST, port))
    except OSError:
        return False
    return True


@contextmanager
def running(command: list[str], port: int) -> Iterator[None]:
    """Starts a server program in an empty home, waits until it listens, and ends it afterwards."""
    with tempfile.TemporaryDirectory(prefix="policyql-server-") as home, tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                command, cwd=home, env={"HOME": home}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except OSError as error:
            raise ProgramError(f"cannot run {command[0]}: {error.strerror}") from None
        try:
            if not _starts_listening(process, port):
                log.seek(0)
                said = log.read()[-500:].decode(errors="replace").strip()
                raise ProgramError(f"{command[0]} did not start: {said}")
            yield
        finally:
            process.terminate()
            process.wait()


def _starts_listening(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return True
        time.sleep(0.02)
    return False
