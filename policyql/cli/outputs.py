"""Writes what `-o` asks for, without destroying anything but our own untouched output."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from policyql.cli.console import say
from policyql.cli.files import InputFile
from policyql.cli.stamps import Stamp, intact_stamp
from policyql.writing import lstat_or_none, replace_keeping_copy, write_atomically


class OutputWriter:
    def __init__(self, inputs: Iterable[InputFile], guard: Callable[[Path], None] | None = None) -> None:
        """`guard` sees each edited file that is about to be replaced, and raises OSError to prevent it."""
        self._inputs = {_identity(Path(file.name)) for file in inputs if file.content is None} - {None}
        self._guard = guard

    def write(self, path: Path, text: str, stamp: Stamp | None) -> None:
        """`stamp` is None for a format that has no `#` comments. Raises OSError."""
        wanted = stamp.on(text) if stamp else text
        if lstat_or_none(path) is None:
            write_atomically(path, wanted.encode())
            return
        if _identity(path) in self._inputs:
            raise OSError("it is one of the inputs")
        old = _text_of(path)
        # git may have converted the line breaks, which is not an edit.
        spellings = () if old is None else (old, old.replace("\r\n", "\n"))
        if wanted in spellings:
            return
        loses_nothing = text in spellings or any(map(intact_stamp, spellings))
        if loses_nothing and not path.is_symlink():
            write_atomically(path, wanted.encode())
            return
        if self._guard and path.is_file():
            self._guard(path)
        replace_and_say(path, wanted.encode())


def replace_and_say(path: Path, data: bytes) -> None:
    """Replaces a file that may hold someone's work, and tells them where it went. Raises OSError."""
    copy = replace_keeping_copy(path, data)
    say(f"note: {path} may hold someone's work, so the old file is kept as {copy}")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all names of a file: through links, and in another letter case where that is ignored."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _text_of(path: Path) -> str | None:
    """None for what we cannot have written."""
    with suppress(OSError, UnicodeDecodeError):
        if path.is_file():
            return path.read_bytes().decode()
    return None
