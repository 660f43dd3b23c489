"""nuclei's functions that a rule lacks, computed while importing."""

import re
from collections.abc import Callable
from functools import partial

from policyql.diagnostics import quoted
from policyql.functions import codecs
from policyql.functions.patterns import PatternError, compile_pattern, valid_text
from policyql.importers.refusal import unsupported_expression
from policyql.importers.values.kinds import check_size
from policyql.source import Span

_LONGEST_NUMBER = 12


def url_encode(data: bytes, everything: bool) -> bytes:
    """Works on characters, so an invalid byte becomes U+FFFD."""
    data = valid_text(data).encode()
    return codecs.percent_encode(data, rb"[^A-Za-z0-9]") if everything else codecs.url_encode(data)


def _count(span: Span, digits: bytes) -> int:
    if not re.fullmatch(rb"\d{1,18}", digits):
        raise unsupported_expression(span, f"expected a whole number, found {quoted(digits)}")
    return int(digits)


def _repeat(span: Span, data: bytes, times: bytes) -> bytes:
    check_size(len(data) * _count(span, times), span)
    return data and data * int(times)


def replace_regex(span: Span, data: bytes, pattern: bytes, replacement: bytes) -> bytes:
    if b"$" in replacement:
        raise unsupported_expression(
            span, "`replace_regex` cannot be imported with a group in its replacement"
        )
    check_size((len(data) + 1) * len(replacement), span)
    try:
        compiled = compile_pattern(pattern)
    except PatternError as error:
        raise unsupported_expression(span, f"the pattern is not valid RE2: {error}") from None
    pieces, done, last_end = [], 0, -1
    for match in compiled.finditer(data):
        # Go skips an empty match that touches the previous one.
        if match.end() > last_end:
            pieces += [data[done : match.start()], replacement]
            done = last_end = match.end()
    return b"".join([*pieces, data[done:]])


def _base64_lines(_: Span, data: bytes) -> bytes:
    encoded = codecs.base64(data)
    return b"\n".join(encoded[start : start + 76] for start in range(0, len(encoded), 76)) + b"\n"


def hmac_digest(span: Span, algorithm: bytes, data: bytes, key: bytes) -> bytes:
    import hmac

    name = algorithm.decode(errors="replace").replace("-", "")
    if name not in ("sha1", "sha256", "sha512"):
        raise unsupported_expression(span, f"`hmac` has no algorithm {quoted(algorithm)}")
    return hmac.new(key, data, name).hexdigest().encode()


def dec_to_hex(span: Span, digits: bytes) -> bytes:
    return b"%x" % _count(span, digits)


def _in_decimal(prefix: bytes, base: int, span: Span, written: bytes) -> bytes:
    digits = written.removeprefix(prefix).lower()
    if not 0 < len(digits) <= _LONGEST_NUMBER or digits.strip(b"0123456789abcdef"[:base]):
        raise unsupported_expression(span, f"{quoted(written)} is not a small number in base {base}")
    return b"%d" % int(digits, base)


# By name: the number of arguments, and a function of the call's span and of them.
FUNCTIONS: dict[str, tuple[int, Callable[..., bytes]]] = {
    "repeat": (2, _repeat),
    "base64py": (1, _base64_lines),
    "reverse": (1, lambda _, data: valid_text(data)[::-1].encode()),
    "removebadchars": (2, lambda _, data, bad: data.translate(None, bad)),
    "hextodec": (1, partial(_in_decimal, b"0x", 16)),
    "octtodec": (1, partial(_in_decimal, b"0o", 8)),
    "bintodec": (1, partial(_in_decimal, b"0b", 2)),
}
