"""Where a rule's project is, and reading the files in it that `use` and `lines` name.

A rule may come from a stranger, and what it reads can end up in a request. So it reads only plain, visible
files of its own project.
"""

import errno
import os
import stat
from collections.abc import Callable
from functools import cache
from pathlib import Path

from policyql import limits
from policyql.settings import read_table


def loader_for(path: Path) -> Callable[[str], bytes]:
    """The loader for the rule file at `path`. It takes paths that are absolute or from the working folder."""
    # Most rules read nothing, and need not pay for the search.
    root = cache(lambda: project_root(path))
    return lambda name: read_inside(root(), Path(name))


def project_root(path: Path) -> Path:
    """The folder that the rule file at `path` may read from."""
    folder = _absolute(path).parent
    for is_root in (_has_settings, _is_repository):
        for candidate in (folder, *folder.parents):
            if is_root(candidate):
                return candidate
    working = Path.cwd()
    return working if _real(folder).is_relative_to(working) else folder


def is_project(folder: Path) -> bool:
    return _is_repository(folder) or _has_settings(folder)


def read_inside(root: Path, path: Path) -> bytes:
    """Raises OSError, with a reason that can follow "cannot read x: "."""
    real = locate_inside(root, path)
    try:
        status = real.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file")
        if status.st_size > limits.FILE_BYTES:
            raise OSError(f"it is larger than {limits.FILE_BYTES // limits.MIB} MiB")
        with real.open("rb") as file:
            # It may have grown since. One byte more lets the caller see that.
            return file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        if error.strerror is None:
            raise
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            raise FileNotFoundError("there is no such file") from None
        raise OSError(error.strerror.lower()) from None


def locate_inside(root: Path, path: Path) -> Path:
    """Where `path` leads after its links. Raises OSError if a rule may not look there, whatever is there."""
    written, real = _absolute(path), _real(path)
    real_root = _real(root)
    # The root can be spelt with or without its own links.
    written_root = next((each for each in (root, real_root) if written.is_relative_to(each)), None)
    if not real.is_relative_to(real_root):
        raise OSError("a link leads out of the project" if written_root else "it is outside the project")
    names = real.relative_to(real_root).parts
    names += written.relative_to(written_root).parts if written_root else ()
    if any(name.startswith(".") for name in names):
        raise OSError("it is hidden, or in a hidden folder")
    return real


def _absolute(path: Path) -> Path:
    """With each `..` removed by its spelling, as `use` does."""
    return Path(os.path.normpath(path.absolute()))


def _real(path: Path) -> Path:
    # `Path.resolve` raises RuntimeError for a circle of links; this leaves it to `stat`.
    return Path(os.path.realpath(_absolute(path)))


def _has_settings(folder: Path) -> bool:
    try:
        return any(read_table(folder / name) is not None for name in ("policyql.toml", "pyproject.toml"))
    except (OSError, ValueError):
        # Broken settings are reported elsewhere, and must not widen the project.
        return True


def _is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")
