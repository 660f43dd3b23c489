"""Mistakes in single texts, which rules and templates share."""

import re
from collections.abc import Iterator

ADDED_WORD = "unheard-of"
_PATTERN_EDITS = (
    (r"\\d|\[0-9\]", "[a-f]"),
    (r"(?<=[\])dwsS.])\+", "*"),
    (r"(?<=[\])dwsS.])\*", "+"),
    (r"^\(\?i\)", ""),
    (r"\\\.", "."),
    (r"(?<=[a-z]{2})[a-z](?=[a-z]{2})", "Q"),
    (r"\|[\w ]+(?=\))", ""),
)


def wrong_words(word: str) -> Iterator[str]:
    """Longer, shorter, misspelt, and in the other letter case."""
    yield word + "x"
    if len(word) > 2:
        yield word[:-1]
        yield word[: len(word) // 2] + "q" + word[len(word) // 2 :]
    if word.swapcase() != word:
        yield word.swapcase()


def wrong_patterns(pattern: str) -> Iterator[str]:
    for old, new in _PATTERN_EDITS:
        if (edited := re.sub(old, lambda _, text=new: text, pattern, count=1)) != pattern:
            yield edited


def wrong_status(status: int) -> int:
    return 201 if status == 200 else 200


def wrong_versions(version: str) -> Iterator[str]:
    """The last number goes one up, and one down."""
    if last := re.search(r"\d+(?=\D*$)", version):
        numbers = [number for number in (int(last[0]) + 1, int(last[0]) - 1) if number >= 0]
        yield from (f"{version[: last.start()]}{number}{version[last.end() :]}" for number in numbers)


def other_method(method: str) -> str:
    return "POST" if method.upper() == "GET" else "PUT" if method.upper() == "POST" else "GET"
