"""What stands outside any rule: constants, functions, blocks and libraries, and how their names resolve.

Each use of a definition is a copy of its syntax whose spans get a new file number (see `source.Span`). That
number leads to a `Frame`, which says what the copy's names mean. With

    define before(text: string, fixed: string) = version(text) < version(fixed)

the call `before(release, "3.2")` gets, say, number 4, and a frame in which `text` is the caller's `release`.
A name in the copy sees that frame's arguments and its own file's definitions, and none of the caller's names.
A diagnostic about the copy shows both the call and the definition, because the number knows them both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

from policyql import effort, ir
from policyql.diagnostics import Report
from policyql.node import Node
from policyql.semantics.values import Typed
from policyql.source import Source, Span
from policyql.syntax import nodes

N = TypeVar("N", bound=Node)
# Gives the content of a file, named by its path from the folder of the compiled file's name. Raises OSError.
Loader: TypeAlias = Callable[[str], bytes | str]
Define: TypeAlias = nodes.DefineFunction | nodes.DefineBlock


class FileConstant(NamedTuple):
    """A `let` outside any rule. The value is None after an error."""

    value: Typed | None


class Module:
    """A file's definitions. The spans of its `define`s are those of a main file."""

    def __init__(self, source: Source) -> None:
        self.source = source
        # None stands for a library that could not be loaded.
        self.members: dict[str, FileConstant | Define | Module | None] = {}


class Argument(NamedTuple):
    parameter: nodes.Name
    type: ir.Type
    # A function's argument is typed at the call. A block's is typed wherever the block uses it.
    value: Typed | nodes.Expression


class Frame(NamedTuple):
    module: Module
    definition: Define | None = None
    arguments: Mapping[str, Argument] = {}
    # The number of the file that holds the use.
    caller: int | None = None


class Definitions:
    """The modules and frames of one compilation."""

    def __init__(self, report: Report, loader: Loader | None) -> None:
        self.report = report
        self.loader = loader
        self.main = Module(report.source)
        self.frames = {0: Frame(self.main)}
        # By path. None stands for one that does not parse.
        self.libraries: dict[str, Module | None] = {}
        self.contents: dict[str, Source] = {}
        # What has been copied into the current rule, or into the constants.
        self.expanded_nodes = 0

    def enter(self, frame: Frame, used_at: Span) -> int:
        """Numbers a new use of the frame's text."""
        file = self.report.sources.include(frame.module.source, used_at)
        self.frames[file] = frame._replace(caller=used_at.file)
        return file

    def callers(self, file: int | None) -> Iterator[int]:
        """A file's number, that of the file which used it, and so on up to the main one."""
        while file is not None:
            yield file
            file = self.frames[file].caller

    def member(self, name: nodes.Name) -> tuple[Module, FileConstant | Define | Module | None] | None:
        """What a plain or qualified name means in the file that it stands in, and the module that owns it."""
        module = self.frames[name.span.file].module
        alias, _, own_name = name.text.rpartition(".")
        if alias:
            library = module.members.get(alias, False)
            if not isinstance(library, Module):
                return (module, None) if library is None else None
            module = library
        if own_name not in module.members or (alias and isinstance(module.members[own_name], Module)):
            return None
        return module, module.members[own_name]


def relocated(tree: N, file: int) -> N:
    """A copy whose spans lie in the file with that number."""
    copy: N = _relocated(tree, file)
    return copy


def _relocated(value: Any, file: int) -> Any:
    if isinstance(value, Span):
        return value.in_file(file)
    if isinstance(value, tuple):
        return tuple([_relocated(item, file) for item in value])
    if isinstance(value, Node):
        effort.spend()
        return type(value)(*[_relocated(getattr(value, name), file) for name in value.__match_args__])
    return value
