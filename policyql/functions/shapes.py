"""A string's shape: what is known of it before any scan. Backends leave out a guard where the shape allows.

A shape over-approximates: every value that can occur fits it. For `"id=" + md5(body)`:

    joined([of_constant(b"id="), digest(32)])

has the alphabet `id=0-9a-f`, starts with `i`, is exactly 35 bytes long and is valid UTF-8. So it can go into
a query with no encoding. The functions named `after_…` are the `shape` of a row of the built-ins' table.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from policyql.functions.codecs import STRAY_PERCENT
from policyql.functions.numbers import INT_CEILING, VERSION_PART_DIGITS
from policyql.functions.text import as_text

DIGITS = b"0123456789"
HEX_DIGITS = DIGITS + b"abcdef"
LOWER_CASE_LETTERS = b"abcdefghijklmnopqrstuvwxyz"
ALPHANUMERIC = DIGITS + LOWER_CASE_LETTERS + LOWER_CASE_LETTERS.upper()
NON_ASCII = frozenset(range(128, 256))


class Shape(NamedTuple):
    # The bytes that may occur, and those that may come first.
    alphabet: frozenset[int]
    first: frozenset[int]
    least_length: int
    valid_utf8: bool
    # Whether a `%` may lack its two hex digits.
    stray_percent: bool
    # None if there is no bound.
    most_length: int | None = None
    # Whether it is empty or numbers with single dots between them, such as `8` or `8.0.7`.
    is_dotted: bool = False
    # If it is dotted, the most digits in one of the numbers. None if there is no bound.
    most_digits: int | None = None

    def may_hold(self, any_of: Iterable[int]) -> bool:
        return not self.alphabet.isdisjoint(any_of)

    @property
    def may_be_empty(self) -> bool:
        return self.least_length == 0

    @property
    def is_ascii(self) -> bool:
        return self.alphabet.isdisjoint(NON_ASCII)

    def has_numbers_within(self, digits: int) -> bool:
        """Whether it is dotted, and none of its numbers has more digits than this."""
        return self.is_dotted and self.most_digits is not None and self.most_digits <= digits

    def dotted_as(self, other: "Shape") -> "Shape":
        """This shape, with what the other knows about dotted numbers."""
        return self._replace(is_dotted=other.is_dotted, most_digits=other.most_digits)

    def filled(self) -> "Shape":
        """The shape of those values that are not empty."""
        return self._replace(least_length=max(self.least_length, 1))


def made_of(alphabet: Iterable[int], least_length: int = 0) -> Shape:
    """Any sequence of these bytes."""
    found = frozenset(alphabet)
    return Shape(found, found, least_length, found.isdisjoint(NON_ASCII), ord("%") in found)


ANYTHING = made_of(range(256))
TEXT = ANYTHING._replace(valid_utf8=True)
ONE_LINE = made_of(ANYTHING.alphabet.difference(b"\r\n"))
INTEGER = made_of(DIGITS + b"-", 1)
DOTTED_NUMBERS = made_of(DIGITS + b".")._replace(is_dotted=True, most_digits=VERSION_PART_DIGITS)
BOOLEAN = made_of(b"truefalse", 4)
SCHEME = made_of(b"https", 4)
HOST = made_of(ALPHANUMERIC + b".-_:[]", 1)
URL = made_of(HOST.alphabet.union(b"/~!$&'()*+,;=@"), 1)
CALLBACK_HOST = made_of(ALPHANUMERIC + b".-:", 1)


def of_constant(data: bytes) -> Shape:
    stray = b"%" in data and re.search(STRAY_PERCENT, data) is not None
    return Shape(frozenset(data), frozenset(data[:1]), len(data), as_text(data) is not None, stray, len(data))


def is_small_number(shape: Shape) -> bool:
    """Whether it is empty or digits, and too short for `int` to have to cap it."""
    return shape.has_numbers_within(len(str(INT_CEILING - 1))) and not shape.may_hold(b".")


def digest(hex_digits: int) -> Shape:
    return made_of(HEX_DIGITS, hex_digits)._replace(most_length=hex_digits)


def one_of(shapes: Sequence[Shape]) -> Shape:
    """The shape of a value that has any one of these."""
    bounds = _length_bounds(shapes)
    digits = [shape.most_digits for shape in shapes if shape.most_digits is not None]
    return Shape(
        frozenset().union(*(shape.alphabet for shape in shapes)),
        frozenset().union(*(shape.first for shape in shapes)),
        min((shape.least_length for shape in shapes), default=0),
        all(shape.valid_utf8 for shape in shapes),
        any(shape.stray_percent for shape in shapes),
        None if bounds is None else max(bounds, default=0),
        False not in [shape.is_dotted for shape in shapes],
        max(digits, default=0) if len(digits) == len(shapes) else None,
    )


def joined(parts: Sequence[Shape]) -> Shape:
    """The shape of a concatenation."""
    if len(parts) == 1:
        return parts[0]
    first_filled = next((at for at, shape in enumerate(parts) if not shape.may_be_empty), len(parts))
    bounds = _length_bounds(parts)
    return one_of(parts)._replace(
        first=one_of(parts[: first_filled + 1]).first,
        least_length=sum(shape.least_length for shape in parts),
        most_length=None if bounds is None else sum(bounds),
        is_dotted=False,
    )


def _length_bounds(shapes: Sequence[Shape]) -> list[int] | None:
    bounds = [shape.most_length for shape in shapes if shape.most_length is not None]
    return bounds if len(bounds) == len(shapes) else None


def after_cutting(subject: Shape, *_: Shape) -> Shape:
    return made_of(subject.alphabet)


def after_extracting(subject: Shape, extractable: Shape) -> Shape:
    shape = made_of(subject.alphabet & extractable.alphabet)
    return shape.dotted_as(extractable) if extractable.is_dotted else shape


def after_lowering(subject: Shape) -> Shape:
    # The dotted capital I and the Kelvin sign have their lower case in ASCII.
    return _recased(subject, bytes(subject.alphabet).lower(), b"ik")


def after_raising(subject: Shape) -> Shape:
    # The dotless i and the long s have their upper case in ASCII.
    return _recased(subject, bytes(subject.alphabet).upper(), b"IS")


def _recased(subject: Shape, alphabet: bytes, from_non_ascii: bytes) -> Shape:
    if subject.is_ascii:
        return made_of(alphabet, subject.least_length)
    # A character may change the length of its UTF-8.
    widened = made_of(NON_ASCII.union(alphabet, from_non_ascii), min(subject.least_length, 1))
    return widened._replace(valid_utf8=True)


def after_replacing(subject: Shape, old: Shape, new: Shape) -> Shape:
    shape = made_of(subject.alphabet | new.alphabet, min(subject.least_length, new.least_length))
    all_are_text = subject.valid_utf8 and old.valid_utf8 and new.valid_utf8
    return shape._replace(valid_utf8=shape.valid_utf8 or all_are_text)


def after_crlf(subject: Shape) -> Shape:
    alphabet = subject.alphabet.union(b"\r") if subject.may_hold(b"\n") else subject.alphabet
    return made_of(alphabet, subject.least_length)


def after_or_else(subject: Shape, fallback: Shape) -> Shape:
    return one_of([subject.filled(), fallback]) if subject.may_be_empty else subject


def after_base64(subject: Shape) -> Shape:
    return made_of(ALPHANUMERIC + b"+/=", subject.least_length)


def after_hex(subject: Shape) -> Shape:
    return made_of(HEX_DIGITS, subject.least_length * 2)


def after_url_encoding(subject: Shape) -> Shape:
    return made_of(ALPHANUMERIC + b"-_.!~*'()%", subject.least_length)._replace(stray_percent=False)


def after_json_escaping(subject: Shape) -> Shape:
    if not subject.may_hold(b'"\\' + bytes(range(32))):
        return subject
    alphabet = subject.alphabet.difference(range(32)).union(b"\\u", HEX_DIGITS.upper())
    return made_of(alphabet, subject.least_length)._replace(valid_utf8=subject.valid_utf8)


def after_packing(_number: Shape, size: int, _order: bytes = b"") -> Shape:
    return made_of(range(256), size)._replace(most_length=size)


def after_drawing(length: int, alphabet: bytes = LOWER_CASE_LETTERS) -> Shape:
    return made_of(alphabet, length)._replace(most_length=length)
