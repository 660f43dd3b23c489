"""How a compiled file names its source: the same from every working folder, and in every checkout."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from policyql.cli.files import InputFile
from policyql.project import is_project


class SourceNames:
    """A name counts from the source's outermost project, or else the folder it shares with the output."""

    def __init__(self, output: Path, inputs: Iterable[InputFile]) -> None:
        self._output = Path(os.path.realpath(output))
        self._bases = {self._output, *self._output.parents}
        self._prefix = cache(self._find_prefix)
        self._names = {file.name: self._name(file) for file in inputs}

    def of(self, file: InputFile) -> str:
        """Empty for a stream, and for a path that a comment cannot hold."""
        return self._names[file.name]

    def existing(self, name: str) -> list[Path]:
        """The files that the name may stand for."""
        return [base / name for base in self._bases if not _is_absent(base / name)]

    def _name(self, file: InputFile) -> str:
        path = Path(file.name)
        if file.content is not None or not (path.is_file() or path.is_symlink()):
            return ""
        name = (self._prefix(path.parent) / path.name).as_posix()
        return name if name.isprintable() else ""

    def _find_prefix(self, folder: Path) -> Path:
        real = Path(os.path.realpath(folder))
        upwards = (real, *real.parents)
        projects = [each for each in upwards if is_project(each)]
        shared = next((each for each in upwards if self._output.is_relative_to(each)), upwards[-1])
        base = projects[-1] if projects else shared
        self._bases.add(base)
        return real.relative_to(base)


def _is_absent(path: Path) -> bool:
    """What we may not look at could be there."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return True
    except OSError:
        return False
    return False
