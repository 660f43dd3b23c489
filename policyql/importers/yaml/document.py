"""YAML values with their positions, read as leniently as the scanners read them."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TypeAlias, TypeVar

from policyql.diagnostics import closest, either, quoted
from policyql.importers.refusal import RefusalError, malformed
from policyql.source import Span, make_span

_Option = TypeVar("_Option", bound=str)
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_FLAGS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
# Finding a piece costs a search, so these keep the work linear in the size of a scalar.
_LONGEST_LOCATED = 300
_MOST_REPEATS = 250
_FURTHEST_LOCATED = 20_000


class Scalar:
    """Always text, as in a Go string field: `1.10` stays "1.10". `plain` means that it had no quotes."""

    __slots__ = ("plain", "source", "span", "text")

    def __init__(self, text: str, plain: bool, span: Span, source: str) -> None:
        self.text = text
        self.plain = plain
        self.span = span
        self.source = source

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in _NULLS

    def locate(self, start: int, end: int) -> Span:
        """Where a piece of the value was written, or the whole scalar if escapes or folding hide it."""
        if not 0 < end - start <= _LONGEST_LOCATED or start > _FURTHEST_LOCATED:
            return self.span
        piece = self.text[start:end]
        earlier_copies = min(self.text.count(piece, 0, start), _MOST_REPEATS)
        found = self.span.start - 1
        # Indentation and escapes shift the offsets, but the n-th occurrence is still the n-th.
        for _ in range(earlier_copies + 1):
            if (found := self.source.find(piece, found + 1, self.span.end)) < 0:
                return self.span
        return make_span((found, found + len(piece)))

    def locate_text(self, piece: str) -> Span:
        start = self.text.find(piece, 0, _FURTHEST_LOCATED)
        return self.span if start < 0 else self.locate(start, start + len(piece))

    def integer(self) -> int:
        digits = self.text.strip()
        # YAML has more spellings of a number, and Go takes them for a whole one.
        if self.plain and re.fullmatch(r"0x[0-9A-Fa-f]{1,15}", digits):
            return int(digits, 16)
        if self.plain and not digits.isdigit():
            digits = re.sub(r"^\+|_|\.0*$", "", digits)
        if len(digits) > 18 or not re.fullmatch("-?[0-9]+", digits):
            raise malformed(self.span, f"expected a whole number, found {quoted(self.text)}")
        return int(digits)


class Sequence:
    __slots__ = ("items", "span")

    def __init__(self, items: list[Value], span: Span) -> None:
        self.items = items
        self.span = span


class YamlMapping:
    """A key whose value is null counts as absent."""

    __slots__ = ("keys", "span", "values")

    def __init__(self, span: Span) -> None:
        self.keys: dict[str, Scalar] = {}
        self.values: dict[str, Value] = {}
        self.span = span

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def span_of(self, key: str) -> Span:
        """Where the key was written; failing that, the first key."""
        written = self.keys.get(key) or next(iter(self.keys.values()), self)
        return written.span

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self.values:
                raise malformed(self.span_of(key), f"the key `{key}` is missing")

    def allow_only(self, known: Collection[str]) -> None:
        for key, written in self.keys.items():
            if key not in known:
                guess = closest(key, known)
                help = f"did you mean `{guess}`?" if guess else "remove it: its effect cannot be known"
                raise RefusalError("unknown-key", written.span, f"unknown key {quoted(key)}", help)

    def scalar(self, key: str) -> Scalar | None:
        return as_scalar(self.values[key]) if key in self.values else None

    def required(self, key: str) -> Scalar:
        self.require(key)
        return as_scalar(self.values[key])

    def text(self, key: str, default: str = "") -> str:
        return as_scalar(self.values[key]).text if key in self.values else default

    def integer(self, key: str) -> int:
        return as_scalar(self.values[key]).integer() if key in self.values else 0

    def flag(self, key: str, default: bool = False) -> bool:
        if key not in self.values:
            return default
        value = as_scalar(self.values[key])
        if (flag := _FLAGS.get(value.text.lower())) is None:
            raise malformed(value.span, f"expected `true` or `false`, found {quoted(value.text)}")
        return flag

    def choice(self, key: str, options: tuple[_Option, ...]) -> _Option:
        """The first option is the default."""
        chosen = self.text(key).strip().lower() or options[0]
        for option in options:
            if option == chosen:
                return option
        message = f"{quoted(chosen)} is not a valid `{key}`"
        raise malformed(self.values[key].span, message, f"write {either(options)}")

    def listed(self, key: str) -> list[Value]:
        """A lone value stands for a list of one."""
        value = self.values.get(key)
        if value is None:
            return []
        return value.items if isinstance(value, Sequence) else [value]

    def scalars(self, key: str) -> list[Scalar]:
        return [as_scalar(item) for item in self.listed(key)]

    def mappings(self, key: str) -> list[YamlMapping]:
        return [as_mapping(item) for item in self.listed(key)]

    def mapping(self, key: str) -> YamlMapping:
        return as_mapping(self.values[key]) if key in self.values else YamlMapping(self.span)

    def entries(self) -> list[tuple[Scalar, Scalar]]:
        """Every key with its value as text, where null is the empty text."""
        return [
            (key, self.scalar(name) or Scalar("", False, key.span, key.source))
            for name, key in self.keys.items()
        ]


Value: TypeAlias = Scalar | Sequence | YamlMapping


def as_scalar(value: Value) -> Scalar:
    if not isinstance(value, Scalar):
        help = "put the text in quotes: YAML reads a leading `{` or `[`, and `: `, as structure"
        raise malformed(value.span, "expected text, found a list or a map", help)
    return value


def as_mapping(value: Value) -> YamlMapping:
    if not isinstance(value, YamlMapping):
        raise malformed(value.span, "expected a map of keys and values")
    return value


def to_bytes(text: str) -> bytes:
    """The bytes of a `!!binary` scalar that are not UTF-8 travel as surrogate escapes."""
    return text.encode("utf-8", "surrogateescape")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
