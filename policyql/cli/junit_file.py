"""The file that `test --junit` writes. In `--junit rules/*.pql` it is the user's first rule, by mistake."""

import stat
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from policyql.cli.files import ALL_SUFFIXES
from policyql.cli.outputs import replace_and_say
from policyql.writing import lstat_or_none, write_atomically

# Enough to hold a report's first tag.
_START_BYTES = 65536


def objection_to(path: Path) -> str | None:
    """Why a report must not be written there. Raises OSError."""
    if path.name.lower().endswith(ALL_SUFFIXES):
        return "it is named like a rule; write `--junit report.xml` before the paths"
    old = lstat_or_none(path)
    if old and not stat.S_ISREG(old.st_mode):
        kind = "a link" if stat.S_ISLNK(old.st_mode) else "not a regular file"
        return f"it is {kind}; name a file, or use `--format junit` for standard output"
    if old and old.st_size and _report_root(path) is None:
        return "it exists and is not a JUnit report; name another file"
    return None


def write_report(path: Path, xml: str) -> None:
    """Another program's report is replaced too, but a copy of it is kept. Raises OSError."""
    if objection := objection_to(path):
        raise OSError(objection)
    root = _report_root(path) if path.exists() else None
    if root is None or root.get("name") == "policyql":
        write_atomically(path, xml.encode())
    else:
        replace_and_say(path, xml.encode())


def _report_root(path: Path) -> ElementTree.Element | None:
    """The outermost element, if the file is a JUnit report."""
    from io import BytesIO

    with path.open("rb") as file:
        start = BytesIO(file.read(_START_BYTES))
    # An encoding that the parser lacks gives one of the last two.
    with suppress(ElementTree.ParseError, LookupError, ValueError):
        _, root = next(ElementTree.iterparse(start, ["start"]))
        return root if root.tag in ("testsuites", "testsuite") else None
    return None
