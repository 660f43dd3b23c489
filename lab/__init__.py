"""Proves the rule library on real software. docs/lab.md says how to run it and how to add a product.

This module holds all that a declaration in `lab/products/` needs.
"""

from lab.address import HOST, HOST_NAME, Address
from lab.declaration import Instance, Product
from lab.sandbox import BCRYPT_OF_PASSWORD, PASSWORD, Sandbox
from lab.sources.conda import Conda
from lab.sources.debian import Debian
from lab.sources.go import Go
from lab.sources.maven import Maven
from lab.sources.npm import Npm
from lab.sources.pypi import PyPI

__all__ = [
    "BCRYPT_OF_PASSWORD", "HOST", "HOST_NAME", "PASSWORD", "Address", "Conda", "Debian", "Go", "Instance",
    "Maven", "Npm", "Product", "PyPI", "Sandbox",
]  # fmt: skip
