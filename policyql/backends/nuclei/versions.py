"""The versions of nuclei that the output is made for. targets/nuclei/versions.json lists them."""

import json

from policyql.resources import read_resource


def tested_versions() -> list[str]:
    """Oldest first, such as `3.10.0`."""
    versions: list[str] = json.loads(read_resource("targets/nuclei/versions.json"))["supported"]
    return versions


def supported_range() -> str:
    """In words, such as `v3.10.0 to v3.11.x`."""
    versions = tested_versions()
    return f"v{versions[0]} to v{_series(versions[-1])}.x"


def is_supported(version: str) -> bool:
    return _series(version) in map(_series, tested_versions())


def _series(version: str) -> str:
    return version.rpartition(".")[0]
