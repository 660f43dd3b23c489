"""Spelling values as literals that read back as the same bytes and hide nothing from a reader."""

import re

from policyql import effort

# Letters and marks that Unicode counts as printable but that draw nothing.
_BLANK_GLYPHS = (
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_VISIBLE_ASCII = frozenset(map(chr, range(0x20, 0x7F)))
_NAMED_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def string_literal(value: bytes) -> str:
    """Any bytes as a one-line literal: in backticks if that saves escapes, or else in quotes."""
    raw = raw_literal(value) if b'"' in value or b"\\" in value else None
    return raw or f'"{escape_quoted(value)}"'


def raw_literal(value: bytes) -> str | None:
    """None if backticks cannot hold the value."""
    text = _decoded(value)
    return f"`{text}`" if "`" not in text and _is_visible(text) else None


def escape_quoted(value: bytes) -> str:
    """The value as it stands between double quotes."""
    return reveal(_decoded(value).replace("\\", "\\\\").replace('"', '\\"'))


def escape_block(value: bytes) -> str:
    """The value as it stands between triple quotes, before `block_lines`."""
    return reveal(_decoded(value).replace("\\", "\\\\").replace('"""', '\\"\\"\\"'), keep="\n")


def block_lines(escaped: str) -> list[str]:
    """Lines that survive being indented, and an editor that trims their ends."""
    lines = [
        line[:-1] + _escape(line[-1]) if line.endswith((" ", "\t")) else line for line in escaped.split("\n")
    ]
    margins = {line[0] for line in lines if line}
    if margins in ({" "}, {"\t"}):
        # The parser would take a margin that all lines share for indentation.
        first = next(index for index, line in enumerate(lines) if line)
        lines[first] = _escape(lines[first][0]) + lines[first][1:]
    return lines


def reveal(text: str, keep: str = "") -> str:
    """Escapes every character that cannot be seen, but for those in `keep`."""
    if _is_visible(text):
        return text
    characters = set(text)
    effort.spend_on(characters, 64)
    doubtful = characters.difference(_VISIBLE_ASCII, keep)
    escapes = {ord(char): _escape(char) for char in doubtful if not _is_visible(char)}
    return text.translate(escapes)


def duration_literal(milliseconds: int) -> str:
    """Uses the largest unit that divides the duration."""
    if milliseconds % 1000:
        return f"{milliseconds}ms"
    seconds = milliseconds // 1000
    return f"{seconds}s" if seconds % 60 or not seconds else f"{seconds // 60}m"


def _decoded(value: bytes) -> str:
    effort.spend_on(value, 8)
    return value.decode("utf-8", "surrogateescape")


def _is_visible(text: str) -> bool:
    return text.isprintable() and (text.isascii() or not re.search(_BLANK_GLYPHS, text))


def _escape(char: str) -> str:
    code = ord(char)
    if char in _NAMED_ESCAPES:
        return _NAMED_ESCAPES[char]
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # ASCII, or a byte that is not UTF-8
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{{{code:x}}}"
