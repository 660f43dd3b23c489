"""Turns a condition into matchers: plain kinds where they mean exactly the same, DSL for the rest.

`status == 200 and body contains "a" and body contains "b" and length(body) > 9` becomes:

    matchers-condition: and
    matchers:
      - {type: status, status: [200]}
      - {type: word, words: [a, b], condition: and}
      - {type: dsl, dsl: [<the test of the length>]}
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.calls import PROTOCOL, header_line
from policyql.backends.nuclei.expressions.scope import DslScope, body_part
from policyql.backends.target import Document
from policyql.ir import build
from policyql.ir.walk import constant_number, text_of

_PARTS = {"body": "", "headers": "header"}
_LIST_KEYS = {"word": "words"}
_OPPOSITE = {"and": "or", "or": "and"}


class _MatcherKind(NamedTuple):
    type: str
    part: str = ""
    ignore_case: bool = False


class _Matcher(NamedTuple):
    kind: _MatcherKind
    values: list[str | int]
    operator: str = "or"
    negative: bool = False


def lower_condition(condition: ir.Expression, scope: DslScope, internal: bool) -> Document:
    """Gives a block's matchers. There is always one: with none, some failed requests count as matches."""
    operator, operands = _terms(condition)
    operands = dsl.terms_of(operator, operands, scope)
    found = [_plain(term) or _Matcher(_MatcherKind("dsl"), [dsl.lower(term, scope)]) for term in operands]
    matchers = [_document(matcher, internal, scope) for matcher in _grouped(found, operator)]
    return ({"matchers-condition": operator} if len(matchers) > 1 else {}) | {"matchers": matchers}


def single_matcher(condition: ir.Expression, scope: DslScope, internal: bool) -> Document:
    """One matcher for the whole condition, which can therefore bear a finding's name."""
    matcher = _plain(condition) or _Matcher(_MatcherKind("dsl"), [dsl.lower(condition, scope)])
    return _document(matcher, internal, scope)


def _terms(condition: ir.Expression) -> tuple[Literal["and", "or"], Sequence[ir.Expression]]:
    """The outermost `and` or `or`, with its operands. `not (a or b)` counts as `not a and not b`."""
    if isinstance(condition, ir.Not) and isinstance(condition.operand, ir.Logic):
        inner = condition.operand
        negated = [build.negation(term, term.span) for term in inner.operands]
        condition = build.logic("or" if inner.operator == "and" else "and", negated, condition.span)
    if isinstance(condition, ir.Logic):
        return condition.operator, condition.operands
    return "and", (condition,)


def _grouped(matchers: list[_Matcher], operator: str) -> list[_Matcher]:
    """Joins the matchers of one kind, as far as one matcher can express their combination by `operator`."""
    groups: dict[object, _Matcher] = {}
    for position, matcher in enumerate(matchers):
        # `negative` applies to a whole matcher, so `not a and not b` is joined as `not (a or b)`.
        joiner = _OPPOSITE[operator] if matcher.negative else operator
        keeps_meaning = len(matcher.values) == 1 or matcher.operator == joiner
        # A status matcher always means "any of these".
        can_be_written = matcher.kind.type != "status" or joiner == "or"
        if keeps_meaning and can_be_written:
            empty = matcher._replace(values=[], operator=joiner)
            groups.setdefault((matcher.kind, matcher.negative), empty).values.extend(matcher.values)
        else:
            groups[position] = matcher
    return list(groups.values())


def _plain(term: ir.Expression) -> _Matcher | None:
    """The one matcher that means `term` without the DSL, if there is one."""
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
        case ir.Search("contains", ir.Call("header_values", (name,)), ir.Constant(bytes(needle))) if (
            _is_plain(needle)
        ):
            text = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", needle.decode())
            return _Matcher(_MatcherKind("regex", "header"), [f"(?i:{header_line(text_of(name))}) .*{text}"])
        case ir.Call("has_header", (name,)):
            return _Matcher(_MatcherKind("regex", "header"), ["(?i)" + header_line(text_of(name))])
        case ir.Call("called_back", (ir.Constant(bytes(protocol)),)):
            return _Matcher(_MatcherKind("word", PROTOCOL), [protocol.decode()])
    return None


def _is_plain(needle: bytes) -> bool:
    """Whether a pattern finds this text just where a search for its bytes does."""
    return bool(needle) and needle.isascii() and quoting.is_printable(needle)


def _status(options: tuple[ir.Expression, ...], negative: bool) -> _Matcher | None:
    """A status matcher, if every option is a constant that can be a status code."""
    codes: list[str | int] = [code for code in map(constant_number, options) if code and 0 < code < 1000]
    return _Matcher(_MatcherKind("status"), codes, negative=negative) if len(codes) == len(options) else None


def _search(operator: str, part: str, needle: bytes) -> _Matcher | None:
    """A regex, word or binary matcher for a search of `part`, if nuclei has one for the operator."""
    if operator == "matches":
        return _Matcher(_MatcherKind("regex", part), [needle.decode()])
    is_word = quoting.is_printable(needle, b"\t\r\n") and not quoting.has_marker(needle)
    if is_word and operator in ("contains", "icontains"):
        return _Matcher(_MatcherKind("word", part, operator == "icontains"), [needle.decode()])
    return _Matcher(_MatcherKind("binary", part), [needle.hex()]) if operator == "contains" else None


def _document(matcher: _Matcher, internal: bool, scope: DslScope) -> Document:
    """The matcher as nuclei reads it, without the fields that have their default."""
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
