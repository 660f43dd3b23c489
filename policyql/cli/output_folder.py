"""Brings the folder of `compile -o` up to date, or with `--check` finds what that would change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, NamedTuple

from policyql.cli import repeated_ids
from policyql.cli.analysis import CheckedFile
from policyql.cli.console import say
from policyql.cli.copy_record import RecordedCopy, digest, read_record, render_record
from policyql.cli.files import COPY_RECORD, InputFile, project_exclusions, unwritable
from policyql.cli.outputs import Change, OutputWriter, file_identity
from policyql.cli.source_names import SourceNames
from policyql.cli.stamps import Origin, Stamp
from policyql.diagnostics import Diagnostic, has_errors
from policyql.source import YAML_SUFFIXES

if TYPE_CHECKING:
    from policyql.cli.copies import Copy


class _Wanted(NamedTuple):
    path: Path
    # Compiled text, or the bytes of a copy.
    content: str | bytes
    origin: Origin
    source: InputFile


class OutputFolder:
    """Call `write`, then `prune` if that is wanted, then `finish`."""

    def __init__(
        self,
        folder: Path,
        targets: Sequence[str],
        results: Sequence[CheckedFile],
        *,
        keep_folders: bool,
        dry_run: bool,
    ) -> None:
        self._folder = folder
        self._targets = targets
        self._results = results
        self._keep_folders = keep_folders
        self._dry_run = dry_run
        inputs = [result.file for result in results]
        self._names = SourceNames(folder, inputs)
        self._old_record = read_record(folder / COPY_RECORD)
        self._record = list(self._old_record or ())
        intact = {folder / copy.path for copy in self._record if copy.is_intact(folder)}
        self._writer = OutputWriter(inputs, own_copies=intact, dry_run=dry_run)
        self._wanted: list[_Wanted] = []
        self._written: list[_Wanted] = []
        self.faults: list[Diagnostic] = []

    @property
    def changes(self) -> list[Change]:
        return self._writer.changes

    @property
    def compiled(self) -> int:
        return sum(isinstance(each.content, str) for each in self._written)

    @property
    def copied(self) -> int:
        return len({each.path for each in self._written if isinstance(each.content, bytes)})

    def write(self, copies: Iterable["Copy"]) -> None:
        self._wanted = [*self._compiled_files(), *self._copied_files(copies)]
        colliding = self._report_collisions()
        done: set[Path] = set()
        for each in self._wanted:
            if each.origin in colliding:
                continue
            try:
                if each.path not in done:
                    self._write_one(each)
            except OSError as error:
                self.faults.append(unwritable(str(each.path), error))
            else:
                done.add(each.path)
                self._written.append(each)
        self._record_copies()

    def prune(self) -> None:
        from policyql.cli.stale import Staleness, old_outputs

        old = old_outputs(self._folder, self._record)
        written = [each.origin for each in self._written]
        # A source whose file was not written, as after a collision, has failed too.
        unwritten = {each.source for each in set(self._wanted).difference(self._written)}
        failed = {each.file: each.file in unwritten or has_errors(each.diagnostics) for each in self._results}
        staleness = Staleness(failed, written, self._targets, self._names, project_exclusions(), old)
        # By identity, since a link or another letter case can give a file two names.
        wanted = {file_identity(each.path) for each in self._wanted}
        for path, origins, is_intact in old:
            is_needed = file_identity(path) in wanted or self._writer.is_input(path)
            if is_needed or not all(map(staleness.is_stale, origins)):
                continue
            if is_intact:
                self._remove(path)
            else:
                say(f"note: {path} is stale, but it has been edited, so it stays")
        current = {(each.path, each.origin) for each in self._written}
        self._record = [
            copy
            for copy in self._record
            if (self._folder / copy.path, copy.origin) in current or not staleness.is_stale(copy.origin)
        ]

    def finish(self) -> None:
        """Saves the record of copies."""
        if set(self._record) == set(self._old_record or ()):
            return
        path = self._folder / COPY_RECORD
        try:
            if self._record:
                is_ours = self._old_record is not None
                self._writer.put(path, render_record(self._record).encode(), loses_nothing=is_ours)
            else:
                self._writer.remove(path)
        except OSError as error:
            self.faults.append(unwritable(str(path), error))

    def _top(self, target: str) -> Path:
        return self._folder / target if len(self._targets) > 1 else self._folder

    def _compiled_files(self) -> Iterator[_Wanted]:
        for result in self._results:
            subfolder = result.file.subfolder if self._keep_folders else PurePath()
            for output in result.outputs:
                path = self._top(output.target) / subfolder / output.file_name
                if Path(output.file_name).name != output.file_name:
                    error = OSError("the target named a file outside the output folder")
                    self.faults.append(unwritable(str(path), error))
                    continue
                origin = Origin(output.rule_id, self._names.of(result.file), output.target)
                yield _Wanted(path, output.text, origin, result.file)

    def _copied_files(self, copies: Iterable["Copy"]) -> Iterator[_Wanted]:
        for copy in copies:
            origin = Origin(copy.id, self._names.of(copy.template), copy.target)
            for path, content in copy.files.items():
                yield _Wanted(self._top(copy.target) / path, content, origin, copy.template)

    def _report_collisions(self) -> set[Origin]:
        """Neither side is written. Templates may share a word list, if they mean the same one."""
        # Some file systems ignore letter case.
        claims = [(str(each.path).lower(), each) for each in self._wanted]
        colliding = set()
        for first, later in repeated_ids.clashes(claims):
            if (first.path, first.content) != (later.path, later.content):
                colliding |= {first.origin, later.origin}
                message = f"this file and {first.source.name} would both give {later.path}"
                help = "rename one" if self._keep_folders else "rename one, or use --keep-folders"
                place = (later.source.name, 1, 1, 1, 1)
                self.faults.append(Diagnostic(repeated_ids.CODE, "error", message, help, *place))
        return colliding

    def _write_one(self, wanted: _Wanted) -> None:
        if isinstance(wanted.content, bytes):
            self._writer.copy(wanted.path, wanted.content)
        else:
            # A third party's target may write a format in which `#` starts no comment.
            is_yaml = wanted.path.name.lower().endswith(YAML_SUFFIXES)
            stamp = Stamp("Generated", str(wanted.origin)) if is_yaml else None
            self._writer.write(wanted.path, wanted.content, stamp)

    def _record_copies(self) -> None:
        """An entry lasts as long as its file is a copy, and a shared word list keeps its other templates."""
        users: dict[Path, dict[str, Origin]] = defaultdict(dict)
        for copy in self._record:
            users[self._folder / copy.path][copy.origin.source] = copy.origin
        written = {each.path: each.content for each in self._written}
        for each in self._written:
            users[each.path][each.origin.source] = each.origin
        self._record = [
            copy
            for copy in self._record
            if (path := self._folder / copy.path) not in written and file_identity(path)
        ]
        for path, content in written.items():
            if isinstance(content, bytes) and not self._is_among_sources(path):
                name = path.relative_to(self._folder).as_posix()
                self._record += [RecordedCopy(name, digest(content), each) for each in users[path].values()]

    def _is_among_sources(self, path: Path) -> bool:
        """When the output goes among the sources, a "copy" can be the original, which is not ours."""
        if path.name.lower().endswith(YAML_SUFFIXES):
            return self._writer.is_input(path)
        is_new = any(change.path == path for change in self.changes)
        return not (is_new or any(self._folder / copy.path == path for copy in self._old_record or ()))

    def _remove(self, path: Path) -> None:
        """Also removes the folders that this leaves empty."""
        try:
            self._writer.remove(path)
        except OSError as error:
            self.faults.append(unwritable(str(path), error))
            return
        if not self._dry_run:
            with suppress(OSError):
                for parent in path.relative_to(self._folder).parents[:-1]:
                    (self._folder / parent).rmdir()
