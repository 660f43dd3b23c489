"""The language's types and the Python values that stand for them."""

from enum import StrEnum
from typing import TypeAlias


class Type(StrEnum):
    BOOL = "bool"
    INT = "int"
    STRING = "string"
    DURATION = "duration"
    VERSION = "version"


# A string is bytes, a duration is whole milliseconds, and a version is its dotted digits as bytes
# (empty when the text held none).
Value: TypeAlias = bool | int | bytes

INT_MIN = -(2**63)
INT_MAX = 2**63 - 1
