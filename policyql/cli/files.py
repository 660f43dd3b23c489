"""Finding, reading and writing files."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from policyql import limits
from policyql.diagnostics import Diagnostic, Report
from policyql.source import NOWHERE, Source
from policyql.syntax.detection import YAML_SUFFIXES

RULE_SUFFIXES = (".pql",)
ALL_SUFFIXES = (*RULE_SUFFIXES, *YAML_SUFFIXES)
STANDARD_INPUT = "<stdin>"
# With one of these among a command's diagnostics, its exit status is 2.
PATH_FAULTS = ("unreadable-path", "unwritable-path")
# How far above a template its tree's `helpers` folder may lie.
_TREE_DEPTH = 6


class InputFile(NamedTuple):
    # As shown in diagnostics, and as opened.
    name: str
    # The folder on the command line in which it was found; "" if it was named itself.
    root: str = ""
    # Set for standard input, which worker processes cannot read.
    content: bytes | None = None

    @property
    def folder(self) -> Path:
        return Path() if self.content is not None else Path(self.name).parent

    def read(self) -> bytes:
        """Stops just past the size limit, which the pipeline then reports. Raises OSError."""
        return _read_limited(Path(self.name)) if self.content is None else self.content

    def read_beside(self, name: str) -> bytes:
        """A test's `file(name)`: beside or below the rule, also after following links. Raises OSError."""
        return _read_within(self.folder, name)

    def read_word_list(self, name: str) -> bytes:
        """A list that a template names, relative to its own folder or to the top of its tree.

        The top is the folder on the command line, or the nearest one that holds nuclei's `helpers`.
        """
        folder = self.folder.absolute()
        tops = [folder, *([Path(self.root)] if self.root else [])]
        if Path(name).parts[:1] == ("helpers",):
            tops += [top for top in folder.parents[:_TREE_DEPTH] if (top / "helpers").is_dir()][:1]
        for top in tops[:-1]:
            try:
                return _read_within(top, name)
            except FileNotFoundError:
                continue
        return _read_within(tops[-1], name)


def find_inputs(
    paths: Iterable[str], suffixes: tuple[str, ...] = ALL_SUFFIXES
) -> tuple[list[InputFile], list[Diagnostic]]:
    """Each file once, in a stable order, and a diagnostic for each folder that gave none.

    Hidden files and folders are skipped. A file that is named is taken whatever its extension.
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
            for name in names:
                found.setdefault(os.path.realpath(name), InputFile(name, path))
        else:
            found.setdefault(os.path.realpath(path), InputFile(path))
    return list(found.values()), faults


def unreadable(name: str, error: OSError) -> Diagnostic:
    return _path_fault("unreadable-path", name, f"cannot read this path: {_reason(error)}", "check the path")


def unwritable(name: str, error: OSError) -> Diagnostic:
    help = "check the folder and its permissions; the file was left as it was"
    return _path_fault("unwritable-path", name, f"cannot write this path: {_reason(error)}", help)


def write_atomically(path: Path, data: bytes) -> None:
    """Creates missing folders and keeps an old file's permissions. Raises OSError.

    A link at `path` is replaced, not followed; resolve the path first to edit a file in place.
    """
    try:
        old = path.lstat()
    except FileNotFoundError:
        old = None
    is_file = old is not None and stat.S_ISREG(old.st_mode)
    if old and is_file and old.st_size == len(data) and path.read_bytes() == data:
        return
    draft = path.with_name(f".policyql-{os.urandom(6).hex()}.tmp")
    try:
        try:
            draft.write_bytes(data)
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)
        if old and is_file:
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(path)
    except BaseException:
        if draft.exists():
            draft.unlink()
        raise


def _walk(folder: str, suffixes: tuple[str, ...], faults: list[Diagnostic]) -> Iterator[str]:
    def note(error: OSError) -> None:
        faults.append(unreadable(error.filename, error))

    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield str(Path(parent, name))


def _read_limited(path: Path) -> bytes:
    with path.open("rb") as file:
        # Asking for the whole limit at once would allocate that much for every small file.
        data = file.read(65536)
        return data if len(data) < 65536 else data + file.read(limits.FILE_BYTES + 1 - len(data))


def _read_within(folder: Path, name: str) -> bytes:
    if "\0" in name:
        raise OSError("a file name cannot hold NUL")
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(folder.resolve()):
        raise PermissionError(f"it lies outside {folder}")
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
