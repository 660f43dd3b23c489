"""The hidden file in which an output folder lists what `--copy-unsupported` put there.

A copy is unchanged, so it cannot carry a stamp. The record says the same things in its place.
"""

import json
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from policyql.cli.stamps import Origin

_VERSION_KEY = "policyql-copies"
_VERSION = 1


class RecordedCopy(NamedTuple):
    """A word list that several templates need has an entry for each."""

    # From the record's folder, with forward slashes.
    path: str
    sha256: str
    origin: Origin

    def is_intact(self, folder: Path) -> bool:
        path = folder / self.path
        try:
            return path.is_file() and not path.is_symlink() and digest(path.read_bytes()) == self.sha256
        except (OSError, ValueError):
            return False


def digest(data: bytes) -> str:
    """git may convert the line breaks, which is not an edit."""
    return sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def read_record(path: Path) -> list[RecordedCopy] | None:
    """None if there is none, or it is damaged."""
    try:
        document = json.loads(path.read_bytes()) if path.is_file() else {}
        if document[_VERSION_KEY] != _VERSION:
            return None
        return [
            RecordedCopy(
                str(entry["path"]), str(entry["sha256"]), Origin(*(str(entry[key]) for key in Origin._fields))
            )
            for entry in document["copies"]
        ]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def render_record(copies: Iterable[RecordedCopy]) -> str:
    """One line for each copy, which suits reviews and merges."""
    entries = [
        {"path": path, "sha256": sum_, **origin._asdict()} for path, sum_, origin in sorted(set(copies))
    ]
    lines = ",\n".join(f"  {json.dumps(entry)}" for entry in entries)
    return f'{{"{_VERSION_KEY}": {_VERSION}, "copies": [\n{lines}\n]}}\n'
