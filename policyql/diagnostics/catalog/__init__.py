"""Every diagnostic code and decoy, declared once in the TOML files beside this module.

`policyql explain`, the manual, `allow:` and the golden tests all read these entries.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple


class Entry(NamedTuple):
    code: str
    # The name of the file that declares it.
    area: str
    kind: Literal["error", "warning", "note", "decoy"]
    summary: str
    explanation: str
    # A whole input that draws the diagnostic, and the same input repaired.
    wrong: str = ""
    right: str = ""
    # How to run the examples: the command's words, and the file's extension.
    command: str = "check"
    extension: str = "pql"


@cache
def entries() -> Mapping[str, Entry]:
    import tomllib

    found: dict[str, Entry] = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        for code, fields in tomllib.loads(path.read_text(encoding="utf-8")).items():
            if code in found:
                raise ValueError(f"{code} is declared in both {found[code].area} and {path.stem}")
            found[code] = Entry(code, path.stem, **fields)
    return found


def silenceable() -> list[str]:
    """The names that `allow:` accepts."""
    return [code for code, entry in entries().items() if entry.kind != "error"]
