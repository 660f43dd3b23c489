r"""What a rule looks for in text, in a form that does not depend on how the rule spells it.

capture server = header("Server")             source              pattern
match server startswith "Acme"          ->    header("server")    ^Acme
match extract(body, `v(\d+)`) == "7"          body                v(\d+), extracted
                                              body                ^7$
"""

from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import constant_text, operands_of, rule_expressions, subexpressions

EXTRACTS = ("extract", "extract_all")
_AS_PATTERN = {
    "contains": b"%b",
    "icontains": b"(?i)%b",
    "startswith": b"^%b",
    "endswith": b"%b$",
    "==": b"^%b$",
}
# Stands for a text that is known only during a scan.
_SOME_TEXT = "\ufffc".encode()


class Reading(NamedTuple):
    # The parts of answers that the text comes from.
    sources: frozenset[tuple[object, ...]]
    pattern: bytes
    # Whether the matched part is used, and not just the fact that there is one.
    is_extracted: bool
    # How a message names it.
    test: ir.Expression

    @property
    def key(self) -> tuple[object, ...]:
        return self.sources, self.pattern, self.is_extracted


def readings_of(rule: ir.Rule) -> Iterator[Reading]:
    """Tests for empty text are left out: a server on which they decide says all there is to say."""
    captured = _captured_values(rule)
    for node in subexpressions(*rule_expressions(rule)):
        for pattern in _patterns_of(node):
            yield Reading(_sources(operands_of(node), captured), pattern, isinstance(node, ir.Call), node)


def _patterns_of(node: ir.Expression) -> list[bytes]:
    match node:
        case ir.Search("matches", _, ir.Constant(bytes(pattern))):
            return [pattern]
        case ir.Call(function, (_, ir.Constant(bytes(pattern)))) if function in EXTRACTS:
            return [pattern]
        case ir.Search(operator, _, needle):
            words = [needle]
        case ir.Compare(_, left, right) if left.type is ir.Type.STRING:
            operator, words = "==", [left if isinstance(left, ir.Constant) else right]
        case ir.Member(subject, options) if subject.type is ir.Type.STRING:
            operator, words = "==", list(options)
        case _:
            return []
    texts = [text for text in map(constant_text, words) if text != b""]
    return [_AS_PATTERN[operator] % _escaped(text or _SOME_TEXT) for text in texts]


def _escaped(word: bytes) -> bytes:
    """Bytes that are not UTF-8 become private characters, so that different words stay different."""
    text = word.decode(errors="surrogateescape")
    codes = [code + 0x1000 if 0xDC80 <= code <= 0xDCFF else code for code in map(ord, text)]
    return "".join(chr(code) if chr(code).isalnum() else rf"\x{{{code:x}}}" for code in codes).encode()


def _captured_values(rule: ir.Rule) -> dict[str, list[ir.Expression]]:
    values: dict[str, list[ir.Expression]] = {}
    for step in rule.all_steps:
        for clause in (*step.clauses, *(each for finding in step.findings for each in finding.clauses)):
            if isinstance(clause, ir.Capture):
                values.setdefault(clause.name, []).append(clause.value)
    return values


def _sources(
    roots: tuple[ir.Expression, ...], captured: dict[str, list[ir.Expression]]
) -> frozenset[tuple[object, ...]]:
    sources: set[tuple[object, ...]] = set()
    followed: set[str] = set()
    pending = list(roots)
    while pending:
        match node := pending.pop():
            case ir.Call("content_type"):
                sources.add(("header", b"content-type"))
            case ir.Call(function, arguments) if BUILTINS[function].group is Group.RESPONSE:
                names = [constant_text(each) or b"" for each in arguments]
                sources.add((function, *(map(bytes.lower, names) if "header" in function else names)))
            case ir.Received(turn):
                sources.add(("read", turn))
            case ir.Item(items):
                pending.append(items)
            case ir.Variable(name, "capture") if name not in followed:
                followed.add(name)
                pending += captured.get(name, [])
            case _:
                pending += operands_of(node)
    return frozenset(sources)
