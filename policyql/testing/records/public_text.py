"""The text that a rule spells out itself. A recording gives nothing away by repeating it."""

import html
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from policyql import ir
from policyql.evaluator.trace import texts_of
from policyql.functions.codecs import base64, hex_encode, url_encode
from policyql.functions.text import as_text, lower
from policyql.ir.walk import calls_to, rule_expressions, subexpressions

# What the client and the response names read without the rule's saying so.
_SYNTAX = (
    b"location set-cookie content-type path max-age expires secure https://127.0.0.1 <title></title> true "
    b'false null {}[]":,;=?&%\\ \t\r\n'
)
_DECODERS = ("base64_decode", "hex_decode", "url_decode", "html_decode")
_HEX_ESCAPE = rb"\\x\{([0-9A-Fa-f]{1,5})\}|\\x([0-9A-Fa-f]{2})"
# Fewer letters in a row are found in any rule.
_TELLING_LENGTH = 3
_FILLER_LETTERS = (b"x", b"a")
_UNUSUAL = (*(character.encode() for character in "é中жλ\0"), b"\xff")
# A run of letters and digits, or any other character.
WORD = re.compile(rb"(?s)[A-Za-z0-9]+|[\xc2-\xf4][\x80-\xbf]{1,3}|.")


class PublicText:
    """The constants of a rule, in any letter case and in the encodings that the rule undoes."""

    def __init__(self, rule: ir.Rule, drawn: Iterable[bytes]) -> None:
        """`drawn` are the rule's random values."""
        roots = rule_expressions(rule)
        constants = [each.value for each in subexpressions(*roots) if isinstance(each, ir.Constant)]
        texts = [text for value in constants for text in texts_of(value)]
        if calls_to(("unpack_int",), *roots):
            texts += [form for value in constants if isinstance(value, int) for form in _packed(value)]
        texts += [re.sub(_HEX_ESCAPE, _unescaped, text) for text in texts if rb"\x" in text]
        texts += drawn
        decoded = {call.function for call in calls_to(_DECODERS, *roots)}
        texts += [form for text in texts for form in _encodings(text, decoded)]
        spelled = b"\n".join([*dict.fromkeys(texts), _SYNTAX])
        self._folded = spelled.lower() + lower(spelled)
        # Every class in a pattern accepts one of these, unless it is very unusual.
        self.characters = (*(bytes([byte]) for byte in sorted(set(spelled)) if byte < 0x80), *_UNUSUAL)

    def spells(self, text: bytes) -> bool:
        return (text if as_text(text) is None else lower(text)) in self._folded

    def explains(self, text: bytes) -> bool:
        """Whether the text is put together from the rule's words, as `colour` is from `colou?r`."""
        unspelled = [word for word in WORD.finditer(text) if not self.spells(word[0])]
        if not all(word[0].isalnum() for word in unspelled):
            return False
        letters = [position for word in unspelled for position in range(*word.span())]
        strays = (position for position in letters if not self._is_in_spelled_stretch(text, position))
        return len(list(islice(strays, _TELLING_LENGTH))) < _TELLING_LENGTH

    def _is_in_spelled_stretch(self, text: bytes, position: int) -> bool:
        """The text may have been cut out of a word at a letter that is also a filler: `priv`, `a`, `te`."""
        reach = _TELLING_LENGTH - 1
        before, after = text[max(0, position - reach) : position], text[position : position + 1 + reach]
        for filler in _FILLER_LETTERS:
            around = (filler + before)[-reach:] + (after + filler)[: reach + 1]
            if any(self.spells(around[at : at + reach + 1]) for at in range(len(around) - reach)):
                return True
        return False


def base64_forms(text: bytes) -> list[bytes]:
    """What the base64 of any longer text holds, for each of the three alignments of `text` in it."""
    forms = []
    for before in range(3):
        # A digit holds 6 bits. Those at either end also hold bits of the neighbours, and are left out.
        first, end = math.ceil(before * 8 / 6), (before + len(text)) * 8 // 6
        forms.append(base64(bytes(before) + text)[first:end])
    return forms


def _encodings(text: bytes, decoders: set[str]) -> Iterator[bytes]:
    """What the rule's decoders turn into the text."""
    if "base64_decode" in decoders:
        yield from base64_forms(text)
    if "hex_decode" in decoders:
        yield hex_encode(text)
    if "url_decode" in decoders:
        yield url_encode(text)
    if "html_decode" in decoders:
        yield html.escape(text.decode("latin-1")).encode("latin-1") + b"&#39;&apos;"


def _packed(number: int) -> list[bytes]:
    """The bytes that `unpack_int` reads as this number, in either order."""
    packed = (number % 2**64).to_bytes(8)
    return [packed, packed[::-1]]


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return chr(int(escape[1] or escape[2], 16)).encode(errors="ignore")
