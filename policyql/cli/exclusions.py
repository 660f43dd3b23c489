"""The setting `exclude`: patterns, as in a .gitignore, for what a search of a folder leaves out."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

_ANY_FOLDERS = "**"


class Exclusions:
    def __init__(self, patterns: Sequence[str], folder: Path) -> None:
        """The patterns count from `folder`."""
        self._patterns = [_segments(pattern) for pattern in patterns]
        self._folder = Path(os.path.realpath(folder))

    def match(self, real_folder: Path, name: str) -> bool:
        """Whether a pattern names this very entry of a folder."""
        if not (self._patterns and real_folder.is_relative_to(self._folder)):
            return False
        names = (*real_folder.relative_to(self._folder).parts, name)
        return any(_matches(pattern, names) for pattern in self._patterns)

    def cover(self, path: Path) -> bool:
        """Whether a pattern names it, or a folder above it."""
        return any(self.match(each.parent, each.name) for each in (path, *path.parents))


def _segments(pattern: str) -> tuple[str, ...]:
    """`vendor/**` names the folder itself, and a bare name counts at any depth."""
    is_anchored = "/" in pattern.rstrip("/")
    names = tuple(name for name in pattern.removesuffix("/**").split("/") if name not in ("", "."))
    return names if is_anchored else (_ANY_FOLDERS, *names)


def _matches(pattern: tuple[str, ...], names: tuple[str, ...]) -> bool:
    # How many of the names the segments so far can have consumed.
    consumed = {0}
    for segment in pattern:
        if segment == _ANY_FOLDERS:
            consumed = set(range(min(consumed), len(names) + 1))
        else:
            consumed = {at + 1 for at in consumed if at < len(names) and fnmatchcase(names[at], segment)}
        if not consumed:
            return False
    return len(names) in consumed
