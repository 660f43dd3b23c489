"""Writes what `-o` asks for, without destroying anything but our own untouched output."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from policyql.cli.console import say
from policyql.cli.files import InputFile
from policyql.cli.stamps import Stamp, intact_stamp
from policyql.writing import lstat_or_none, replace_keeping_copy, write_atomically


class Change(NamedTuple):
    action: Literal["create", "replace", "remove"]
    path: Path


class OutputWriter:
    """Its methods raise OSError."""

    def __init__(
        self,
        inputs: Iterable[InputFile],
        guard: Callable[[Path], None] | None = None,
        *,
        own_copies: Collection[Path] = (),
        dry_run: bool = False,
    ) -> None:
        """`guard` sees each edited file that is about to be replaced, and raises OSError to prevent it.

        `own_copies` are untouched output that has no stamp. A dry run only lists the changes.
        """
        self._inputs = {file_identity(Path(file.name)) for file in inputs if file.content is None} - {None}
        self._guard = guard
        self._own_copies = own_copies
        self._dry_run = dry_run
        self.changes: list[Change] = []

    def is_input(self, path: Path) -> bool:
        return file_identity(path) in self._inputs

    def write(self, path: Path, text: str, stamp: Stamp | None) -> None:
        """`stamp` is None for a format that has no `#` comments."""
        self._refuse_input(path)
        wanted = stamp.on(text) if stamp else text
        spellings = _spellings(path)
        if wanted not in spellings:
            self.put(path, wanted.encode(), loses_nothing=text in spellings or self._is_ours(path, spellings))

    def copy(self, path: Path, data: bytes) -> None:
        """Writes the bytes as they are."""
        if not (path.is_file() and path.read_bytes() == data):
            self._refuse_input(path)
            self.put(path, data, loses_nothing=self._is_ours(path, _spellings(path)))

    def put(self, path: Path, data: bytes, *, loses_nothing: bool) -> None:
        """Keeps a copy of what is there, unless the caller knows that it may go."""
        exists = lstat_or_none(path) is not None
        if exists and not (path.is_file() or path.is_symlink()):
            raise OSError("it is not a regular file")
        needs_copy = exists and (path.is_symlink() or not loses_nothing)
        if needs_copy and self._guard and path.is_file():
            self._guard(path)
        if not self._dry_run:
            (replace_and_say if needs_copy else write_atomically)(path, data)
        self.changes.append(Change("replace" if exists else "create", path))

    def remove(self, path: Path) -> None:
        """The caller must know that the file may go."""
        if not self._dry_run:
            path.unlink()
        self.changes.append(Change("remove", path))

    def _refuse_input(self, path: Path) -> None:
        if self.is_input(path):
            raise OSError("it is one of the inputs")

    def _is_ours(self, path: Path, spellings: Iterable[str]) -> bool:
        return path in self._own_copies or any(map(intact_stamp, spellings))


def replace_and_say(path: Path, data: bytes) -> None:
    """Replaces a file that may hold someone's work, and tells them where it went. Raises OSError."""
    copy = replace_keeping_copy(path, data)
    say(f"note: {path} may hold someone's work, so the old file is kept as {copy}")


def file_identity(path: Path) -> tuple[int, int] | None:
    """The same for all names of a file: through links, and in another letter case where that is ignored."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _spellings(path: Path) -> tuple[str, ...]:
    """The file's text, also as it was before git converted its line breaks. Empty if it is not text."""
    with suppress(OSError, UnicodeDecodeError):
        if path.is_file():
            text = path.read_bytes().decode()
            return text, text.replace("\r\n", "\n")
    return ()
