"""Turns a condition into matchers: plain kinds where they mean exactly the same, DSL for the rest."""

from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.calls import PROTOCOL, header_line
from policyql.backends.nuclei.expressions.scope import DslScope, body_part
from policyql.backends.target import Document
from policyql.ir import build
from policyql.ir.walk import constant_number, text_of

_PARTS = {"body": "", "headers": "header"}
_LIST_KEYS = {"word": "words"}


class _Kind(NamedTuple):
    type: str
    part: str = ""
    ignore_case: bool = False


class _Matcher(NamedTuple):
    kind: _Kind
    values: list[str | int]
    operator: str = "or"
    negative: bool = False


def lower_condition(condition: ir.Expression, scope: DslScope, internal: bool) -> Document:
    """There is always a matcher: without one, nuclei counts some failed requests as matches."""
    if isinstance(condition, ir.Not) and isinstance(condition.operand, ir.Logic):
        inner = condition.operand
        terms = [build.negation(term, term.span) for term in inner.operands]
        condition = build.logic("or" if inner.operator == "and" else "and", terms, condition.span)
    operator, operands = (
        (condition.operator, condition.operands) if isinstance(condition, ir.Logic) else ("and", (condition,))
    )
    found = [_plain(term) or _Matcher(_Kind("dsl"), [dsl.lower(term, scope)]) for term in operands]
    matchers = [_document(matcher, internal, scope) for matcher in _grouped(found, operator)]
    return ({"matchers-condition": operator} if len(matchers) > 1 else {}) | {"matchers": matchers}


def _grouped(matchers: list[_Matcher], operator: str) -> list[_Matcher]:
    """Joins the matchers of one kind, as far as one matcher can express their combination."""
    groups: dict[object, _Matcher] = {}
    for position, matcher in enumerate(matchers):
        inner = ("or" if operator == "and" else "and") if matcher.negative else operator
        fits = len(matcher.values) == 1 or matcher.operator == inner
        if fits and not (matcher.kind.type == "status" and inner == "and"):
            empty = matcher._replace(values=[], operator=inner)
            groups.setdefault((matcher.kind, matcher.negative), empty).values.extend(matcher.values)
        else:
            groups[position] = matcher
    return list(groups.values())


def _plain(term: ir.Expression) -> _Matcher | None:
    match term:
        case ir.Not():
            inner = _plain(term.operand)
            return inner and inner._replace(negative=not inner.negative)
        case ir.Logic():
            parts = [matcher for operand in term.operands if (matcher := _plain(operand))]
            grouped = _grouped(parts, term.operator)
            return grouped[0] if len(parts) == len(term.operands) and len(grouped) == 1 else None
        case ir.Compare("==" | "!=", ir.Call("status"), ir.Constant()):
            return _status((term.right,), term.operator == "!=")
        case ir.Member(ir.Call("status")):
            return _status(term.options, False)
        case ir.Search(operator, ir.Call("body" | "headers" as name), ir.Constant(bytes(needle))) if needle:
            return _search(operator, _PARTS[name], needle)
        case ir.Call("has_header", (name,)):
            return _Matcher(_Kind("regex", "header"), ["(?i)" + header_line(text_of(name))])
        case ir.Call("called_back", (ir.Constant(bytes(protocol)),)):
            return _Matcher(_Kind("word", PROTOCOL), [protocol.decode()])
    return None


def _status(options: tuple[ir.Expression, ...], negative: bool) -> _Matcher | None:
    codes: list[str | int] = [code for code in map(constant_number, options) if code and 0 < code < 1000]
    return _Matcher(_Kind("status"), codes, negative=negative) if len(codes) == len(options) else None


def _search(operator: str, part: str, needle: bytes) -> _Matcher | None:
    if operator == "matches":
        return _Matcher(_Kind("regex", part), [needle.decode()])
    is_word = quoting.is_printable(needle, b"\t\r\n") and not quoting.has_marker(needle)
    if is_word and operator in ("contains", "icontains"):
        return _Matcher(_Kind("word", part, operator == "icontains"), [needle.decode()])
    return _Matcher(_Kind("binary", part), [needle.hex()]) if operator == "contains" else None


def _document(matcher: _Matcher, internal: bool, scope: DslScope) -> Document:
    kind = matcher.kind
    reads_part = kind.type not in ("status", "dsl")
    document = {
        "type": kind.type,
        "part": kind.part or (body_part(scope.place) if reads_part else ""),
        _LIST_KEYS.get(kind.type, kind.type): matcher.values,
        "condition": matcher.operator if len(matcher.values) > 1 and kind.type != "status" else "",
        "case-insensitive": kind.ignore_case,
        "negative": matcher.negative,
        "internal": internal,
    }
    return {key: value for key, value in document.items() if value}
