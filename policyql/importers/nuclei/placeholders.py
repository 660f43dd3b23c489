"""Fills in `{{name}}`, `{{expression}}` and `§name§`.

In `/{{user}}?h={{md5(user)}}&x={{7*7}}` the first two are nuclei's to fill. The third names nothing that
nuclei knows, so it is sent as it stands: it is meant for the target's own template engine.
"""

from __future__ import annotations

import re
from itertools import islice
from typing import TYPE_CHECKING

from policyql.diagnostics import quoted
from policyql.importers.formula import FormulaNode, parse_formula, parts_of
from policyql.importers.nuclei import dsl
from policyql.importers.nuclei.values import text_of
from policyql.importers.refusal import RefusalError, UnclosedStringError
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible, derived
from policyql.importers.values.filling import fill_in
from policyql.importers.values.kinds import Term, TextTerm
from policyql.importers.values.terms import FALSE, TRUE
from policyql.importers.yaml.document import Scalar, to_bytes
from policyql.source import Span

if TYPE_CHECKING:
    from policyql.importers.nuclei.scope import TemplateScope

_NAME = r"[^\W\d][\w.-]{0,99}"
# `{{name}}`, or just the `{{` that opens an expression, or `§name§`.
_MARK = rf"\{{\{{(?:({_NAME})\}}\}})?|§({_NAME})§"
_RANDOM_MARKER = r"\{\{(randstr(?:_[a-z0-9_]*)?)\}\}"
# nuclei's own test for a placeholder that it could not fill, and the texts that it lets pass.
_LEFT_OVER = r"(?:%7[Bb]|\{){2}([^}]{1,500})(?:%7[Dd]|\}){2}"
_ONLY_NUMBERS = r"[0-9+\-/\W]+"
_OFTEN_INSIDE_WORDS = (
    "ip", "len", "count", "index", "join", "sort", "split", "trim", "replace", "repeat", "reverse",
    "contains", "Host", "Port", "Path", "File", "Query", "Input", "Scheme",
)  # fmt: skip
# Bounds on the search for the `}}` that ends an expression, which may hold `}}` in its strings.
_MOST_CLOSERS = 16
_MOST_EXPRESSIONS = 250


def render(scalar: Scalar, scope: TemplateScope, line_ends: str = "\n") -> Fallible:
    """A request's text or a matcher's word. `line_ends` replaces each LF outside placeholders."""
    text = scalar.text
    if "{{" not in text and "§" not in text:
        return Fallible(terms.text(to_bytes(text.replace("\n", line_ends)), scalar.span))
    pieces: list[Fallible] = []
    find_mark = re.compile(_MARK).search
    # How far the text is in `pieces`, and how far it has been searched.
    copied = position = 0
    expressions_tried = 0
    while mark := find_mark(text, position):
        start, end = mark.span()
        if name := mark[1] or mark[2]:
            value = _named(name, mark[0], scalar.locate(start, end), scope)
        elif expressions_tried <= _MOST_EXPRESSIONS:
            expressions_tried += 1
            value, end = _computed(scalar, end, scope)
        else:
            value = None
        if value:
            pieces += [_literal(text[copied:start].replace("\n", line_ends), scalar), value]
            copied = position = end
        else:
            opener = "{{" if mark[0].startswith("{") else "§"
            position = start + len(opener)
    pieces.append(_literal(text[copied:].replace("\n", line_ends), scalar))
    return derived(terms.concat([piece.term for piece in pieces], scalar.span), pieces)


def with_random_markers(scalar: Scalar, scope: TemplateScope) -> Term:
    """`{{randstr}}` is replaced before the file is read, so it works where no other placeholder does."""
    template, span = scope.template, scalar.span
    return fill_in(_RANDOM_MARKER, scalar.text, lambda name: template.random_marker(name, span).term, span)


def _literal(text: str, scalar: Scalar) -> Fallible:
    return Fallible(terms.text(to_bytes(text), scalar.span))


def _named(name: str, written: str, span: Span, scope: TemplateScope) -> Fallible | None:
    """The text for a placeholder that is one name; None if it stays as it is `written`."""
    if name.startswith("randstr") and re.fullmatch(_RANDOM_MARKER, written):
        # It is replaced before the file is read, so a variable or a payload of that name comes too late.
        return scope.template.random_marker(name, span)
    value = scope.resolve(name, span)
    if value is None and written[0] == "{" and not scope.response and _must_be_filled(name, scope):
        value = scope.lookup(name, span)
    if value is None:
        return None
    value = text_of(value)
    if scope.lenient and not scope.response and value.ok is not TRUE:
        return Fallible(terms.or_else(value.term, terms.text(to_bytes(written), span), span))
    return value


def _must_be_filled(name: str, scope: TemplateScope) -> bool:
    """Even when told to skip its check, nuclei evaluates a text in which a name that it knows occurs."""
    if not scope.lenient:
        return True
    declared = scope.template.variables.names
    return any(known in name for known in (*declared, *scope.payloads, *_OFTEN_INSIDE_WORDS))


def _computed(scalar: Scalar, start: int, scope: TemplateScope) -> tuple[Fallible | None, int]:
    """The expression that starts here, and where its placeholder ends."""
    end = start
    for _ in range(_MOST_CLOSERS):
        if (close := scalar.text.find("}}", end)) < 0:
            break
        end = close + 2
        try:
            formula = parse_formula(dsl.DIALECT, scalar, start, close)
        except UnclosedStringError:
            continue
        except RefusalError:
            return _nested_call(scalar, start, scope)
        if _is_for_nuclei(formula, scope, scalar.span):
            return text_of(dsl.lower(formula, scalar, scope)), end
        break
    return None, start


def _is_for_nuclei(formula: FormulaNode, scope: TemplateScope, span: Span) -> bool:
    """`{{7*7}}` and `{{config.items()}}` are payloads for the target's own template engine."""
    parts = list(parts_of(formula))
    if not all(map(_is_dsl, parts)):
        return False
    if any(part.kind == "call" for part in parts):
        return True
    names = [part.text for part in parts if part.is_variable]
    undefined_names_become_inputs = not scope.lenient and not scope.response
    return any(undefined_names_become_inputs or scope.resolve(name, span) for name in names)


def _is_dsl(part: FormulaNode) -> bool:
    if part.kind == "call":
        return dsl.is_function(part.text)
    if part.kind == "list":
        return part.text == "("
    return part.kind not in ("field", "method", "index")


def _nested_call(scalar: Scalar, start: int, scope: TemplateScope) -> tuple[Fallible | None, int]:
    """`{{md5({{n}})}}` is a slip for `{{md5(n)}}`. No server shows the text that nuclei makes of it."""
    nested = re.compile(rf" *(\w+)\( *\{{\{{({_NAME})\}}\}} *\) *\}}\}}").match(scalar.text, start)
    if not (nested and dsl.is_function(nested[1])):
        return None, start
    span = scalar.locate(start - 2, nested.end())
    message = "nuclei does not call a function on an unquoted placeholder, so this stays plain text"
    help = f"write {quoted('{{' + nested[1] + '(' + nested[2] + ')}}')}"
    if scope.response is None:
        # Whether such a request is sent depends on the value.
        raise RefusalError("unimportable-expression", span, message, help)
    scope.template.dead_end(span, message, help)
    return FAILED_TEXT, nested.end()


def names_in_calls(scalar: Scalar) -> set[str]:
    """The names that the text's placeholders pass to functions."""
    names = set()
    for found in islice(re.finditer(r"\{\{([^{}]*)\}\}", scalar.text), _MOST_EXPRESSIONS):
        try:
            parts = list(parts_of(parse_formula(dsl.DIALECT, scalar, *found.span(1))))
        except RefusalError:
            continue
        if any(part.kind == "call" and dsl.is_function(part.text) for part in parts):
            names |= {part.text for part in parts if part.is_variable}
    return names


def without_left_overs(value: Term, scalar: Scalar, scope: TemplateScope) -> Term:
    """nuclei drops a request that still seems to hold a placeholder. Says whether it sends this one."""
    fixed = b"0".join(part.value for part in terms.parts_of(value) if isinstance(part, TextTerm))
    if b"{{" not in fixed and b"%7" not in fixed:
        return TRUE
    for left_over in re.finditer(_LEFT_OVER, fixed.decode(errors="replace")):
        inside = left_over[1]
        if not re.fullmatch(_ONLY_NUMBERS, inside, re.ASCII) and not _has_only_literals(inside, scalar):
            message = f"nuclei takes {quoted(left_over[0])} for an unfilled placeholder, and sends nothing"
            scope.template.dead_end(
                scalar.span, message, "add `skip-variables-check: true` to send it as it is"
            )
            return FALSE
    return TRUE


def _has_only_literals(text: str, scalar: Scalar) -> bool:
    try:
        formula = parse_formula(dsl.DIALECT, Scalar(text, False, scalar.span, ""))
    except RefusalError:
        return False
    return not any(part.is_variable for part in parts_of(formula))
