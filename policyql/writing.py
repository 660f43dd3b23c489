"""Writes files so that a failure or an interruption never leaves one half-written."""

import os
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

# Hidden, and its files end in `.bak`, so that neither a search of the folder nor a shell's `*` finds them.
COPIES_FOLDER = ".policyql-replaced"


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Creates a file and any missing folders, or replaces a regular file. Raises OSError.

    The caller must know that the old content may go. Its permissions stay, and its owner if that is allowed.
    A new file that is `private` can be read by its owner alone.
    """
    old = lstat_or_none(path)
    if old:
        _require_regular(old)
        if old.st_size == len(data) and path.read_bytes() == data:
            return
    with _draft(path, data, old, private=private) as draft:
        draft.replace(path)


def replace_keeping_copy(path: Path, data: bytes) -> Path:
    """Replaces a file or a link, and returns where the old one now is. Raises OSError."""
    old = path.lstat()
    is_link = stat.S_ISLNK(old.st_mode)
    if not is_link:
        _require_regular(old)
    with _draft(path, data, None if is_link else old) as draft:
        copy = _keep_copy(path)
        try:
            draft.replace(path)
        except OSError:
            copy.unlink()
            with suppress(OSError):
                copy.parent.rmdir()
            raise
    return copy


def edit_in_place(path: Path, data: bytes) -> None:
    """Changes a file's content and nothing else: not its owner, permissions or links. Raises OSError."""
    old = path.stat()
    _require_regular(old)
    path = path.resolve()
    if old.st_nlink == 1:
        with _draft(path, data, old) as draft:
            new = draft.stat()
            if (new.st_uid, new.st_gid) == (old.st_uid, old.st_gid):
                draft.replace(path)
                return
    # A renamed draft would part from the file's other names, or belong to someone else.
    _overwrite(path, data)


def lstat_or_none(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except FileNotFoundError:
        return None


def _require_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")


@contextmanager
def _draft(path: Path, data: bytes, old: os.stat_result | None, *, private: bool = False) -> Iterator[Path]:
    """A finished file beside `path`, made to resemble the `old` one. It is removed unless it is renamed."""
    draft = path.with_name(f".policyql-{os.urandom(6).hex()}.tmp")
    if old is None:
        path.parent.mkdir(parents=True, exist_ok=True)
    with _uninterrupted():
        # Until it has the old file's permissions, nobody else may read it.
        draft.touch(0o600 if old or private else 0o666, exist_ok=False)
        try:
            draft.write_bytes(data)
            if old:
                _copy_attributes(path, old, draft)
            yield draft
        finally:
            draft.unlink(missing_ok=True)


def _copy_attributes(path: Path, old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, old.st_uid, old.st_gid)
    if hasattr(os, "listxattr"):
        # Access control lists are among these.
        with suppress(OSError):
            for name in os.listxattr(path):
                with suppress(OSError):
                    os.setxattr(draft, name, os.getxattr(path, name))
    draft.chmod(stat.S_IMODE(old.st_mode))


def _keep_copy(path: Path) -> Path:
    """Takes the first free name of NAME.1.bak, NAME.2.bak and so on."""
    folder = path.parent / COPIES_FOLDER
    folder.mkdir(exist_ok=True)
    names = (folder / f"{path.name}.{number}.bak" for number in count(1))
    copy = next(name for name in names if not os.path.lexists(name))
    # Each way to make the copy fails if another process has taken the name meanwhile.
    if path.is_symlink():
        copy.symlink_to(os.pardir / path.readlink())
        return copy
    try:
        os.link(path, copy)
    except OSError:
        # Some file systems have no hard links.
        data = path.read_bytes()
        copy.touch(stat.S_IMODE(path.stat().st_mode) | stat.S_IWUSR, exist_ok=False)
        try:
            copy.write_bytes(data)
        except OSError:
            copy.unlink()
            raise
    return copy


def _overwrite(path: Path, data: bytes) -> None:
    """Writes into the file itself, and puts the old content back if that fails."""
    with _uninterrupted(), path.open("r+b", buffering=0) as file:
        original = file.read()

        def write_at(offset: int, rest: bytes) -> None:
            file.seek(offset)
            while rest:
                rest = rest[file.write(rest) :]

        try:
            # Growing comes first, so that a full disk shows before any old byte is touched.
            write_at(len(original), data[len(original) :])
            write_at(0, data[: len(original)])
            file.truncate(len(data))
        except OSError:
            file.truncate(len(original))
            write_at(0, original)
            raise


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and `kill` take effect afterwards."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
