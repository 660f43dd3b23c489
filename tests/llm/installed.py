"""Finds what tests/llm/install puts in the cache."""

from pathlib import Path

import pytest

_CACHE = Path.home() / ".cache" / "policyql"


def installed(name):
    if not (_CACHE / name / ".complete").exists():
        pytest.skip(f"{name} is not installed; run tests/llm/install")
    return _CACHE / name
