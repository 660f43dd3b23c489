"""Writes a document as YAML in which every string reads back as the same string."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from policyql import effort

# Plain only when no YAML 1.1 or 1.2 reader could take it for a number, date, boolean or structure.
_PLAIN = re.compile(
    r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_/(^$](?:[!-9;-~]|:(?=[!-~])| (?![ #]))*+(?<! )\Z"
)
_SHORT_KEY = 32


# By key: given the mapping that holds it, gives one line to write above that key, or nothing.
Comments = Mapping[str, Callable[[dict[str, Any]], str]]


class _Page(NamedTuple):
    write: Callable[[str], None]
    comments: Comments


def to_yaml(document: dict[str, Any], comments: Comments | None = None) -> str:
    """Keys keep their order. Values are dicts, lists, strings, ints and booleans."""
    if effort.is_counted():
        _spend_on_writing(document)
    lines: list[str] = []
    _write_mapping(document, "", "", _Page(lines.append, comments or {}))
    return "".join(lines)


def _spend_on_writing(value: object) -> None:
    effort.spend(8 * len(value) if isinstance(value, str) else 0)
    if isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            _spend_on_writing(inner)


def _write_mapping(mapping: dict[str, Any], first: str, indent: str, page: _Page) -> None:
    deeper = indent + "  "
    for key, value in mapping.items():
        if key in page.comments and (comment := page.comments[key](mapping)):
            page.write(f"{first.removesuffix('- ')}# {comment}\n")
        written = _short_key(key) if len(key) <= _SHORT_KEY else _one_line(key)
        _write_value(value, f"{first}{written}:", deeper, page)
        first = indent


def _write_value(value: object, lead: str, indent: str, page: _Page) -> None:
    write = page.write
    if isinstance(value, str):
        is_block = "\n" in value and _fits_block(value)
        write(f"{lead} {_block(value, indent) if is_block else _one_line(value)}\n")
    elif isinstance(value, dict) and value:
        write(f"{lead}\n")
        _write_mapping(value, indent, indent, page)
    elif isinstance(value, list) and value:
        write(f"{lead}\n")
        for item in value:
            if isinstance(item, dict) and item:
                _write_mapping(item, f"{indent}- ", indent + "  ", page)
            else:
                _write_value(item, f"{indent}-", indent + "  ", page)
    elif isinstance(value, int | dict | list):
        write(f"{lead} {str(value).lower()}\n")
    elif isinstance(value, float):
        # YAML 1.1 reads `4e-05` as a string.
        digits = repr(value)
        write(f"{lead} {digits if '.' in digits else digits.replace('e', '.0e')}\n")
    else:
        raise TypeError(f"cannot write {type(value).__name__} as YAML")


def _fits_block(text: str) -> bool:
    """Whether a text of several lines reads back the same from a `|` block."""
    return (
        text[0] not in " \n"
        and not text.endswith(("\n\n", " "))
        and " \n" not in text
        and text.replace("\n", "").isprintable()
    )


def _block(text: str, indent: str) -> str:
    lines = [indent + line if line else "" for line in text.removesuffix("\n").split("\n")]
    return "\n".join(["|" if text.endswith("\n") else "|-", *lines])


def _one_line(text: str) -> str:
    if _PLAIN.match(text):
        return text
    if not text.isprintable():
        return '"' + "".join(map(_escape, text)) + '"'
    if '"' in text or "\\" in text:
        return "'" + text.replace("'", "''") + "'"
    return f'"{text}"'


# The same few keys stand in every document.
_short_key = lru_cache(256)(_one_line)


def _escape(character: str) -> str:
    if character == '"':
        return '\\"'
    return character if character.isprintable() and character != "\\" else ascii(character)[1:-1]
