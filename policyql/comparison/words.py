"""The words that the original YAML looks for, read without the importer so that it cannot hide any."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from policyql.evaluator import Answer
from policyql.evaluator.messages import header_values, without_headers
from policyql.functions.codecs import hex_decode
from policyql.functions.patterns import PatternError, compile_pattern
from policyql.importers.refusal import RefusalError
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping
from policyql.importers.yaml.loading import load_documents
from policyql.testing.solver.drafts import Piece, header_lines
from policyql.testing.solver.witness import witness

_LITERAL = r"""(?s)"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'"""
_STATUS = r"status(?:_code)?(?:_\d+)? *[=!]= *([2-5]\d\d)\b"
_PROTOCOLS = ("http", "requests", "tcp", "network")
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


class Vocabulary(NamedTuple):
    # What the matchers look for.
    words: list[Word]
    # Several texts for each extractor to find.
    values: list[Word]


def vocabulary_of(text: str) -> Vocabulary:
    """For a nuclei template or an xray PoC. What is malformed there gives nothing."""
    try:
        documents = [each for each in load_documents(text) if isinstance(each, YamlMapping)]
        blocks = [block for each in documents for key in _PROTOCOLS for block in each.mappings(key)]
        words = [word for each in documents for word in _from_poc(each)]
        words += [
            word for block in blocks for each in block.mappings("matchers") for word in _from_matcher(each)
        ]
        values = [
            word for block in blocks for each in block.mappings("extractors") for word in _to_extract(each)
        ]
    except RefusalError:
        return Vocabulary([], [])
    return Vocabulary(list(dict.fromkeys(word for word in words if word.status or word.text)), values)


def texts_matching(pattern: bytes, most: int) -> list[bytes]:
    """Different texts, of which the first is the plainest. None if the pattern is not valid."""
    try:
        compile_pattern(pattern)
    except PatternError:
        return []
    found = (
        witness(pattern, b"", variant) or witness(pattern, None, variant) for variant in range(2 * most - 1)
    )
    return list(dict.fromkeys(each.text for each in found if each))[:most]


def _listed(mapping: YamlMapping, key: str) -> list[str]:
    value = mapping.values.get(key)
    items = value.items if isinstance(value, Sequence) else [value]
    return [item.text for item in items if isinstance(item, Scalar)]


def _from_poc(document: YamlMapping) -> Iterator[Word]:
    rules = document.values.get("rules")
    steps: list[Value] = rules.items if isinstance(rules, Sequence) else []
    groups = document.mapping("groups")
    steps = [*steps, *(step for name in groups.keys for step in groups.listed(name))]
    for step in rules.values.values() if isinstance(rules, YamlMapping) else steps:
        if isinstance(step, YamlMapping):
            for expression in (*_listed(step, "expression"), *_listed(step, "expressions")):
                yield from _from_expression(expression)


def _to_extract(extractor: YamlMapping) -> Iterator[Word]:
    if (part := extractor.text("part")).startswith("interactsh"):
        return
    for pattern in map(str.encode, _listed(extractor, "regex")):
        yield from (Word(pattern, text, part) for text in texts_matching(pattern, 2))
    yield from (Word(name.encode(), b"sample", name) for name in _listed(extractor, "kval"))


def _from_matcher(matcher: YamlMapping) -> list[Word]:
    if (part := matcher.text("part")).startswith("interactsh"):
        return []
    is_hex = matcher.text("encoding") == "hex"
    words = [
        Word(text, hex_decode(text) if is_hex else text, part)
        for text in map(str.encode, _listed(matcher, "words"))
    ]
    for data in map(hex_decode, map(str.encode, _listed(matcher, "binary"))):
        words.append(Word(data, data, part))
    words += [Word(each, _matching(each), part) for each in map(str.encode, _listed(matcher, "regex"))]
    for expression in (
        *(f"status == {each}" for each in _listed(matcher, "status")),
        *_listed(matcher, "dsl"),
    ):
        words += _from_expression(expression)
    return [word._replace(is_unwanted=matcher.flag("negative")) for word in words]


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
    return b"".join(texts_matching(pattern, 1))
