"""Finds grammar/, targets/ and rules/: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def resource_path(name: str) -> Path:
    """The location of a shipped file or folder, such as `grammar/policyql.lark`."""
    packaged = _PACKAGE / "data" / name
    return packaged if packaged.exists() else _PACKAGE.parent / name


def read_resource(name: str) -> str:
    return resource_path(name).read_text(encoding="utf-8")
