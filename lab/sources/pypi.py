"""Packages of PyPI, in a virtual environment of their own."""

import shutil
import sys
from pathlib import Path

from lab.sources import Source, pinned, run_tool
from lab.sources.conda import Conda

_REQUIREMENT = r"(?P<name>[\w.-]+)(\[[\w,-]+\])?==(?P<version>[0-9][\w.]*)"


class PyPI(Source):
    """`PyPI("flask==3.0.3", "werkzeug==3.0.6")`. The first package is the product.

    `python="3.9.23"` takes that interpreter from conda-forge, for a release that needs an older one.
    """

    def __init__(self, *packages: str, python: str | None = None) -> None:
        super().__init__(*pinned(_REQUIREMENT, packages, "name==version"), packages, python)
        self._packages, self._python = packages, python

    def fetch(self) -> None:
        interpreter = Path(sys.executable).resolve()
        if self._python:
            older = Conda(f"python={self._python}")
            older.install()
            interpreter = older.root / "bin" / "python"
        uv = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
        run_tool(uv, "venv", "--no-project", "--no-python-downloads", "--python", interpreter, self.root)
        # The product cannot write to the cache, so it would compile its modules at every start.
        run_tool(uv, "pip", "install", "--compile-bytecode", "--python", self.root, *self._packages)
