"""The files of a corpus, and what importing makes of each."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

from policyql import ir
from policyql.cli.files import InputFile, find_inputs
from policyql.cli.foreign import yaml_documents
from policyql.diagnostics import Diagnostic
from policyql.formatter import format_tree
from policyql.importers.formats import format_of
from policyql.pipeline import analyse
from policyql.source import YAML_SUFFIXES

SCANNERS = ("nuclei", "xray")
# Changes the imported text. Tests use it to show that a wrong import is caught.
Sabotage = Callable[[str], str]


class Entry(NamedTuple):
    file: InputFile
    scanner: str

    @property
    def name(self) -> str:
        return str(Path(self.file.name).relative_to(self.file.root or Path(self.file.name).parent))

    @property
    def text(self) -> str:
        return self.file.read().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    @property
    def is_dialect(self) -> bool:
        """Whether it is for afrog or in xray's v1 format, so that no scanner of ours runs the original."""
        return any(format_of(each) in ("afrog", "xray-v1") for each in yaml_documents(self.file) or ())


class Imported(NamedTuple):
    # What `policyql import` writes, and the rules that this text gives when it is read again.
    text: str
    rules: list[ir.Rule]


class RefusedError(Exception):
    """The product said no, with a diagnostic. Any other exception is a crash."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(f"{diagnostic.code}: {diagnostic.message}")


def find_entries(folder: Path, sample: int | None = None, seed: int = 0) -> list[Entry]:
    """With `sample`, at most that many files for each scanner."""
    files, _ = find_inputs([str(folder)], YAML_SUFFIXES)
    entries = [Entry(file, _scanner_of(file)) for file in files if Path(file.name).is_file()]
    groups = [[entry for entry in entries if entry.scanner == scanner] for scanner in SCANNERS]
    if sample is not None:
        groups = [sorted(Random(seed).sample(group, min(sample, len(group)))) for group in groups]
    return [entry for group in groups for entry in group]


def import_entry(entry: Entry, sabotage: Sabotage = str) -> Imported:
    """Goes through the formatter and back, as a user's files do."""
    first = analyse(entry.file.read(), entry.name, read_word_list=entry.file.read_word_list)
    refuse_on_error(first.diagnostics)
    text = sabotage(format_tree(first.tree))
    second = analyse(text)
    if errors := [found for found in second.diagnostics if found.severity == "error"]:
        raise ValueError(f"the imported text does not check: {errors[0].message}")
    return Imported(text, second.rules)


def refuse_on_error(diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        if found.severity == "error":
            raise RefusedError(found)


def _scanner_of(file: InputFile) -> str:
    """Told from the text alone, so that a file which cannot be imported still counts for its scanner."""
    try:
        return "xray" if re.search(rb"(?m)^(?:rules|groups|transport) *:", file.read()) else "nuclei"
    except OSError:
        return "nuclei"
