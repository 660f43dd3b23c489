"""However a character is spelled, the least text that matches a pattern holds that character."""

import pytest

from policyql.functions.patterns import matches
from policyql.lints.regex_outline import outline


@pytest.mark.parametrize("spelling", [r"\{:03o}", r"\x{:02x}", r"\x{{{:x}}}"])
@pytest.mark.parametrize("text", [b"admin", b"log in\n", b"a.b(7)"])
def test_an_escape_stands_for_its_character(spelling: str, text: bytes) -> None:
    pattern = "".join(map(spelling.format, text)).encode()
    assert matches(text, pattern)
    assert outline(pattern).text == text
