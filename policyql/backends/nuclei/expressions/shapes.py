"""What a string may hold at scan time. A defensive form is emitted only where the shape calls for it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.functions.table import LOWER_CASE_LETTERS
from policyql.functions.text import as_text
from policyql.ir.walk import constant_number, constant_text
from policyql.regex.extraction import extracted_bytes

_DIGITS = b"0123456789"
_ALPHANUMERIC = _DIGITS + LOWER_CASE_LETTERS + LOWER_CASE_LETTERS.upper()
_HOST = _ALPHANUMERIC + b".-_:[]"
_HIGH = frozenset(range(128, 256))
CONTROLS = bytes([*range(9), *range(10, 32), 127])


class Shape(NamedTuple):
    alphabet: frozenset[int]
    first: frozenset[int]
    may_be_empty: bool
    # Whether a `%` may lack its two hex digits.
    stray_percent: bool
    valid_utf8: bool

    def may_hold(self, data: bytes) -> bool:
        """Whether any of these bytes may occur."""
        return not self.alphabet.isdisjoint(data)

    @property
    def is_ascii(self) -> bool:
        return self.alphabet.isdisjoint(_HIGH)

    @property
    def is_inert(self) -> bool:
        """Whether it is sure to hold none of nuclei's markers: `{{`, `%7B%7B` and `§`."""
        return not self.may_hold(b"{%\xa7")


def made_of(alphabet: Iterable[int], may_be_empty: bool = True) -> Shape:
    found = frozenset(alphabet)
    return Shape(found, found, may_be_empty, ord("%") in found, found.isdisjoint(_HIGH))


ANYTHING = made_of(range(256))
CALLBACK_HOST = made_of(_ALPHANUMERIC + b".-:", False)


def of_constant(data: bytes) -> Shape:
    stray = re.search(rb"%(?![0-9A-Fa-f]{2})", data) is not None
    return Shape(frozenset(data), frozenset(data[:1]), not data, stray, as_text(data) is not None)


def one_of(shapes: Sequence[Shape]) -> Shape:
    return Shape(
        frozenset().union(*(shape.alphabet for shape in shapes)),
        frozenset().union(*(shape.first for shape in shapes)),
        any(shape.may_be_empty for shape in shapes),
        any(shape.stray_percent for shape in shapes),
        all(shape.valid_utf8 for shape in shapes),
    )


def joined(shapes: Sequence[Shape]) -> Shape:
    if len(shapes) == 1:
        return shapes[0]
    solid = next((i for i, shape in enumerate(shapes) if not shape.may_be_empty), len(shapes))
    first = one_of(shapes[: solid + 1]).first
    return one_of(shapes)._replace(first=first, may_be_empty=solid == len(shapes))


def shape_of(expression: ir.Expression, variable: Callable[[str], Shape]) -> Shape:
    """For a type other than string, the shape of its text."""
    if expression.type is not ir.Type.STRING:
        return made_of(_ALPHANUMERIC + b".-", expression.type is ir.Type.VERSION)
    match expression:
        case ir.Constant(bytes(value)):
            return of_constant(value)
        case ir.Variable():
            return variable(expression.name)
        case ir.Concat():
            return joined([shape_of(part, variable) for part in expression.parts])
        case ir.Call():
            return _of_call(expression, [shape_of(argument, variable) for argument in expression.arguments])
    return ANYTHING


def _of_call(call: ir.Call, arguments: list[Shape]) -> Shape:
    subject = arguments[0] if arguments else ANYTHING
    match call.function:
        case "md5" | "sha1" | "sha256":
            return made_of(_ALPHANUMERIC, False)
        case "hex":
            return made_of(_ALPHANUMERIC, subject.may_be_empty)
        case "base64":
            return made_of(_ALPHANUMERIC + b"+/=", subject.may_be_empty)
        case "url_encode":
            return made_of(_ALPHANUMERIC + b"-_.!~*'()%", subject.may_be_empty)._replace(stray_percent=False)
        case "string":
            return made_of(_DIGITS + b"-", False)
        case "lower" | "upper":
            letters = bytes(subject.alphabet).swapcase()
            wider = frozenset() if subject.is_ascii else _HIGH.union(_ALPHANUMERIC)
            return made_of(subject.alphabet.union(letters, wider), subject.may_be_empty)._replace(
                valid_utf8=True
            )
        case "trim" | "substr":
            return made_of(subject.alphabet)
        case "replace":
            return made_of(
                subject.alphabet | arguments[2].alphabet, subject.may_be_empty or arguments[2].may_be_empty
            )
        case "crlf":
            return made_of(subject.alphabet.union(b"\r" * subject.may_hold(b"\n")), subject.may_be_empty)
        case "extract":
            found = extracted_bytes(constant_text(call.arguments[1]) or b"")
            return made_of(subject.alphabet if found is None else subject.alphabet & found)
        case "or_else":
            return one_of(arguments)._replace(may_be_empty=all(shape.may_be_empty for shape in arguments))
        case "json":
            return ANYTHING._replace(valid_utf8=True)
        case "header" | "content_type":
            return made_of(ANYTHING.alphabet.difference(b"\r\n"))
        case "random_string":
            alphabet = constant_text(call.arguments[1]) if len(arguments) > 1 else None
            return made_of(alphabet or LOWER_CASE_LETTERS, not constant_number(call.arguments[0]))
        case "target_scheme" | "target_host" | "target_hostname":
            return made_of(_HOST, False)
        case "target_url":
            return made_of(_HOST + b"/~!$&'()*+,;=@", False)
        case "callback_host":
            return CALLBACK_HOST
    return ANYTHING
