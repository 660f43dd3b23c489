"""Spells bytes in nuclei's expression language (its "DSL") so that nuclei reads back the same bytes."""

import re

from policyql.functions.codecs import percent_encode
from policyql.functions.shapes import Shape
from policyql.functions.text import as_text

# nuclei swaps this for a fresh host name before it evaluates a request.
CALLBACK_MARKER = '"{{interactsh-url}}"'
# nuclei takes this for the start of a placeholder, even percent-encoded.
OPENER = rb"(?:\{|%7[Bb|]){2}"
# Also its other markers, the word that makes it wait for callbacks, and text that it would parse as a date.
_MISREAD = OPENER + rb"|\}\}|\xc2\xa7|(?i:interactsh)|\A(?=(?s:.{0,40})\Z)(?:.*\d:\d\d|\d{4}-\d\d-\d\d)"
# nuclei tries these braces as the end of an earlier placeholder, and crashes on the backslash.
BACKSLASH_BEFORE_CLOSER = rb"\\(?=\}\})"


def is_printable(data: bytes, controls: bytes = b"") -> bool:
    text = as_text(data)
    return text is not None and text.translate(dict.fromkeys(controls)).isprintable()


def has_marker(data: bytes) -> bool:
    return re.search(OPENER + rb"|\xc2\xa7", data) is not None


def is_inert(shape: Shape) -> bool:
    """Whether such a string is sure to hold none of nuclei's markers: `{{`, `%7B%7B` and `§`."""
    return not shape.may_hold(b"{%\xa7")


def string(data: bytes) -> str:
    if not re.search(_MISREAD, data):
        if is_printable(data):
            return quote(data.decode())
        if is_printable(data, b"\t\r\n") and data.strip():
            return call("url_decode", quote(percent_encode(data, rb"[\t\r\n%]").decode()))
    return call("hex_decode", quote(data.hex()))


def quote(text: str) -> str:
    """Only for text that is known to be harmless; `string` takes any."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def number(value: int) -> str:
    return f"({value})" if value < 0 else str(value)


def call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(arguments)})"


def choice(condition: str, then: str, otherwise: str) -> str:
    return f"({condition} ? {then} : {otherwise})"


def substitution(subject: str, pattern: str, replacement: str) -> str:
    return call("replace_regex", subject, string(pattern.encode()), quote(replacement))
