"""Lowers typed expressions to CEL."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from policyql import effort, ir
from policyql.backends.xray import habits
from policyql.backends.xray.context import Context
from policyql.backends.xray.expressions import cel, predicates, regexp2, responses, text
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.facts import made_of
from policyql.backends.xray.refusal import UnsupportedError, too_large, within_limits
from policyql.diagnostics import quoted
from policyql.functions.table import LOWER_CASE_LETTERS
from policyql.functions.text import WHITE_SPACE
from policyql.ir.walk import constant_text, parts_of

_FIELDS = {
    "status": responses.STATUS,
    "elapsed": responses.LATENCY,
    "headers": responses.HEAD,
    "content_type": responses.CONTENT_TYPE,
}
# These give the same result whether a byte that is not UTF-8 is itself or U+FFFD.
_ON_CHARACTERS: Mapping[str, Callable[..., Cel]] = {
    "upper": text.upper,
    "int": text.to_int,
    "string": text.to_string,
    "version": text.to_version,
    "base64_decode": text.base64_decode,
    "hex_decode": text.hex_decode,
    "or_else": text.or_else,
}
_ON_BYTES: Mapping[str, Callable[..., Cel]] = {
    "length": text.length,
    "replace": text.replace,
    "substr": text.substr,
    "base64": text.base64,
    "hex": text.hex_encode,
    "url_encode": text.url_encode,
    "url_decode": text.url_decode,
    "md5": text.md5,
    "sha1": partial(text.sha, "sha1", 40),
    "sha256": partial(text.sha, "sha256", 64),
    "favicon_hash": text.favicon_hash,
}
# A character takes at most four bytes, so a longer constant fits in no expression.
_LONGEST_CONSTANT = 4 * cel.MAX_LENGTH
# The effort of lowering one node, besides the length of its text.
_NODE_EFFORT = 512
# A byte of a request is escaped several times on its way into the file.
_BYTE_EFFORT = 16
# The units of work that each draw of a random string takes.
_DRAW_COST = 256


class Scope(NamedTuple):
    context: Context
    # The current step's captures. A rule cannot read its own outputs, so each is spelled out where used.
    local: dict[str, ir.Expression]
    # By the identity of the expression, which is held here so that no other can take its place.
    spelled: dict[tuple[int, bool], tuple[ir.Expression, Cel]]
    # Whether to pay for forms that keep bytes which are not UTF-8.
    keeps_bytes: bool = False

    @property
    def patterns(self) -> regexp2.Translator:
        return self.context.patterns

    def lower(self, expression: ir.Expression) -> Cel:
        if len(constant_text(expression) or b"") > _LONGEST_CONSTANT:
            raise too_large(expression.span)
        # Before lowering, which may descend a long way and then refuse.
        effort.spend(_NODE_EFFORT)
        key = (id(expression), self.keeps_bytes)
        if key not in self.spelled:
            self.spelled[key] = expression, self._lower(expression)
        _, value = self.spelled[key]
        self.context.work.spend(len(value.text))
        return within_limits(value, expression.span)

    def lower_let(self, let: ir.Let) -> Cel:
        """A random value that is the whole let, or one of its parts, needs no variable of its own."""
        parts = [self._random(part) or self.lower(part) for part in parts_of(let.value)]
        return within_limits(cel.concat(parts) if len(parts) > 1 else parts[0], let.span)

    def exact(self, expression: ir.Expression) -> Cel:
        """For a use in which every byte counts."""
        return cel.concat(pieces) if len(pieces := self.pieces(expression)) > 1 else pieces[0]

    def pieces(self, expression: ir.Expression) -> list[Cel]:
        """The exact parts that a string is joined from. A constant among them may be of any length."""
        match expression:
            case ir.Constant(bytes(constant)):
                effort.spend(_NODE_EFFORT + _BYTE_EFFORT * len(constant))
                return [cel.data(constant)]
            case ir.Concat():
                return [piece for part in expression.parts for piece in self.pieces(part)]
            case ir.Call("callback_url"):
                return [cel.string("http://"), self.context.callback_host()]
            case ir.Call("crlf", (subject,)):
                parts = self.pieces(subject)
                splits = any(_may_end_in_return(left) for left, _ in pairwise(parts))
                return [text.crlf(part) for part in ([cel.concat(parts)] if splits else parts)]
        value = self._replace(keeps_bytes=True).lower(expression)
        if value.facts.lossy:
            habits.warn_of_invalid_utf8(value.facts.lossy, self.context.report)
        return [value]

    def resolve(self, expression: ir.Expression) -> ir.Expression:
        while isinstance(expression, ir.Variable) and expression.name in self.local:
            expression = self.local[expression.name]
        return expression

    def _lower(self, expression: ir.Expression) -> Cel:
        match expression:
            case ir.Constant(bool(value)):
                return cel.TRUE if value else cel.FALSE
            case ir.Constant(value):
                return cel.data(value) if isinstance(value, bytes) else cel.number(value)
            case ir.Variable():
                return self._variable(expression)
            case ir.Call():
                return self._call(expression)
            case ir.Concat():
                return cel.concat([self.lower(part) for part in expression.parts])
            case ir.Arithmetic():
                return cel.arithmetic(
                    self.lower(expression.left), expression.operator, self.lower(expression.right)
                )
            case ir.Not():
                return cel.negation(self.lower(expression.operand))
            case ir.Logic():
                join = cel.all_of if expression.operator == "and" else cel.any_of
                return join(*map(self.lower, expression.operands))
        return predicates.lower_predicate(expression, self)

    def _variable(self, variable: ir.Variable) -> Cel:
        if variable.name not in self.local:
            # It is absent only if its definition has been refused.
            return self.context.named.get(variable.name, Cel(variable.name, "string"))
        return self.lower(self.local[variable.name])

    def _call(self, call: ir.Call) -> Cel:
        name, arguments = call.function, call.arguments
        if random := self._random(call):
            return self.context.drawn_once(call, random)
        if name in _FIELDS:
            return _FIELDS[name]
        if name in _ON_CHARACTERS:
            return _ON_CHARACTERS[name](*map(self.lower, arguments))
        if name == "favicon_hash":
            habits.warn_of_favicon_hash(call, self.context.report)
        if name in _ON_BYTES:
            return _ON_BYTES[name](*map(self.exact, arguments))
        return self._call_in_context(call)

    def _call_in_context(self, call: ir.Call) -> Cel:
        """The functions that need more than their lowered arguments."""
        name = call.function
        match call:
            case ir.Call("body"):
                return responses.TCP_BODY if self.context.is_tcp else responses.BODY
            case ir.Call("title"):
                return responses.title(call.span, self.patterns)
            case ir.Call("header", (ir.Constant(bytes(header)),)):
                return responses.first_header(header.decode(), self.keeps_bytes, call.span, self.patterns)
            case ir.Call("header_values", (ir.Constant(bytes(header)),)):
                return responses.header_values(header.decode())
            case ir.Call("has_header", (ir.Constant(bytes(header)),)):
                return responses.has_header(header.decode())
            case ir.Call("target_url" | "target_scheme" | "target_host" | "target_hostname" | "target_port"):
                return self.context.target(call)
            case ir.Call("callback_host"):
                return self.context.callback_host()
            case ir.Call("callback_url" | "crlf"):
                return self.exact(call)
            case ir.Call("called_back"):
                habits.warn_of_callback(call, self.context.report)
                return self.context.called_back()
            case ir.Call("extract", (subject, ir.Constant(bytes(pattern)))):
                return _extract(self.lower(subject), pattern.decode(), call, self.patterns)
            case ir.Call("trim", (subject,)):
                return _trim(self.lower(subject), call)
            case ir.Call("lower", (subject,)):
                return _lower_case(self.lower(subject), call)
        help = "search the body with `matches` or `extract`" if name == "json" else "compile for nuclei"
        raise UnsupportedError(call.span, f"xray has nothing like {quoted(name)}", help)

    def _random(self, expression: ir.Expression, lowered: bool = False) -> Cel | None:
        match expression:
            case ir.Call("random_int", (ir.Constant(int(low)), ir.Constant(int(high)))):
                return cel.call("randomInt", "int", cel.number(low), cel.number(high))
            case ir.Call("random_string", (ir.Constant(int(count)), *given)):
                alphabet = (given and constant_text(given[0])) or LOWER_CASE_LETTERS
                alphabet = alphabet.lower() if lowered else alphabet
                draws = 1 if text.has_all_letters(alphabet) else count
                self.context.work.spend(draws * (_DRAW_COST + len(alphabet)))
                return text.random_string(count, alphabet)
            case ir.Call("lower", (subject,)):
                return self._random(subject, lowered=True)
        return None


def _lower_case(subject: Cel, call: ir.Call) -> Cel:
    if not subject.facts.is_ascii:
        message = "xray has no `lower` for text that may hold more than ASCII"
        help = "compare or search the result directly, or extract with a class such as `[A-Za-z]` first"
        raise UnsupportedError(call.span, message, help)
    return text.lower_ascii(subject)


def _may_end_in_return(piece: Cel) -> bool:
    return (
        piece.constant.endswith(b"\r") if isinstance(piece.constant, bytes) else piece.facts.may_hold(b"\r")
    )


def _extract(subject: Cel, pattern: str, call: ir.Call, patterns: regexp2.Translator) -> Cel:
    extraction = patterns.for_extraction(pattern)
    if extraction is None:
        message = "xray's regex engine extracts other text when a repeated group can match nothing"
        help = "make the group match at least one character, as in `(a+)*` for `(a*)*`"
        raise UnsupportedError(call.arguments[1].span, message, help)
    lossy = subject.facts.lossy or (None if subject.facts.is_utf8 else call.span)
    known = made_of(
        extraction.alphabet & subject.facts.alphabet, 0, lossy if extraction.admits_invalid else None
    )
    presence = text.matches(patterns.for_search(pattern), subject) if extraction.never_empty else None
    return text.group_of(extraction.pattern, subject)._replace(
        facts=known._replace(is_utf8=not known.lossy), presence=presence
    )


def _trim(subject: Cel, call: ir.Call) -> Cel:
    if not subject.facts.may_hold(WHITE_SPACE):
        return subject
    lossy = subject.facts.lossy or (None if subject.facts.is_utf8 else call.span)
    pattern = rf"(?s)^[{text.SPACE}]*(?P<{regexp2.GROUP}>.*[^{text.SPACE}]|)"
    return text.group_of(pattern, subject).knowing(made_of(subject.facts.alphabet, 0, lossy))
