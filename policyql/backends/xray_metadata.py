"""Spells a place in an xray PoC's `detail` as a key of a rule's flat `metadata`, and reads it back.

    detail: {fingerprint: {infos: [{version: "{{v}}"}]}}
    metadata: { "xray.fingerprint.infos[0].version": "{{v}}" }

Within one name, `%XX` stands for a character that would be misread, such as a dot.
"""

import re
from typing import TypeAlias
from urllib.parse import quote, unquote

# Keys of maps and positions in lists, from `detail` down.
Path: TypeAlias = tuple[str | int, ...]
Scalar: TypeAlias = str | int | bool

PREFIX = "xray."
# Begins the key of a reported capture.
REPORTED = "report_"

_PART = r"\.([^.\[\]]+)|\[(0|[1-9][0-9]*)\]"
_MISREAD = r"[%.\[\]\x00-\x1f]|[^\S ]|(?<!\S) | (?!\S)"
# What only the rule's own fields may fill, and what they fill unless a text is given in its place.
_FIELDS = ("author", "links", "tags", "intrusive")
_VULNERABILITY_FIELDS = ("level", "cve", "cwe", "cvss")
_TEXTS = ("name", "description", "impact", "remediation", "warning")


def key_of(path: Path) -> str:
    parts = (
        f"[{part}]" if isinstance(part, int) else "." + re.sub(_MISREAD, _escaped, part) for part in path
    )
    return PREFIX.removesuffix(".") + "".join(parts)


def path_of(key: str, value: Scalar | tuple[Scalar, ...]) -> Path | None:
    """None for an ordinary key, and for a place where `detail` cannot take this value."""
    spelled = key.removeprefix(PREFIX.removesuffix("."))
    if not key.startswith(PREFIX) or not re.fullmatch(f"(?:{_PART})+", spelled):
        return None
    path = tuple(unquote(name) if name else int(position) for name, position in re.findall(_PART, spelled))
    return path if _is_open(path, value) else None


def _escaped(found: re.Match[str]) -> str:
    return "%2E" if found[0] == "." else quote(found[0])


def _is_open(path: Path, value: Scalar | tuple[Scalar, ...]) -> bool:
    first, *rest = path
    if first in _TEXTS:
        return not rest and isinstance(value, str)
    if first not in ("fingerprint", "vulnerability"):
        return first not in _FIELDS and not str(first).startswith(REPORTED)
    if not rest or isinstance(rest[0], int):
        return False
    return first == "fingerprint" or not (rest[0] in _VULNERABILITY_FIELDS or rest[0].startswith(REPORTED))
