"""`compile --prune`: finds our own untouched output that no rule gives any more."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from policyql.cli.copy_record import RecordedCopy
from policyql.cli.exclusions import Exclusions
from policyql.cli.files import InputFile
from policyql.cli.source_names import SourceNames
from policyql.cli.stamps import Origin, compiled_origin
from policyql.pipeline import open_source
from policyql.source import YAML_SUFFIXES


class OldOutput(NamedTuple):
    path: Path
    # Several for a word list that templates share.
    origins: list[Origin]
    is_intact: bool


def old_outputs(folder: Path, record: Iterable[RecordedCopy]) -> list[OldOutput]:
    """What a stamp or the record says that we wrote. Links and hidden entries are never among them."""
    copies: dict[Path, list[RecordedCopy]] = defaultdict(list)
    for copy in record:
        copies[folder / copy.path].append(copy)
    found = []
    for path in _plain_files(folder):
        if entries := copies.get(path):
            is_intact = any(copy.is_intact(folder) for copy in entries)
            found.append(OldOutput(path, [copy.origin for copy in entries], is_intact))
        elif path.name.lower().endswith(YAML_SUFFIXES) and (stamped := compiled_origin(path)):
            origin, is_intact = stamped
            found.append(OldOutput(path, [origin], is_intact))
    return found


def _plain_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.is_file() and not path.is_symlink():
                yield path


class Staleness:
    """Judges where a file came from, given that this run did not write it."""

    def __init__(
        self,
        has_failed: Mapping[InputFile, bool],
        written: Iterable[Origin],
        targets: Sequence[str],
        names: SourceNames,
        exclusions: Exclusions,
        old: Iterable[OldOutput],
    ) -> None:
        self._targets = targets
        self._names = names
        self._exclusions = exclusions
        self._written = {(origin.rule, origin.target) for origin in written}
        self._has_failed = {names.of(file): failed for file, failed in has_failed.items()}
        self._failed_ids = {name for file in has_failed if has_failed[file] for name in _possible_ids(file)}
        sound_inputs = [Path(file.name) for file, failed in has_failed.items() if not failed]
        self._accounted_for = {
            os.path.realpath(path) for path in [*sound_inputs, *(each.path for each in old)]
        }

    def is_stale(self, origin: Origin) -> bool:
        if origin.target not in self._targets:
            return False
        if (origin.rule, origin.target) in self._written:
            # The rule has other files now.
            return True
        if not origin.source or origin.rule in self._failed_ids:
            return False
        if origin.source in self._has_failed:
            return not self._has_failed[origin.source]
        # A source that this run did not cover keeps its output for as long as it exists.
        return not any(map(self._is_uncovered_source, self._names.existing(origin.source)))

    def _is_uncovered_source(self, path: Path) -> bool:
        return os.path.realpath(path) not in self._accounted_for and not self._exclusions.cover(path)


def _possible_ids(file: InputFile) -> set[str]:
    """A rule may have moved to a file that does not parse, so each word in a failed file could be its id."""
    try:
        content = file.read()
    except OSError:
        return set()
    # The second reading serves a file whose encoding is wrong.
    text = open_source(content, file.name).source.text + "\n" + content.decode("latin-1")
    return set(re.findall(r"[\w-]+", text))
