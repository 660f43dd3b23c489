"""Source text, positions in it, and decoding of files as people save them."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

# Far more characters than any file may hold.
FILE_STRIDE = 2**32


class Span(NamedTuple):
    """A range of characters in one file; `end` is excluded.

    Each file has its own stretch of offsets, so a span knows its file and is still two plain numbers. The
    file that is being compiled is number 0, and its spans index `Source.text` directly. Character 7 of file 2
    is at `2 * FILE_STRIDE + 7`. A `SourceMap` gives out the numbers.
    """

    start: int
    end: int

    @property
    def file(self) -> int:
        return self.start // FILE_STRIDE

    def in_file(self, file: int) -> "Span":
        """The same characters of the file with that number."""
        base = file * FILE_STRIDE
        return Span(base + self.start % FILE_STRIDE, base + self.end % FILE_STRIDE)

    def to(self, last: "Span") -> "Span":
        """From the start of this one to the end of `last`, if that comes later in the same file."""
        return Span(self.start, last.end) if 0 <= last.end - self.start < FILE_STRIDE // 2 else self


NOWHERE = Span(0, 0)
# Takes a pair, and skips the Python-level constructor; the parser makes one for nearly every token.
make_span: Callable[[tuple[int, int]], Span] = partial(tuple.__new__, Span)


class Source:
    """A named text with no byte-order mark and only LF line breaks."""

    def __init__(self, text: str, name: str = "<string>") -> None:
        text = text.removeprefix("\ufeff")
        self.text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        self.name = name

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *map(re.Match.end, re.finditer("\n", self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """Line and column, both counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int:
        """The inverse of `position`, clamped to the line and to the text."""
        if line > len(self._line_starts):
            return len(self.text)
        start, end = self.line_span(max(line, 1))
        return min(start + max(column, 1) - 1, end)

    def line_span(self, line: int) -> Span:
        """A line without its line break."""
        starts = self._line_starts
        return Span(starts[line - 1], starts[line] - 1 if line < len(starts) else len(self.text))

    def __getitem__(self, span: Span) -> str:
        return self.text[span.start : span.end]


class SourceMap:
    """The files that the spans of one compilation can point into."""

    def __init__(self, main: Source) -> None:
        self.main = main
        self._included: list[tuple[Source, Span | None]] = []

    def include(self, source: Source, used_at: Span) -> int:
        """Numbers a text that the code at `used_at` brings in. Each use gets a number of its own."""
        self._included.append((source, used_at))
        return len(self._included)

    def add_peer(self, source: Source) -> int:
        """Numbers a text that stands for itself, as a template does beside the file of its tests."""
        self._included.append((source, None))
        return len(self._included)

    def knows(self, span: Span) -> bool:
        """False for a span that another compilation numbered, in a text that this one never brought in."""
        return span.file <= len(self._included)

    def source_of(self, span: Span) -> Source:
        return self._included[span.file - 1][0] if span.file else self.main

    def text(self, span: Span) -> str:
        return self.source_of(span)[span.in_file(0)]

    def outermost_use(self, span: Span) -> Span:
        """The place in the main file or a peer that a span was brought in by, or else the span itself."""
        while span.file and (used_at := self._included[span.file - 1][1]):
            span = used_at
        return span


class EncodingError(ValueError):
    """The bytes are not Unicode text. `before` is the text up to the fault."""

    def __init__(self, message: str, before: str = "") -> None:
        super().__init__(message)
        self.before = before


# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def detect_encoding(data: bytes) -> str:
    """The Unicode encoding of a file. Decoding with it keeps a byte-order mark as U+FEFF."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Rules start with ASCII, so unmarked UTF-16 shows as a zero in every other byte.
    if len(data) >= 4 and len(data) % 2 == 0:
        zeros = [byte == 0 for byte in data[:4]]
        if zeros[:2] == [False, True] and not all(zeros[2:]):
            return "utf-16-le"
        if zeros[:2] == [True, False]:
            return "utf-16-be"
    return "utf-8"


def decode(data: bytes, name: str) -> Source:
    encoding = detect_encoding(data)
    try:
        return Source(data.decode(encoding), name)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding)
        if b"\0" in data and encoding == "utf-8":
            raise EncodingError("the file holds binary data, not text", before) from None
        label = encoding.upper().removesuffix("-LE").removesuffix("-BE")
        message = f"the file's encoding is not {label}: byte 0x{data[error.start]:02x} is not valid here"
        raise EncodingError(message, before) from None


def encode_like(original: bytes, text: str) -> bytes:
    """Encodes an edited text as the original file was: same encoding, mark and line breaks."""
    encoding = detect_encoding(original)
    before = original.decode(encoding)
    if before.count("\r\n") * 2 > before.count("\n"):
        text = text.replace("\n", "\r\n")
    elif "\r" in before and "\n" not in before:
        text = text.replace("\n", "\r")
    return (("\ufeff" if before.startswith("\ufeff") else "") + text).encode(encoding)


YAML_SUFFIXES = (".yaml", ".yml")
# `acme.tests.pql` holds the tests of `acme.yaml`.
TESTS_SUFFIX = ".tests.pql"


def looks_like_yaml(source: Source) -> bool:
    """The file's extension decides; without a known one, the first line that is not a comment does."""
    name = source.name.lower()
    if name.endswith((".pql", *YAML_SUFFIXES)):
        return name.endswith(YAML_SUFFIXES)
    return re.match(r"(?:\s++|#.*+)*+(?:---|%YAML|(?!rule\b)[\w-]+:\s)", source.text) is not None
