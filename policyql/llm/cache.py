"""Keeps each paid reply on disk, so that an interrupted batch resumes where it stopped."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

# Part of every key and entry. Raise it when the meaning of either changes.
FORMAT = 1


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "policyql" / "replies"


class ReplyCache:
    """A damaged entry is a miss, and a folder that cannot be written costs one warning."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._warn = warn
        self._warned = False

    def get(self, request: object) -> dict[str, Any] | None:
        try:
            entry = json.loads(self._path(request).read_bytes())
            reply: dict[str, Any] = entry["reply"]
            intact = entry["format"] == FORMAT and entry["digest"] == _digest([request, reply])
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return None
        return reply if intact else None

    def put(self, request: object, reply: dict[str, Any]) -> None:
        entry = {"format": FORMAT, "digest": _digest([request, reply]), "reply": reply}
        unfinished = None
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            descriptor, unfinished = tempfile.mkstemp(".part", dir=self._folder)
            with os.fdopen(descriptor, "w", encoding="ascii") as file:
                json.dump(entry, file)
            Path(unfinished).replace(self._path(request))
        except OSError as error:
            if unfinished:
                with suppress(OSError):
                    Path(unfinished).unlink()
            if not self._warned:
                self._warned = True
                self._warn(f"replies are not being kept: cannot write to {self._folder}: {error.strerror}")

    def _path(self, request: object) -> Path:
        return self._folder / f"{_digest([FORMAT, request])}.json"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
