"""The folder, ports and processes of one instance. A declaration's `start` is given one of these."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from textwrap import dedent
from typing import IO, TypeAlias

from lab import isolation
from lab.address import HOST_NAME, Address, is_listening
from lab.errors import LabError, last_lines
from lab.sources import Source
from policyql.engines.loopback.programs import free_ports

PASSWORD = "for-this-test"
BCRYPT_OF_PASSWORD = "$2y$04$edmxiiXaDrnNBkZCRScHIu4bNYg2eL0zMAkmGZVXEOXgO.mtkwcGq"
_PATIENCE_SECONDS, _DAEMON_SECONDS = 240, 30
# Switches that several products share. A declaration adds its product's own.
_NO_CALLS_HOME = {
    "DO_NOT_TRACK": "1",
    "CHECKPOINT_DISABLE": "1",
    "NO_UPDATE_NOTIFIER": "1",
    "npm_config_update_notifier": "false",
}
_Word: TypeAlias = str | int | Path
_Variables: TypeAlias = Mapping[str, _Word]


class Sandbox:
    """Commands run in `folder`, which is also their home, and find the sources' programs by name."""

    def __init__(self, sources: Sequence[Source], state: str, exposed: bool) -> None:
        self._sources = sources
        self._logs: dict[subprocess.Popen[bytes], IO[bytes]] = {}
        self.state = state
        # Whether any rule must fire on this instance.
        self.exposed = exposed
        # Where the product is installed, and its version.
        self.root, self.version = sources[0].root, sources[0].version
        self.folder = Path(tempfile.mkdtemp(prefix="lab-"))
        self.port = self.free_port()

    def free_port(self) -> int:
        return free_ports(1)[0]

    def http(self, base: str = "") -> Address:
        return Address("http", self.port, base)

    def https(self, base: str = "") -> Address:
        return Address("https", self.port, base)

    def tcp(self, tls: bool = False) -> Address:
        return Address("tls" if tls else "tcp", self.port)

    def write(self, name: str, content: str | bytes = "") -> Path:
        """Text loses its common indentation and ends with one line break."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else f"{dedent(content).strip()}\n".encode())
        return path

    def certificate(self, *options: str) -> tuple[Path, Path]:
        """A self-signed certificate and its key. `options` go to `openssl req`, and win over the usual."""
        certificate, key = self.folder / "certificate.pem", self.folder / "key.pem"
        usual = ["-newkey", "rsa:2048", "-nodes", "-days", "180", "-subj", f"/CN={HOST_NAME}"]
        usual += ["-addext", f"subjectAltName=DNS:{HOST_NAME}"]
        self.run("openssl", "req", "-x509", *usual, "-out", certificate, "-keyout", key, *options)
        return certificate, key

    def run(self, *command: _Word, env: _Variables | None = None, cwd: _Word = "", input: str = "") -> str:
        """Runs a command to its end, and gives what it printed."""
        process = self._spawn(command, env or {}, cwd, input)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_PATIENCE_SECONDS)
        if process.returncode != 0:
            raise LabError(f"{Path(str(command[0])).name} failed:{last_lines(self._printed(process))}")
        return self._printed(process).decode(errors="replace")

    def start(
        self, *command: _Word, env: _Variables | None = None, cwd: _Word = "", port: int | None = None
    ) -> None:
        """Starts a server, and waits until it listens on `port`, by default the instance's own."""
        self._spawn(command, env or {}, cwd, "")
        self.wait_until(lambda: is_listening(port or self.port), f"{Path(str(command[0])).name} to listen")

    def wait_until(self, is_ready: Callable[[], object], what: str = "the product to be ready") -> None:
        """For a server that listens before it is ready. A failed request counts as not ready."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        running = [process for process in self._logs if process.returncode is None]
        while time.monotonic() < deadline and not any(process.poll() for process in running):
            with suppress(OSError, HTTPException):
                if is_ready():
                    return
            if all(process.returncode == 0 for process in running):
                # Only a daemon that has left its parent can still come up.
                deadline = min(deadline, time.monotonic() + _DAEMON_SECONDS)
            time.sleep(0.05)
        raise LabError(f"gave up waiting for {what}:{self.last_output()}")

    def last_output(self) -> str:
        return last_lines(b"".join(map(self._printed, self._logs)))

    def close(self) -> None:
        for process, log in self._logs.items():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            log.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _spawn(
        self, command: Sequence[_Word], env: _Variables, cwd: _Word, input: str
    ) -> subprocess.Popen[bytes]:
        layers = defaultdict(list)
        for source in self._sources:
            for folder, layer in source.overlays().items():
                layers[folder].append(layer)
        # Only the product gets its variables: the programs before it must not load its libraries.
        variables = [f"{name}={value}" for name, value in {**self._environment(), **env}.items()]
        words = [*isolation.overlay_command(layers), *isolation.unprivileged_command()]
        words += ["env", "--ignore-environment", *variables, *map(str, command)]
        log = (self.folder / f".output-{len(self._logs)}").open("a+b")
        self._give_folder_away()
        with tempfile.TemporaryFile() as typed:
            typed.write(input.encode())
            typed.seek(0)
            process = subprocess.Popen(
                words, cwd=self.folder / str(cwd), stdin=typed, stdout=log, stderr=log, start_new_session=True
            )
        self._logs[process] = log
        return process

    def _environment(self) -> dict[str, _Word]:
        paths: dict[str, list[str]] = defaultdict(list)
        for source in self._sources:
            for name, folders in source.search_paths().items():
                paths[name] += map(str, folders)
        paths["PATH"] += [*os.get_exec_path(), "/usr/sbin"]
        joined = {name: os.pathsep.join(folders) for name, folders in paths.items()}
        return {"HOME": self.folder, "TMPDIR": self.folder, "LANG": "C.UTF-8", **_NO_CALLS_HOME, **joined}

    def _give_folder_away(self) -> None:
        if isolation.is_root():
            for parent, folders, files in os.walk(self.folder):
                for name in (".", *folders, *files):
                    # A server that is already running may have removed it.
                    with suppress(FileNotFoundError):
                        os.lchown(Path(parent, name), isolation.NOBODY, isolation.NOBODY)

    def _printed(self, process: subprocess.Popen[bytes]) -> bytes:
        log = self._logs[process]
        log.seek(0)
        return log.read()
