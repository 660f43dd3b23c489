"""A project's settings, from `policyql.toml` or `[tool.policyql]` in `pyproject.toml`."""

import re
import stat
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from policyql.diagnostics import Severity, closest, either, quoted

_LEVELS: Mapping[str, Severity | None] = {"error": "error", "warning": "warning", "note": "note", "off": None}
_KEYS = ("targets", "author", "exclude", "lints", "nuclei")
# More than spaces and commas, with no control character or line break.
_AUTHOR = r"(?=.*[^\s,])[^\x00-\x1f\x7f-\x9f\u2028\u2029]+"


class Settings(NamedTuple):
    # Used when a command names no target.
    targets: tuple[str, ...] = ()
    # For rules that name none.
    author: str | None = None
    # By lint; None turns one off.
    levels: Mapping[str, Severity | None] = MappingProxyType({})
    # Glob patterns, relative to `folder`, for files that a command passes over in a folder.
    exclude: tuple[str, ...] = ()
    # Where the settings' file is, as an absolute path. None if there is no such file.
    folder: Path | None = None
    # By target, its own table, such as `[nuclei]`. None if no target has one.
    target_settings: Mapping[str, Mapping[str, object]] | None = None


class SettingsError(ValueError):
    """The message names the file and the fault."""


def find_settings(folder: Path) -> Settings:
    """The nearest settings, in `folder` or above it. In one folder, `policyql.toml` wins."""
    folder = folder.absolute()
    for candidate in (folder, *folder.parents):
        for path in (candidate / "policyql.toml", candidate / "pyproject.toml"):
            try:
                table = read_table(path)
                if table is not None:
                    return _settings_from(table)._replace(folder=candidate)
            except (OSError, ValueError) as error:
                raise SettingsError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return Settings()


def read_table(path: Path) -> Any:
    """Our settings in a TOML file, not yet checked, or None if there are none."""
    from policyql.source import decode

    try:
        # Reading a pipe or a device might never end.
        if stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            return None
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_shared = path.name == "pyproject.toml"
    # Another tool's file is none of our business, and parsing it would slow every start.
    if is_shared and b"tool.policyql" not in data:
        return None
    import tomllib

    document = tomllib.loads(decode(data, str(path)).text)
    return document.get("tool", {}).get("policyql") if is_shared else document


def _settings_from(table: Any) -> Settings:
    if not isinstance(table, dict):
        raise SettingsError("`tool.policyql` must be a table")
    for key in table:
        if key not in _KEYS:
            raise SettingsError(f"unknown setting {quoted(key)}; the settings are {either(_KEYS, 'and')}")
    targets, author = table.get("targets", []), table.get("author")
    if not isinstance(targets, list) or not all(isinstance(target, str) for target in targets):
        raise SettingsError('`targets` must be a list of names, such as ["nuclei", "xray"]')
    if author is not None and not (isinstance(author, str) and re.fullmatch(_AUTHOR, author)):
        raise SettingsError("`author` must be one line of text")
    return Settings(
        tuple(dict.fromkeys(targets)),
        author,
        _levels_from(table.get("lints", {})),
        _patterns_from(table.get("exclude", [])),
        target_settings={"nuclei": _target_table("nuclei", table["nuclei"])} if "nuclei" in table else None,
    )


def _patterns_from(exclude: Any) -> tuple[str, ...]:
    if not isinstance(exclude, list) or not all(isinstance(pattern, str) and pattern for pattern in exclude):
        raise SettingsError('`exclude` must be a list of patterns, such as ["drafts/**", "*.old.pql"]')
    return tuple(exclude)


def _target_table(target: str, table: Any) -> dict[str, object]:
    """The table, once the target has accepted it."""
    from policyql.backends import configured_target

    if not isinstance(table, dict):
        raise SettingsError(f"`{target}` must be a table")
    configured_target(target, table)
    return table


def _levels_from(lints: Any) -> dict[str, Severity | None]:
    if not isinstance(lints, dict):
        raise SettingsError('`lints` must be a table, with lines such as unused-name = "off"')
    if not lints:
        return {}
    from policyql.backends import owner_of
    from policyql.diagnostics.catalog import entries

    known = [code for code, entry in entries().items() if entry.kind in ("warning", "note")]
    for code, level in lints.items():
        if code not in known and owner_of(code) is None:
            meant = closest(code, known)
            hint = f"did you mean `{meant}`?" if meant else "errors and decoys have no level"
            raise SettingsError(f"no lint is called {quoted(code)}; {hint}")
        if not isinstance(level, str) or level not in _LEVELS:
            raise SettingsError(f"the level of `{code}` must be {either(_LEVELS)}")
    return {code: _LEVELS[level] for code, level in lints.items()}
