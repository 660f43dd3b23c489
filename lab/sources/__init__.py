"""Where software comes from. Each kind of source installs through its own tool and that tool's registry."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from lab.errors import LabError, last_lines

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "policyql" / "lab"
_INSTALL_SECONDS = 1800


class Source(ABC):
    def __init__(self, name: str, version: str, *details: object) -> None:
        """`details` are whatever else decides what gets installed."""
        self.name, self.version = name, version
        digest = hashlib.sha256(repr((name, version, details)).encode()).hexdigest()[:8]
        label = re.sub(r"[^\w.]+", "-", f"{self.kind}-{name}-{version}").lower()
        self.root = CACHE / "software" / f"{label}-{digest}"

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def is_installed(self) -> bool:
        return (self.root / ".installed").exists()

    def install(self) -> None:
        """In place, since environments cannot be moved. What an interrupted attempt left is removed."""
        self.root.parent.mkdir(parents=True, exist_ok=True)
        with Path(f"{self.root}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.is_installed:
                shutil.rmtree(self.root, ignore_errors=True)
                self.fetch()
                (self.root / ".installed").touch()

    @abstractmethod
    def fetch(self) -> None:
        """Creates `root`, and puts the software in it."""

    def search_paths(self) -> dict[str, list[Path]]:
        """The folders to put first in variables such as `PATH`."""
        return {"PATH": [self.root / "bin"]}

    def overlays(self) -> dict[Path, Path]:
        """Folders of the system, each with the folder whose files the software must also see there."""
        return {}


def pinned(pattern: str, requirements: tuple[str, ...], form: str) -> tuple[str, str]:
    """The name and version of the first requirement, after checking that each has a version."""
    found = [match for each in requirements if (match := re.fullmatch(pattern, each))]
    if not found or len(found) < len(requirements):
        raise ValueError(f"write each of {requirements} as {form}")
    return found[0]["name"], found[0]["version"]


def run_tool(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Runs an installer with the user's own settings, and gives what it printed."""
    tool = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_INSTALL_SECONDS,
            check=False,
        )
    except OSError as error:
        raise LabError(f"cannot run {tool}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise LabError(f"{tool} did not finish within {_INSTALL_SECONDS} s") from None
    if done.returncode:
        raise LabError(f"{tool} failed:{last_lines(done.stdout + done.stderr)}")
    return done.stdout.decode(errors="replace")
