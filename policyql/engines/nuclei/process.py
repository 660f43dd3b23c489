"""Starts one nuclei process offline, on loopback targets."""

import json
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from policyql.engines.loopback.endpoint import HOST

# No updates, no probing, no retries, no rate limit, and no host is given up on.
_FLAGS = "-duc -nh -no-stdin -nmhe -retries 0 -rl 0 -jsonl -or -ot -nc -v -l targets -r resolvers"
_SECONDS_PER_PROCESS = 900


class NucleiError(Exception):
    """nuclei as a whole did not run, so nothing is known about any template."""


class NucleiCrashError(NucleiError):
    """nuclei started and then failed, which one template may have caused."""


def address_of(target: str) -> str:
    """The host and port of a URL or of `host:port`."""
    return urlsplit(target if "://" in target else f"//{target}").netloc


def run_offline(
    nuclei: str | Path,
    files: Mapping[str, str],
    targets: Sequence[str],
    arguments: Sequence[str],
    callback_server: str | None = None,
    proxy: str | None = None,
    alias: str = HOST,
) -> tuple[list[dict[str, Any]], str]:
    """The findings and the log of a scan in an empty folder that holds `files`.

    A target may call loopback by the name `alias`, which a hosts file of this scan's own resolves.
    """
    for target in [*targets, callback_server or HOST, proxy or HOST]:
        if not re.fullmatch(rf"(?:{re.escape(HOST)}|{re.escape(alias)})(?::[0-9]+)?", address_of(target)):
            raise ValueError(f"{target} is not on {HOST}")
    command = [str(Path(nuclei).absolute()), *_FLAGS.split(), *arguments]
    # With neither flag, nuclei would use the public callback servers.
    command += ["-iserver", callback_server] if callback_server else ["-ni"]
    command += ["-proxy", proxy] if proxy else []
    with tempfile.TemporaryDirectory(prefix="policyql-nuclei-") as folder, _refusing_resolver() as resolver:
        settings = {
            "targets": "\n".join(targets),
            "resolvers": resolver,
            "hosts": f"{HOST} localhost {alias}\n",
        }
        for name, text in {**files, **settings}.items():
            Path(folder, name).write_bytes(text.encode())
        printed, log = _execute(command, Path(folder), proxy)
    return [json.loads(line) for line in printed.split("\n") if line.startswith('{"')], log


def version_of(nuclei: str | Path) -> str | None:
    """Such as `3.11.1`, or None if the program does not tell."""
    with tempfile.TemporaryDirectory(prefix="policyql-nuclei-") as folder:
        try:
            printed, log = _execute([str(Path(nuclei).absolute()), "-duc", "-nc", "-version"], Path(folder))
        except NucleiError:
            return None
    found = re.search(r"Version: v?([0-9]+\.[0-9]+\.[0-9]+)", log + printed)
    return found[1] if found else None


@contextmanager
def _refusing_resolver() -> Iterator[str]:
    """An address of ours that refuses every query, so that no name is looked up anywhere."""
    with socket.socket(type=socket.SOCK_DGRAM) as held:
        held.bind((HOST, 0))
        held.connect(held.getsockname())
        yield f"{HOST}:{held.getsockname()[1]}"


def _execute(command: list[str], folder: Path, proxy: str | None = None) -> tuple[str, str]:
    """What the program printed, and its log. `folder` is also its home."""
    # The user's own settings, templates and proxies must have no part in the run.
    environment = {name: value for name in ("PATH", "SYSTEMROOT") if (value := os.environ.get(name))}
    environment |= dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR"), str(folder))
    # `-r` only adds to the system's resolvers. This takes those away.
    environment["RESOLVERS_PATH"] = os.devnull
    if proxy:
        # Helpers such as `jarm` ignore `-proxy`, and read these.
        environment |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy)
    if (folder / "hosts").exists():
        environment["HOSTS_PATH"] = str(folder / "hosts")
    # Collecting garbage less often shortens nuclei's start.
    environment["GOGC"] = "400"
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_PER_PROCESS,
            check=False,
        )
    except OSError as error:
        raise NucleiError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise NucleiError(f"nuclei did not finish within {_SECONDS_PER_PROCESS} s") from None
    printed, log = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if done.returncode:
        crash = re.search(r"(?m)^(?:panic|fatal error): (?:.*\n){0,12}", log)
        reason = crash[0] if crash else (log + printed).strip().rpartition("\n")[2]
        raise NucleiCrashError(f"nuclei exited with status {done.returncode}: {reason}")
    return printed, log
