"""Ranges of ints, and reading ints and versions out of text."""

import re
from typing import NamedTuple

from policyql import effort

# `int` saturates here, so that a few of its results can be added without passing 2^53.
INT_CEILING = 10**15
# Both scanners hold a version's part in 64 bits.
VERSION_PART_DIGITS = 18
# More would pass 2^53.
UNPACKED_BYTES = 6


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def union(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def covers(self, other: "Range") -> bool:
        return self.low <= other.low and other.high <= self.high


def to_int(data: bytes) -> int:
    if not data.removeprefix(b"-").isdigit():
        return 0
    digits = data.removeprefix(b"-").lstrip(b"0")
    magnitude = INT_CEILING if len(digits) > 15 else int(digits or b"0")
    return -magnitude if data.startswith(b"-") else magnitude


def to_string(number: int) -> bytes:
    return b"%d" % number


def pack_int(number: int, size: int, order: bytes = b"big") -> bytes:
    """The lowest `size` bytes, so a negative number is in two's complement."""
    packed = (number % (1 << 8 * size)).to_bytes(size)
    return packed[::-1] if order == b"little" else packed


def unpack_int(data: bytes, order: bytes = b"big") -> int:
    if len(data) > UNPACKED_BYTES:
        return 0
    return int.from_bytes(data[::-1] if order == b"little" else data)


def to_version(data: bytes) -> bytes:
    effort.spend_on(data, 8)
    match = re.search(rb"[0-9]++(?:\.[0-9]++)*+", data)
    if match is None or any(len(part) > VERSION_PART_DIGITS for part in match[0].split(b".")):
        return b""
    return match[0]


def version_key(version: bytes) -> tuple[int, ...]:
    """Orders versions, with missing parts as 0. The version must not be empty."""
    effort.spend_on(version, 8)
    parts = [int(part) for part in version.split(b".")]
    while parts and parts[-1] == 0:
        parts.pop()
    return tuple(parts)
