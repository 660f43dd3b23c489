"""The language's types and the Python values that stand for them."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeAlias


class Type(StrEnum):
    BOOL = "bool"
    INT = "int"
    STRING = "string"
    DURATION = "duration"
    VERSION = "version"
    LIST = "list"


# A string is bytes, a duration is whole milliseconds, and a version is its dotted digits as bytes
# (empty when the text held none). A list holds strings.
Value: TypeAlias = bool | int | bytes | tuple[bytes, ...]

INT_MIN = -(2**63)
INT_MAX = 2**63 - 1

EMPTY_VALUES: Mapping[Type, Value] = {
    Type.BOOL: False,
    Type.INT: 0,
    Type.STRING: b"",
    Type.DURATION: 0,
    Type.VERSION: b"",
    Type.LIST: (),
}
# In `expect`, the list of all that a scanner prints with a finding. A name of the author's wins over it.
EXTRACTED = "extracted"
