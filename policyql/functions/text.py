"""Functions on text."""

from policyql import effort
from policyql.functions.patterns import extract, valid_text

WHITE_SPACE = b" \t\n\v\f\r"
# A header whose value holds one of these is never sent.
HEADER_CONTROLS = rb"[\x00-\x08\x0a-\x1f\x7f]"
TITLE_PATTERN = rb"(?is)<title[^>]*>(.*?)</title>"


def as_text(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def lower(data: bytes) -> bytes:
    """Maps one character to one, as Go does; Python's own mapping may expand or look at context."""
    if data.isascii():
        return data.lower()
    return valid_text(data).replace("İ", "i").replace("Σ", "σ").lower().encode()


def upper(data: bytes) -> bytes:
    if data.isascii():
        return data.upper()
    text = valid_text(data)
    characters = set(text)
    effort.spend_on(characters, 64)
    return text.translate({ord(character): _upper_character(character) for character in characters}).encode()


def _upper_character(character: str) -> str:
    return next(form for form in (character.upper(), character.title(), character) if len(form) == 1)


def trim(data: bytes) -> bytes:
    return data.strip(WHITE_SPACE)


def replace(data: bytes, old: bytes, new: bytes) -> bytes:
    return data.replace(old, new) if old else data


def substr(data: bytes, start: int, length: int) -> bytes:
    return data[start : start + length] if start >= 0 and length > 0 else b""


def crlf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def title_of(body: bytes) -> bytes:
    return trim(extract(body, TITLE_PATTERN))
