"""The other files of a rule's project: as the editor holds them if they are open, and else from the disk."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from policyql.lsp.documents import Document
from policyql.project import locate_inside, project_root, read_inside
from policyql.source import decode

OpenDocuments = Callable[[], Iterable[tuple[Path, Document]]]


class ProjectFiles:
    """An open file is confined like any other, so the editor accepts just what the command line does."""

    def __init__(self, rule: Path, open_documents: OpenDocuments, encoding: str) -> None:
        self._rule = rule
        self._open_documents = open_documents
        self._encoding = encoding
        self._known: dict[str, Document] = {}

    @cached_property
    def _root(self) -> Path:
        return project_root(self._rule)

    def open(self, name: str) -> Document:
        """The same object for as long as the text is unchanged."""
        uri, text = self._read(name)
        known = self._known.get(name)
        if known is None or (known.uri, known.text) != (uri, text):
            known = self._known[name] = Document(text, self._encoding, uri, name, self)
        return known

    def _read(self, name: str) -> tuple[str, str]:
        path = Path(name)
        real = locate_inside(self._root, path)
        for opened, document in self._open_documents():
            if Path(os.path.realpath(opened)) == real:
                return document.uri, document.text
        return path.as_uri(), decode(read_inside(self._root, path), name).text
