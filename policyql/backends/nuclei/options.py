"""The `[nuclei]` table of a project's settings."""

from collections.abc import Mapping
from typing import NamedTuple

from policyql.diagnostics import either, quoted

_KEYS = ("guard-error-header", "share-requests")
_SHARERS = ("all", "ours", "none")


class NucleiOptions(NamedTuple):
    # Whether to spend a flow on keeping a response header or cookie named `error` from hiding a finding.
    guards_error_header: bool = False
    # The templates with which one of ours may share a request: "all", "ours" or "none".
    sharers: str = "all"


DEFAULT_OPTIONS = NucleiOptions()


def read_options(table: Mapping[str, object]) -> NucleiOptions:
    """Raises `ValueError`, with a message for the user."""
    for key in table:
        if key not in _KEYS:
            raise ValueError(f"unknown setting {quoted(key)} for nuclei; it has {either(_KEYS, 'and')}")
    guards, sharers = table.get("guard-error-header", False), table.get("share-requests", "all")
    if not isinstance(guards, bool):
        raise ValueError("`guard-error-header` must be true or false")
    if not isinstance(sharers, str) or sharers not in _SHARERS:
        raise ValueError(f"`share-requests` must be {either(_SHARERS)}")
    return NucleiOptions(guards, sharers)
