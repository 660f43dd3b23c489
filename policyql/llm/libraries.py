"""The libraries that an operator names for a model's text.

Each is read once, with all that it brings in. The text is then served from that copy, so nothing that a model
writes can reach the disk.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from policyql import effort, ir
from policyql.diagnostics import quoted
from policyql.formatter.escapes import escape_quoted
from policyql.ir.build import TooLargeError
from policyql.pipeline import analyse, open_source
from policyql.project import loader_for, project_root
from policyql.semantics.definitions import Definitions, FileConstant, Loader, Module
from policyql.semantics.modules import check_definitions
from policyql.semantics.scope import ExpansionError
from policyql.semantics.values import Typed, WrittenList
from policyql.syntax import nodes, parse

# The name under which a model's text is checked. The extension keeps it from being read as YAML.
TEXT_NAME = "rule.pql"
# A library is checked again with each text, out of that text's ceiling. This is half of it.
_MOST_EFFORT = 20_000_000
_HOLDINGS = (
    ((nodes.Step, nodes.Steps), "steps"),
    ((nodes.Match, nodes.Capture, nodes.Finding, nodes.Header, nodes.Request), "items of a step"),
    ((nodes.Reply,), "replies of a test"),
    ((nodes.Test,), "tests"),
)


class Library(NamedTuple):
    # The path by which a model's text uses it, and the folder from which that path starts.
    name: str
    base: Path
    # Its own content and that of each file that it brings in, by their paths from `base`.
    files: tuple[tuple[str, bytes], ...]
    # For each definition, its name and what a user must know of it, such as `(text: string)`.
    signatures: tuple[tuple[str, str], ...]

    def path_from(self, folder: Path) -> str:
        """What `use` must say in a file in that folder."""
        return Path(os.path.relpath(self.base / self.name, folder)).as_posix()


def load_libraries(paths: Iterable[str | os.PathLike[str]]) -> tuple[Library, ...]:
    """Raises `ValueError` for one that cannot be read or has an error."""
    libraries = tuple(dict.fromkeys(_load(Path(path)) for path in paths))
    contents: dict[str, bytes] = {}
    for library in libraries:
        for name, content in library.files:
            if contents.setdefault(name, content) != content:
                raise ValueError(f"two libraries would both be known as {quoted(name)}; rename one")
    return libraries


def loader_of(libraries: Sequence[Library]) -> Loader:
    """Gives the same answer for every file that no library brings in, whether or not it exists."""
    contents = {name: content for library in libraries for name, content in library.files}

    def load(name: str) -> bytes:
        if name not in contents:
            raise OSError("it is not part of a library that the operator named")
        return contents[name]

    return load


def require_usable_from(folder: Path, libraries: Sequence[Library]) -> None:
    """Raises `ValueError` if a rule that is saved in the folder could not read one of them."""
    read = loader_for(folder / TEXT_NAME)
    for library in libraries:
        for name, _ in library.files:
            try:
                read(str(library.base / name))
            except OSError as error:
                raise ValueError(
                    f"a rule in {quoted(str(folder))} cannot use {quoted(name)}: {error}"
                ) from None


def _load(given: Path) -> Library:
    path, shown = Path(os.path.normpath(given.absolute())), quoted(str(given))
    if path.suffix != ".pql":
        raise ValueError(f"the library {shown} is not a `.pql` file")
    base = Path.cwd() if path.is_relative_to(Path.cwd()) else project_root(path)
    name = path.relative_to(base).as_posix()
    if name == TEXT_NAME:
        raise ValueError(f"a library cannot be called {shown}, which stands for the model's own text")
    read, files = loader_for(path), dict[str, bytes]()

    def keep(wanted: str) -> bytes:
        if wanted not in files:
            files[wanted] = read(str(base / wanted))
        return files[wanted]

    try:
        keep(name)
    except OSError as error:
        raise ValueError(f"cannot read the library {shown}: {error}") from None
    main = _checked(name, keep)
    # Only a file's own check looks inside all its definitions, where a `lines` may stand.
    pending = [main]
    for definitions in pending:
        known = {each.main.source.name for each in pending}
        pending += [_checked(used, keep) for used in definitions.libraries if used not in known]
    _require_affordable(name, keep)
    return Library(name, base, tuple(files.items()), tuple(_signatures(main.main)))


def _require_affordable(name: str, loader: Loader) -> None:
    """Or else every text that uses it would be refused, and the model told to write less."""
    text = f'use "{escape_quoted(name.encode(errors="replace"))}" as library'
    try:
        with effort.ceiling(_MOST_EFFORT):
            found = analyse(text, TEXT_NAME, loader=loader).diagnostics
    except effort.EffortError:
        raise ValueError(f"the library {quoted(name)} is too large for a model's text; split it") from None
    if found:
        raise ValueError(f"the library {quoted(name)} cannot be used: {found[0].message}")


def _checked(name: str, loader: Loader) -> Definitions:
    report = open_source(loader(name), name)
    definitions = Definitions(report, loader)
    tree = nodes.File(()) if report.error_count else parse(report.source, report)
    if not report.error_count:
        _check_within_limits(tree, definitions)
    for found in report.diagnostics:
        if found.severity == "error":
            raise ValueError(f"a library has an error: {found}")
    return definitions


def _check_within_limits(tree: nodes.File, definitions: Definitions) -> None:
    try:
        check_definitions(tree, definitions)
    except (ExpansionError, TooLargeError):
        raise ValueError(f"the constants of {quoted(definitions.main.source.name)} are too large") from None


def _signatures(module: Module) -> Iterator[tuple[str, str]]:
    """No value and no comment of the library goes into a prompt."""
    for name, member in module.members.items():
        match member:
            case FileConstant(value) if value is not None:
                yield name, f": {_type_of(value)}"
            case nodes.DefineFunction():
                yield name, f"{_parameters(member)}, a function"
            case nodes.DefineBlock():
                yield name, f"{_parameters(member)}, for `run`{_contents(member)}"


def _type_of(value: Typed) -> str:
    if not isinstance(value, WrittenList):
        return str(value.type)
    match value.items:
        case (WrittenList(row), *_):
            return f"list of rows ({', '.join(map(_type_of, row))})"
        case (first, *_):
            return f"list of {_type_of(first)}"
    return str(ir.Type.LIST)


def _parameters(definition: nodes.DefineFunction | nodes.DefineBlock) -> str:
    typed = (f"{each.name.text}: {each.type.text}" for each in definition.parameters if each.type)
    return f"({', '.join(typed)})"


def _contents(block: nodes.DefineBlock) -> str:
    """Says where the block can be run, and which names it gives to the rule."""
    kinds = [phrase for types, phrase in _HOLDINGS if any(isinstance(item, types) for item in block.items)]
    captures = dict.fromkeys(node.name.text for node in block.walk() if isinstance(node, nodes.Capture))
    holds = f"; holds {' and '.join(kinds)}" if kinds else ""
    return holds + (f"; captures {', '.join(captures)}" if captures else "")
