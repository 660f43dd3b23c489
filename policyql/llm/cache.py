"""Keeps each paid reply on disk, so that an interrupted batch resumes where it stopped."""

import errno
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from policyql.writing import write_atomically

# Part of every key and entry. Raise it when the meaning of either changes.
FORMAT = 1


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "policyql" / "replies"


class ReplyCache:
    """A damaged entry is a miss, and a folder that cannot be written costs one warning.

    Only an intact entry is ever replaced. Another file of that name is set aside; a link or a FIFO stays.
    """

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._warn = warn
        self._warned = False

    def get(self, request: object) -> dict[str, Any] | None:
        path = self._path(request)
        try:
            # Reading a FIFO would wait for ever.
            if not path.is_file():
                return None
            entry = json.loads(path.read_bytes())
            reply: dict[str, Any] = entry["reply"]
            intact = entry["format"] == FORMAT and entry["digest"] == _digest([request, reply])
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return None
        return reply if intact else None

    def put(self, request: object, reply: dict[str, Any]) -> None:
        entry = {"format": FORMAT, "digest": _digest([request, reply]), "reply": reply}
        try:
            self._make_room(request)
            write_atomically(self._path(request), json.dumps(entry).encode(), private=True)
        except OSError as error:
            if not self._warned:
                self._warned = True
                self._warn(f"replies are not being kept: cannot write to {self._folder}: {error.strerror}")

    def _make_room(self, request: object) -> None:
        """Sets a damaged entry aside. Raises OSError if a link or a special file has its name."""
        path = self._path(request)
        if not os.path.lexists(path):
            return
        if path.is_symlink() or not path.is_file():
            raise FileExistsError(errno.EEXIST, f"{path.name} is not a regular file")
        if self.get(request) is None:
            # Another task with the same request may have moved it already.
            with suppress(FileNotFoundError):
                path.rename(path.with_suffix(f".{os.urandom(4).hex()}.damaged"))

    def _path(self, request: object) -> Path:
        return self._folder / f"{_digest([FORMAT, request])}.json"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
