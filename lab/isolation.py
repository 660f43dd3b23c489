"""Keeps products from the network and from root's rights, and sees that none outlives its turn."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from pathlib import Path

NOBODY = 65534
# Numbers from Linux's headers.
_SIOCSIFFLAGS, _IFF_UP, _PR_SET_CHILD_SUBREAPER, _TCP_LISTEN = 0x8914, 1, 36, "0A"


def is_root() -> bool:
    return os.geteuid() == 0


def isolating_command() -> list[str]:
    """Runs a command with no network but loopback, and ends all its processes with it. Empty if forbidden."""
    command = ["unshare", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command += [] if is_root() else ["--map-current-user", "--keep-caps"]
    with suppress(OSError):
        if subprocess.run([*command, "true"], capture_output=True, check=False).returncode == 0:
            return command
    return []


def prepare_namespace() -> None:
    """A new namespace has its loopback down, and the machine's own name, which products would look up."""
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    socket.sethostname("localhost")


def unprivileged_command() -> list[str]:
    """Runs a command as `nobody`. It may still read anything, since the cache may be in root's home."""
    if not is_root():
        return []
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--no-new-privs"]
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", *user, *reading, "--securebits=+no_setuid_fixup"]


def overlay_command(layers: Mapping[Path, Sequence[Path]]) -> list[str]:
    """Runs a command that alone sees, in each folder, the files of its layers over the system's own."""
    script = 'mount -t overlay -o "lowerdir=$1" overlay "$2" && shift 2 && exec "$@"'
    command = ["unshare", "--mount"] if layers else []
    for folder, upper in layers.items():
        command += ["sh", "-c", script, "sh", ":".join(map(str, [*upper, folder])), str(folder)]
    return command


def adopt_orphans() -> None:
    """A daemon that leaves its parent and its process group then becomes a child of this process."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def stop_children() -> None:
    while children := list(_children()):
        for child in children:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _children() -> Iterator[int]:
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{os.getpid()}\n".encode() in status.read_bytes():
                yield int(status.parent.name)


def ports_beyond_loopback() -> list[int]:
    """The tcp ports of this namespace that would be open to other hosts outside it."""
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
    listeners = [row[1].split(":") for row in rows if row[3] == _TCP_LISTEN]
    return sorted({int(port, 16) for address, port in listeners if not _is_loopback(address)})


def _is_loopback(digits: str) -> bool:
    """The kernel prints an address as 32-bit words in the machine's byte order."""
    words = (struct.pack("=I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8))
    address = ip_address(b"".join(words))
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback
