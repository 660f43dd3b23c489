"""Finding and reading files."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from policyql import limits
from policyql.diagnostics import Diagnostic, Report
from policyql.source import NOWHERE, YAML_SUFFIXES, Source

if TYPE_CHECKING:
    from policyql.cli.exclusions import Exclusions

RULE_SUFFIXES = (".pql",)
ALL_SUFFIXES = (*RULE_SUFFIXES, *YAML_SUFFIXES)
STANDARD_INPUT = "<stdin>"
# In an output folder; see `copy_record`. nuclei would load a name that ends in `.json`.
COPY_RECORD = ".policyql-copies"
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

    @property
    def subfolder(self) -> Path:
        """Its folder, counted from the one in which it was found."""
        return self.folder.relative_to(self.root) if self.root else Path()

    def read(self) -> bytes:
        """Stops just past the size limit, which the pipeline then reports. Raises OSError."""
        if self.refusal:
            raise OSError(self.refusal)
        return _read_limited(Path(self.name)) if self.content is None else self.content

    @property
    def load(self) -> Callable[[str], bytes]:
        """Reads what the file's `use` and `lines` name, from inside its project, or raises OSError."""
        from policyql.project import loader_for

        return loader_for(Path(self.name))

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

    A search skips hidden entries, pipes, sockets, devices and what `exclude` lists. A file that is named is
    taken whatever its name. If it is one that would never answer, it is skipped, unless it is alone.
    """
    found: dict[str, InputFile] = {}
    faults: list[Diagnostic] = []
    for path in dict.fromkeys(paths):
        if path == "-":
            found[path] = InputFile(STANDARD_INPUT, content=sys.stdin.buffer.read(limits.FILE_BYTES + 1))
        elif path and Path(path).is_dir():
            for real, file in _search(path, suffixes, faults).items():
                earlier = found.setdefault(real, file)
                if not earlier.root:
                    # Its place in the folder still counts, for word lists and `--keep-folders`.
                    found[real] = file._replace(also_named=True)
        elif (real := os.path.realpath(path)) in found:
            found[real] = found[real]._replace(also_named=True)
        else:
            found[real] = _named_input(path)
    usable = [file for file in found.values() if not file.refusal]
    if not usable:
        return list(found.values()), faults
    return usable, faults + [_skipped(file) for file in found.values() if file.refusal]


def without_outputs(files: Iterable[InputFile]) -> list[InputFile]:
    """For a command that examines sources: what was compiled from them would repeat every id."""
    return [file for file in files if file.is_named or not file.is_output]


def without_outputs_among_sources(files: Sequence[InputFile]) -> list[InputFile]:
    """For a command that converts: a folder that holds nothing but output is meant as input."""
    roots_with_sources = {file.root for file in files if not file.is_output}
    return [
        file for file in files if file.is_named or not (file.is_output and file.root in roots_with_sources)
    ]


def project_exclusions() -> "Exclusions":
    from policyql.cli.exclusions import Exclusions
    from policyql.cli.settings import project_settings

    settings = project_settings()
    return Exclusions(settings.exclude, settings.folder or Path.cwd())


def unreadable(name: str, error: OSError) -> Diagnostic:
    return _path_fault("unreadable-path", name, f"cannot read this path: {_reason(error)}", "check the path")


def unwritable(name: str, error: OSError) -> Diagnostic:
    help = "check the folder and its permissions; the file was left as it was"
    return _path_fault("unwritable-path", name, f"cannot write this path: {_reason(error)}", help)


def _search(folder: str, suffixes: tuple[str, ...], faults: list[Diagnostic]) -> dict[str, InputFile]:
    """The files by their real paths."""
    exclusions = project_exclusions()
    found: dict[str, InputFile] = {}
    copies: set[str] = set()
    has_excluded = False

    def note(error: OSError) -> None:
        faults.append(unreadable(error.filename, error))

    for parent, folders, names in os.walk(folder, onerror=note):
        # Paths are slow to parse and to resolve, so that is done once for a folder.
        shown, real = Path(parent), Path(os.path.realpath(parent))
        if COPY_RECORD in names:
            copies |= _intact_copies(shown)
        entries = [*folders, *(name for name in names if name.lower().endswith(suffixes))]
        visible = {name for name in entries if not name.startswith(".")}
        wanted = {name for name in visible if not exclusions.match(real, name)}
        has_excluded = has_excluded or wanted != visible
        folders[:] = sorted(wanted.intersection(folders))
        for name in sorted(wanted.difference(folders)):
            path = str(shown / name)
            is_plain = _is_plain_file(path)
            if is_plain or not _is_special(path):
                file = InputFile(path, folder, is_output=path in copies or _is_compiled(path))
                found.setdefault(str(real / name) if is_plain else os.path.realpath(path), file)
    if not found:
        message = f"the folder holds no {' or '.join(suffixes)} file"
        message += " that `exclude` lets through" if has_excluded else ""
        faults.append(_path_fault("unreadable-path", folder, message, "check the path"))
    return found


def _is_compiled(path: str) -> bool:
    """An edited file is somebody's work, whatever its first line says."""
    if not path.lower().endswith(YAML_SUFFIXES):
        return False
    from policyql.cli.stamps import compiled_origin

    _, is_intact = compiled_origin(Path(path)) or (None, False)
    return is_intact


def _intact_copies(folder: Path) -> set[str]:
    from policyql.cli.copy_record import read_record

    copies = read_record(folder / COPY_RECORD) or []
    return {str(folder / copy.path) for copy in copies if copy.is_intact(folder)}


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
