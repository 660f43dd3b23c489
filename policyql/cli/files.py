"""Finding and reading files."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from policyql import limits
from policyql.diagnostics import Diagnostic, Report
from policyql.source import NOWHERE, YAML_SUFFIXES, Source

RULE_SUFFIXES = (".pql",)
ALL_SUFFIXES = (*RULE_SUFFIXES, *YAML_SUFFIXES)
STANDARD_INPUT = "<stdin>"
# With one of these among a command's diagnostics, its exit status is 2.
PATH_FAULTS = ("unreadable-path", "unwritable-path")
# How far above a template its tree's `helpers` folder may lie.
_TREE_DEPTH = 6
# What a shell hands over for `<(command)`, and its like. Whoever writes there has started already.
_OPEN_STREAM = r"/dev/(stdin|tty|null|fd/\d+)|/proc/\w+/fd/\d+"
# How long a named pipe may be without a writer.
_WRITER_SECONDS = 2
_FIRST_READ = 65536


class InputFile(NamedTuple):
    # As shown in diagnostics, and as opened.
    name: str
    # The folder on the command line in which it was found; "" if it was named itself.
    root: str = ""
    # Set for standard input and named pipes, which can be read only once.
    content: bytes | None = None
    # Why it will not be read, if that is known in advance.
    refusal: str = ""
    # It was found in `root`, and is on the command line too.
    also_named: bool = False
    # It was found in `root`, and is what `compile -o` wrote or copied there, unchanged.
    is_output: bool = False

    @property
    def is_named(self) -> bool:
        return self.also_named or not self.root

    @property
    def folder(self) -> Path:
        return Path(self.name).parent

    def read(self) -> bytes:
        """Stops just past the size limit, which the pipeline then reports. Raises OSError."""
        if self.refusal:
            raise OSError(self.refusal)
        return _read_limited(Path(self.name)) if self.content is None else self.content

    def load(self, name: str) -> bytes:
        """What the file's `use` and `lines` name, from inside its project. Raises OSError."""
        from policyql.project import loader_for

        return loader_for(Path(self.name))(name)

    def read_beside(self, name: str) -> bytes:
        """A test's `file(name)`: beside or below the rule, also after following links. Raises OSError."""
        folder = self.folder.resolve()
        return _read_within(folder, folder / name, allow_hidden=True)

    def read_word_list(self, name: str) -> bytes:
        """A list that a template names: beside or below the template, or inside nuclei's `helpers` folder.

        The name counts from the template's folder or from the top of its tree, which is the folder on the
        command line or the nearest one that holds `helpers`. Raises OSError.
        """
        folder = self.folder.resolve()
        tops = [folder, *([Path(self.root).resolve()] if self.root else [])]
        if Path(name).parts[:1] == ("helpers",):
            tops += [top for top in folder.parents[:_TREE_DEPTH] if (top / "helpers").is_dir()][:1]
            places = [(top / name, top / "helpers") for top in tops]
        else:
            places = [(top / name, folder) for top in tops if (top / name).is_relative_to(folder)]
        for path, boundary in places:
            with suppress(FileNotFoundError):
                return _read_within(boundary, path, allow_hidden=False)
        return _read_within(folder, folder / name, allow_hidden=False)


def find_inputs(
    paths: Iterable[str], suffixes: tuple[str, ...] = ALL_SUFFIXES
) -> tuple[list[InputFile], list[Diagnostic]]:
    """Each file once, in a stable order, and a diagnostic for each path that gave none.

    A search skips hidden entries, pipes, sockets and devices. A file that is named is taken whatever its
    extension. If it is one that would never answer, it is skipped too, unless there is nothing else.
    """
    found: dict[str, InputFile] = {}
    faults: list[Diagnostic] = []
    for path in dict.fromkeys(paths):
        if path == "-":
            found[path] = InputFile(STANDARD_INPUT, content=sys.stdin.buffer.read(limits.FILE_BYTES + 1))
        elif path and Path(path).is_dir():
            names = list(_walk(path, suffixes, faults))
            if not names:
                message = f"the folder holds no {' or '.join(suffixes)} file"
                faults.append(_path_fault("unreadable-path", path, message, "check the path"))
            for name, real in names:
                found.setdefault(real, InputFile(name, path))
        elif (real := os.path.realpath(path)) not in found:
            found[real] = _named_input(path)
    usable = [file for file in found.values() if not file.refusal]
    if not usable:
        return list(found.values()), faults
    return usable, faults + [_skipped(file) for file in found.values() if file.refusal]


def without_outputs(files: Iterable[InputFile]) -> list[InputFile]:
    """For a command that examines sources: what was compiled from them would repeat every id."""
    return [file for file in files if file.is_named or not file.is_output]


def unreadable(name: str, error: OSError) -> Diagnostic:
    return _path_fault("unreadable-path", name, f"cannot read this path: {_reason(error)}", "check the path")


def unwritable(name: str, error: OSError) -> Diagnostic:
    help = "check the folder and its permissions; the file was left as it was"
    return _path_fault("unwritable-path", name, f"cannot write this path: {_reason(error)}", help)


def _walk(folder: str, suffixes: tuple[str, ...], faults: list[Diagnostic]) -> Iterator[tuple[str, str]]:
    """Each file's name and its real path."""

    def note(error: OSError) -> None:
        faults.append(unreadable(error.filename, error))

    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        # Paths are slow to parse and to resolve, so that is done once for a folder.
        shown, real = Path(parent), Path(os.path.realpath(parent))
        for name in sorted(names):
            if name.lower().endswith(suffixes) and not name.startswith("."):
                path = str(shown / name)
                if _is_plain_file(path):
                    yield path, str(real / name)
                elif not _is_special(path):
                    yield path, os.path.realpath(path)


def _is_plain_file(path: str) -> bool:
    """A regular file, and not a link to one."""
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False


def _is_special(path: str) -> bool:
    """A pipe, a socket or a device. What is missing is not, so that reading it reports the reason."""
    try:
        return not stat.S_ISREG(Path(path).stat().st_mode)
    except OSError:
        return False


def _named_input(path: str) -> InputFile:
    if not _is_special(path) or re.fullmatch(_OPEN_STREAM, path):
        return InputFile(path)
    try:
        if not Path(path).is_fifo():
            raise OSError("it is not a regular file")
        return InputFile(path, content=_read_named_pipe(path))
    except OSError as error:
        return InputFile(path, refusal=_reason(error))


def _read_named_pipe(path: str) -> bytes:
    """Opening a pipe in the usual way would wait for a writer for ever."""
    from select import select

    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        select([pipe], [], [], _WRITER_SECONDS)
        # From here on a read waits for a slow writer, but ends at once if there is none.
        os.set_blocking(pipe.fileno(), True)
        if data := pipe.read(limits.FILE_BYTES + 1):
            return data
    raise OSError("it is a pipe to which nothing writes")


def _skipped(file: InputFile) -> Diagnostic:
    fault = _path_fault("unreadable-path", file.name, f"skipped: {file.refusal}", "check the path")
    return replace(fault, severity="note")


def _read_limited(path: Path) -> bytes:
    with path.open("rb") as file:
        # Asking for the whole limit at once would allocate that much for every small file.
        data = file.read(_FIRST_READ)
        return data if len(data) < _FIRST_READ else data + file.read(limits.FILE_BYTES + 1 - len(data))


def _read_within(boundary: Path, path: Path, *, allow_hidden: bool) -> bytes:
    """The boundary is not resolved here, so if it is a link, everything lies outside it."""
    if "\0" in str(path):
        raise OSError("a file name cannot hold NUL")
    path = Path(os.path.realpath(path))
    if not path.is_relative_to(boundary):
        raise PermissionError(f"it lies outside {os.path.relpath(boundary)}")
    if not allow_hidden and any(part.startswith(".") for part in path.relative_to(boundary).parts):
        raise PermissionError("it is a hidden file, which may hold secrets")
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError("it is not a regular file")
    data = _read_limited(path)
    if len(data) > limits.FILE_BYTES:
        raise OSError(f"it is larger than {limits.FILE_BYTES // limits.MIB} MiB")
    return data


def _reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def _path_fault(code: str, name: str, message: str, help: str) -> Diagnostic:
    report = Report(Source("", name))
    report.error(code, NOWHERE, message, help)
    return report.diagnostics[0]
