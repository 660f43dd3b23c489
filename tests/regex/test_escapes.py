"""However a character is spelled, the least text that matches a pattern holds that character."""

import pytest

from policyql.functions.patterns import matches
from policyql.lints.regex_outline import outline
from tests.lints.helpers import codes, step


@pytest.mark.parametrize("spelling", [r"\{:03o}", r"\x{:02x}", r"\x{{{:x}}}"])
@pytest.mark.parametrize("text", [b"admin", b"log in\n", b"a.b(7)"])
def test_an_escape_stands_for_its_character(spelling: str, text: bytes) -> None:
    pattern = "".join(map(spelling.format, text)).encode()
    assert matches(text, pattern)
    assert outline(pattern).text == text


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"caf\xe9", "café"),
        (r"caf\351", "café"),
        (r"\x{4e2d}\x{1f600}{2}", "中😀😀"),
        (r"[\xe9][é][\.]", "éé."),
    ],
)
def test_the_least_text_is_utf8(pattern: str, text: str) -> None:
    assert matches(text.encode(), pattern.encode())
    assert outline(pattern.encode()).text == text.encode()


@pytest.mark.parametrize("spelling", [r"\{:03o}", r"\x{:02x}", r"[\{:03o}]", r"\Q{:c}\E"])
@pytest.mark.parametrize(("word", "is_common"), [(b"admin", True), (b"Larkspur", False)])
def test_a_word_weighs_the_same_in_escapes(spelling: str, word: bytes, is_common: bool) -> None:
    pattern = "".join(map(spelling.format, word))
    assert ("common-words" in codes(step(f"match body matches `{pattern}`")).split()) is is_common
