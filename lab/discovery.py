"""Finds declarations by importing every module of a folder, so that no file has to list them."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import TypeVar

_Declared = TypeVar("_Declared")


def declared_in(package: str, kind: type[_Declared]) -> Iterator[tuple[str, _Declared]]:
    """Each value of that kind at the top level of a module, with the module's name."""
    for found in iter_modules(import_module(package).__path__):
        for value in vars(import_module(f"{package}.{found.name}")).values():
            if isinstance(value, kind):
                yield found.name, value
