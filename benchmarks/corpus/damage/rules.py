"""Mistakes in a rule, made on its syntax tree."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.corpus.damage import texts
from policyql.formatter import format_tree
from policyql.node import Node
from policyql.syntax import nodes

# The kind of mistake, a node, and what takes its place. None takes it out of its list.
Edit = tuple[str, Node, Node | None]
_PARTS = {"body": "headers", "headers": "body"}
_BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}


def damaged_rules(tree: nodes.File) -> dict[str, list[Callable[[], str]]]:
    """For each kind of mistake, functions that write a copy which has one."""
    by_kind = defaultdict(list)
    items = [item for rule in tree.rules for item in rule.items if not isinstance(item, nodes.Test)]
    for node in (node for item in items for node in item.walk()):
        for kind, old, new in _edits(node):
            by_kind[kind].append(partial(_written, tree, old, new))
    return by_kind


def _edits(node: Node) -> Iterator[Edit]:
    match node:
        case nodes.Step():
            yield from _step_edits(node)
        case nodes.Search():
            yield from _search_edits(node)
        case nodes.Logic(operator, operands):
            yield "and/or", node, node.replace(operator="or" if operator == "and" else "and")
            for operand in operands:
                rest = tuple(other for other in operands if other is not operand)
                yield "dropped matcher", node, node.replace(operands=rest) if rest[1:] else rest[0]
        case nodes.Compare() | nodes.Membership():
            yield from _comparison_edits(node)
        case nodes.Call(nodes.Name("version"), (bound,)):
            yield from _text_edits("version bound", bound, texts.wrong_versions)
        case nodes.Call(nodes.Name("extract" | "extract_all"), (_, pattern)):
            yield from _text_edits("extractor", pattern, texts.wrong_patterns)
        case nodes.Finding(nodes.Name(name)):
            yield "name", node, node.replace(name=nodes.Name(f"{name}-x"))
        case nodes.Reported():
            yield "extractor", node, None


def _step_edits(step: nodes.Step) -> Iterator[Edit]:
    word = nodes.Text((texts.ADDED_WORD.encode(),))
    added = nodes.Match(nodes.Search("contains", nodes.Name("body"), word))
    yield "added matcher", step, step.replace(items=(*step.items, added))
    fields = [item.name.text for item in step.items if isinstance(item, nodes.Field)]
    if step.kind == "http" and "redirects" not in fields:
        follows = nodes.Field(nodes.Name("redirects"), nodes.Boolean(True))
        yield "redirects", step, step.replace(items=(*step.items, follows))
    for item in step.items:
        match item:
            case nodes.Match():
                yield "dropped matcher", item, None
            case nodes.Request(method, path):
                yield "method", method, nodes.Name(texts.other_method(method.text))
                yield "path", path, _longer(path, b"/x")
            case nodes.Header(_, value):
                yield "header", value, _longer(value, b"x")
                yield "header", item, None
            case nodes.Field(nodes.Name("body" | "send"), value):
                yield "body", value, _longer(value, b"x")
            case nodes.Field(nodes.Name("redirects")):
                yield "redirects", item, None


def _search_edits(search: nodes.Search) -> Iterator[Edit]:
    yield "negation", search, search.replace(negated=not search.negated)
    if isinstance(search.subject, nodes.Name) and search.subject.text in _PARTS:
        yield "part", search.subject, nodes.Name(_PARTS[search.subject.text])
    if search.quantifier:
        yield "and/or", search, search.replace(quantifier="all" if search.quantifier == "any" else "any")
    needles = search.needle.items if isinstance(search.needle, nodes.ListOf) else (search.needle,)
    for needle in needles:
        if search.operator == "matches":
            yield from _text_edits("pattern", needle, texts.wrong_patterns)
        else:
            yield from _text_edits("word", needle, texts.wrong_words)
        if len(needles) > 1:
            yield "dropped matcher", needle, None


def _comparison_edits(test: nodes.Compare | nodes.Membership) -> Iterator[Edit]:
    match test:
        case nodes.Compare(_, nodes.Name("status"), nodes.Integer(status) as written):
            yield "status", written, nodes.Integer(texts.wrong_status(status))
        case nodes.Membership(nodes.Name("status"), nodes.ListOf(options)):
            yield from (("status", option, nodes.Integer(418)) for option in options)
        case nodes.Compare(operator, _, nodes.Call(nodes.Name("version"))) if operator in _BOUNDS:
            yield "version bound", test, test.replace(operator=_BOUNDS[operator])
    if isinstance(test, nodes.Compare) and test.operator in ("==", "!="):
        yield "negation", test, test.replace(operator="!=" if test.operator == "==" else "==")


def _text_edits(kind: str, text: Node, mistakes: Callable[[str], Iterator[str]]) -> Iterator[Edit]:
    match text:
        case nodes.Text((bytes(data),)):
            for wrong in mistakes(data.decode(errors="surrogateescape")):
                yield kind, text, text.replace(parts=(wrong.encode(errors="surrogateescape"),))


def _longer(text: nodes.Expression, ending: bytes) -> nodes.Expression:
    return nodes.Arithmetic(("+",), (text, nodes.Text((ending,))))


def _written(tree: nodes.File, old: Node, new: Node | None) -> str:
    def edited(value: Any) -> Any:
        if value is old:
            return new
        if isinstance(value, tuple):
            return tuple(edited(item) for item in value if item is not old or new is not None)
        if isinstance(value, Node):
            return value.replace(**{name: edited(getattr(value, name)) for name in value.compared})
        return value

    return format_tree(edited(tree.replace(comments=())))
