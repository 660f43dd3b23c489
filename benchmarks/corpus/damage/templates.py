"""Mistakes in a nuclei template, made on its YAML nodes, so that every other value keeps its spelling."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from benchmarks.corpus.damage import texts

# The kind of mistake, a node, and its value with the mistake.
Edit = tuple[str, Node, object]


def damaged_templates(text: str) -> dict[str, list[Callable[[], str]]]:
    """For each kind of mistake, functions that write a copy which has one."""
    try:
        root = yaml.compose(text, yaml.CSafeLoader)
    except yaml.YAMLError:
        return {}
    by_kind = defaultdict(list)
    for block in (each for key in ("http", "requests", "tcp", "network") for each in _items(root, key)):
        for kind, node, value in (*_request_edits(block), *_verdict_edits(block)):
            if value != node.value:
                by_kind[kind].append(partial(_written, root, node, value))
    return by_kind


def _request_edits(block: MappingNode) -> Iterator[Edit]:
    for path in _items(block, "path"):
        yield "path", path, path.value + "/x"
        yield "method", block, _with(block, "method", texts.other_method(_text(block, "method") or "GET"))
    for raw in _items(block, "raw"):
        yield "path", raw, re.sub(r" +HTTP/", "/x HTTP/", raw.value, count=1)
        yield (
            "method",
            raw,
            re.sub(r"(?m)^[A-Z]+(?= /)", lambda m: texts.other_method(m[0]), raw.value, count=1),
        )
        yield "header", raw, re.sub(r"(?m)^(?!Host|Content-Length)([\w-]+: .*)", r"\1x", raw.value, count=1)
        yield "body", raw, re.sub(r"\n\n(?=\S)", "\n\nx", raw.value, count=1)
    for _, value in getattr(_field(block, "headers"), "value", ()):
        yield "header", value, f"{value.value}x"
    for body in filter(None, [_field(block, "body"), *(_field(i, "data") for i in _items(block, "inputs"))]):
        yield "body", body, body.value + "00"
    if _items(block, "path") or _items(block, "raw"):
        key = "host-redirects" if _text(block, "host-redirects") else "redirects"
        yield "redirects", block, _with(block, key, "false" if _text(block, key) == "true" else "true")


def _verdict_edits(block: MappingNode) -> Iterator[Edit]:
    matchers = _items(block, "matchers")
    if matchers:
        added = yaml.compose(f"{{type: word, words: [{texts.ADDED_WORD}]}}")
        yield "added matcher", _field(block, "matchers"), [*matchers, added]
    if len(matchers) > 1:
        yield "and/or", block, _with_other_condition(block, "matchers-condition")
        for matcher in matchers:
            yield "dropped matcher", _field(block, "matchers"), [m for m in matchers if m is not matcher]
    for matcher in matchers:
        yield from _matcher_edits(matcher)
    for extractor in _items(block, "extractors"):
        for pattern in _items(extractor, "regex"):
            yield from (("extractor", pattern, wrong) for wrong in texts.wrong_patterns(pattern.value))
        if _text(extractor, "internal") != "true":
            yield "extractor", extractor, _with(extractor, "internal", "true")


def _matcher_edits(matcher: MappingNode) -> Iterator[Edit]:
    is_negative = _text(matcher, "negative") == "true"
    yield "negation", matcher, _with(matcher, "negative", "false" if is_negative else "true")
    if name := _field(matcher, "name"):
        yield "name", name, name.value + "-x"
    words, patterns, expressions = (_items(matcher, key) for key in ("words", "regex", "dsl"))
    if len([*words, *patterns, *expressions]) > 1:
        yield "and/or", matcher, _with_other_condition(matcher, "condition")
    if words or patterns:
        part = "body" if _text(matcher, "part") == "header" else "header"
        yield "part", matcher, _with(matcher, "part", part)
    for word in words:
        yield from (("word", word, wrong) for wrong in texts.wrong_words(word.value))
    for pattern in patterns:
        yield from (("pattern", pattern, wrong) for wrong in texts.wrong_patterns(pattern.value))
    for status in _items(matcher, "status"):
        yield "status", status, str(texts.wrong_status(int(status.value)))
    for expression in expressions:
        yield from _expression_edits(expression)


def _expression_edits(node: ScalarNode) -> Iterator[Edit]:
    def spliced(found: re.Match[str], text: str) -> str:
        return node.value[: found.start(1)] + text + node.value[found.end(1) :]

    for found in re.finditer(r"status_code\w* *== *(\d+)", node.value):
        yield "status", node, spliced(found, str(texts.wrong_status(int(found[1]))))
    for found in re.finditer(r"""["'][<>=]+ *([\d.]+)["']""", node.value):
        yield from (("version bound", node, spliced(found, new)) for new in texts.wrong_versions(found[1]))
    for found in re.finditer(r"""contains\w*\(\w+, *["']([^"'\\]+)["']""", node.value):
        yield from (("word", node, spliced(found, new)) for new in texts.wrong_words(found[1]))
    for found in re.finditer(r" (&&|\|\|) ", node.value):
        yield "and/or", node, spliced(found, "||" if found[1] == "&&" else "&&")


def _field(mapping: Node, key: str) -> Node | None:
    pairs = mapping.value if isinstance(mapping, MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _text(mapping: Node, key: str) -> str:
    return getattr(_field(mapping, key), "value", "")


def _items(mapping: Node, key: str) -> list[Node]:
    value = _field(mapping, key)
    return value.value if isinstance(value, SequenceNode) else []


def _with(mapping: MappingNode, key: str, text: str) -> list[tuple[Node, Node]]:
    others = [(name, value) for name, value in mapping.value if name.value != key]
    return [*others, (yaml.compose(key), yaml.compose(text))]


def _with_other_condition(mapping: MappingNode, key: str) -> list[tuple[Node, Node]]:
    return _with(mapping, key, "or" if _text(mapping, key) == "and" else "and")


def _written(root: Node, node: Node, value: object) -> str:
    sound, node.value = node.value, value
    try:
        return yaml.serialize(root, allow_unicode=True, width=10**6)
    finally:
        node.value = sound
