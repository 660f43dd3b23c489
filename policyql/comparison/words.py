"""The words that the original YAML looks for, read without the importer so that it cannot hide any."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from policyql.evaluator import Answer
from policyql.evaluator.messages import header_values, without_headers
from policyql.functions.codecs import hex_decode
from policyql.functions.patterns import PatternError, compile_pattern
from policyql.testing.solver.drafts import Piece, header_lines
from policyql.testing.solver.witness import witness

_LITERAL = r"""(?s)"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'"""
_STATUS = r"status(?:_code)?(?:_\d+)? *[=!]= *([2-5]\d\d)\b"
_BODY_PARTS = r"|body(?:_\d+)?|raw|all|response|data"


class Word(NamedTuple):
    """As written, and what it adds to a response: text for a part, or a status."""

    written: bytes
    text: bytes = b""
    part: str = ""
    status: int = 0
    # From a negative matcher: a page that holds it is less likely to match.
    is_unwanted: bool = False

    def added_to(self, answer: Answer) -> Answer:
        if self.status:
            return answer._replace(status=self.status)
        if re.fullmatch(_BODY_PARTS, self.part):
            return answer._replace(body=b"\n".join(filter(None, (answer.body, self.text))))
        name = re.sub(r"_\d+$", "", self.part).replace("_", "-")
        if name in ("header", "all-headers"):
            return answer._replace(headers=(*answer.headers, *header_lines(Piece(self.text))))
        value = b" ".join([*header_values(answer.headers, name), self.text])
        return answer._replace(headers=(*without_headers(answer.headers, name.lower()), (name, value)))


def words_of(document: dict[str, Any]) -> list[Word]:
    words: list[Word] = []
    for rule in document.get("rules", {}).values():
        words += _from_expression(rule.get("expression", ""))
    for block in blocks_of(document):
        for matcher in block.get("matchers") or ():
            is_unwanted = matcher.get("negative") == "true"
            words += [word._replace(is_unwanted=is_unwanted) for word in _from_matcher(matcher)]
    return list(dict.fromkeys(word for word in words if word.status or word.text))


def values_of(document: dict[str, Any]) -> list[Word]:
    """Several texts for each extractor to find."""
    extractors = [each for block in blocks_of(document) for each in block.get("extractors") or ()]
    values = []
    for extractor in extractors:
        for pattern in map(str.encode, listed(extractor.get("regex"))):
            values += [Word(pattern, text, extractor.get("part", "")) for text in texts_matching(pattern, 2)]
        values += [Word(name.encode(), b"w7", name) for name in listed(extractor.get("kval"))]
    return [value for value in values if not value.part.startswith("interactsh")]


def texts_matching(pattern: bytes, most: int) -> list[bytes]:
    """Different texts, of which the first is the plainest. None if the pattern is not valid."""
    try:
        compile_pattern(pattern)
    except PatternError:
        return []
    found = (witness(pattern, b"", variant) or witness(pattern, None, variant) for variant in range(2 * most))
    return list(dict.fromkeys(each.text for each in found if each))[:most]


def blocks_of(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [block for key in ("http", "requests", "tcp", "network") for block in document.get(key) or ()]


def listed(value: Any) -> list[str]:
    return [value] if value and isinstance(value, str) else list(value or ())


def _from_matcher(matcher: dict[str, Any]) -> Iterator[Word]:
    part = matcher.get("part", "")
    if part.startswith("interactsh"):
        return
    for text in map(str.encode, listed(matcher.get("words"))):
        yield Word(text, hex_decode(text) if matcher.get("encoding") == "hex" else text, part)
    for digits in map(str.encode, listed(matcher.get("binary"))):
        yield Word(hex_decode(digits), hex_decode(digits), part)
    for pattern in map(str.encode, listed(matcher.get("regex"))):
        yield Word(pattern, _matching(pattern), part)
    for status in listed(matcher.get("status")):
        yield from _from_expression(f"status == {status}")
    for expression in listed(matcher.get("dsl")):
        yield from _from_expression(expression)


def _from_expression(expression: str) -> Iterator[Word]:
    """The part that a literal is for is guessed from the text since the last `&&` or `||`."""
    for status in re.findall(_STATUS, expression):
        yield Word(status.encode(), status=int(status))
    for literal in re.finditer(_LITERAL, expression):
        text = re.sub(r"(?s)\\(.)", r"\1", literal[1] or literal[2] or "").encode()
        before = re.split(r"&&|\|\|", expression[: literal.start()])[-1]
        is_pattern = "regex" in before or re.match(r"\.b?matches", expression[literal.end() :])
        part = "content_type" if "content_type" in before else "header" if "header" in before else ""
        yield Word(text, _matching(text) if is_pattern else text, part)


def _matching(pattern: bytes) -> bytes:
    try:
        compile_pattern(pattern)
    except PatternError:
        return b""
    found = witness(pattern)
    return found.text if found else b""
