"""Lowers typed expressions to CEL. `SPELLINGS` has one entry for each built-in that xray can compute.

    status == 200 and body contains "ok"  ->  response.status == 200 && response.body.bcontains(b"ok")

xray's regexes turn a byte that is not UTF-8 into U+FFFD. `Lowerer.lower` accepts that, for the shortest form.
`Lowerer.exact` is for a use in which every byte counts: it keeps the bytes, or warns that it cannot.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias, assert_never

from policyql import effort, ir
from policyql.analysis.shapes import extractable, shape_of_call
from policyql.analysis.versions import tested_version
from policyql.backends.xray import habits
from policyql.backends.xray.context import TARGET_NAMES, Context
from policyql.backends.xray.expressions import cel, lists, once, predicates, regexp2, responses, text
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.refusal import UnsupportedError, too_large, within_limits
from policyql.functions.shapes import ANYTHING, DOTTED_NUMBERS, LOWER_CASE_LETTERS, made_of
from policyql.functions.text import WHITE_SPACE
from policyql.ir.walk import constant_size, parts_of, text_of
from policyql.source import Span

# A character takes at most four bytes, so a longer constant fits in no expression.
_LONGEST_CONSTANT = 4 * cel.MAX_LENGTH
# The effort of lowering one node, besides the length of its text.
_NODE_EFFORT = 512
# A byte of a request is escaped several times on its way into the file.
_BYTE_EFFORT = 16
# The units of work that each draw of a random string takes.
_DRAW_COST = 256


class Lowerer(NamedTuple):
    """Lowers the expressions of one attempt of a step, or of one let."""

    context: Context
    # The current step's captures. A rule cannot read its own outputs, so each is spelled out where used.
    local: dict[str, ir.Expression]
    # By the identity of the expression, which is held here so that no other can take its place.
    spelled: dict[tuple[int, bool], tuple[ir.Expression, Cel]]
    # Whether to pay for forms that keep bytes which are not UTF-8.
    keeps_bytes: bool = False
    # What the step has read so far: its body, or one message for each turn of a dialogue.
    messages: Sequence[Cel] = ()

    @property
    def patterns(self) -> regexp2.Translator:
        return self.context.patterns

    def lower(self, expression: ir.Expression) -> Cel:
        if constant_size(expression) > _LONGEST_CONSTANT:
            raise too_large(expression.span)
        # Before lowering, which may descend a long way and then refuse.
        effort.spend(_NODE_EFFORT)
        key = (id(expression), self.keeps_bytes)
        if key not in self.spelled:
            self.spelled[key] = expression, self._lower(expression)
        _, value = self.spelled[key]
        self.context.work.spend(len(value.text))
        return within_limits(value, expression.span)

    def remember(self, expression: ir.Expression, variable: Cel) -> None:
        """From here on, the expression is read from this variable, which holds its every byte."""
        for keeps_bytes in (False, True):
            self.spelled[id(expression), keeps_bytes] = expression, variable

    def lower_let(self, let: ir.Let) -> Cel:
        """A random value that is the whole let, or one of its parts, needs no variable of its own."""
        parts = [self.draw(part) or self.lower(part) for part in parts_of(let.value)]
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
                may_split_crlf = any(_may_end_in_return(left) for left, _ in pairwise(parts))
                return [text.crlf(part) for part in ([cel.concat(parts)] if may_split_crlf else parts)]
        value = self._replace(keeps_bytes=True).lower(expression)
        if value.lossy:
            habits.warn_of_invalid_utf8(value.lossy, self.context.report)
        return [value]

    def resolve(self, expression: ir.Expression) -> ir.Expression:
        while isinstance(expression, ir.Variable) and expression.name in self.local:
            expression = self.local[expression.name]
        return expression

    def _lower(self, expression: ir.Expression) -> Cel:
        match expression:
            case ir.Compare() | ir.Member() | ir.Logic() if version := tested_version(expression):
                return once.lower_version_test(expression, version, self)
            case ir.Constant():
                return _constant(expression)
            case ir.Variable():
                return self._variable(expression)
            case ir.Call():
                return SPELLINGS[expression.function](expression, self)
            case ir.Concat():
                return cel.concat([self.lower(part) for part in expression.parts])
            case ir.Arithmetic():
                return cel.arithmetic(
                    self.lower(expression.left), expression.operator, self.lower(expression.right)
                )
            case ir.Not():
                return cel.negation(self.lower(expression.operand))
            case ir.Logic():
                return once.lower_logic(expression.operator, expression.operands, self)
            case ir.Compare() | ir.Member() | ir.Search():
                return self._predicate(expression)
            case ir.Quantified():
                return lists.lower_quantified(expression, self)
            case ir.Received():
                return self.messages[expression.turn - 1]
            case ir.Item():
                raise lists.refusal_of_list(expression.span)
            case _:
                assert_never(expression)

    def _predicate(self, test: ir.Compare | ir.Member | ir.Search) -> Cel:
        match test:
            case ir.Compare(operator, left, right) if lists.is_count(left, self) or lists.is_count(
                right, self
            ):
                return lists.compare_count(left, operator, right, self)
            case ir.Member(subject, options) if lists.is_count(subject, self):
                return cel.any_of(*(lists.compare_count(subject, "==", each, self) for each in options))
        return predicates.lower_predicate(test, self)

    def _variable(self, variable: ir.Variable) -> Cel:
        if variable.name not in self.local:
            # It is absent only if its definition has been refused.
            return self.context.named.get(variable.name, Cel(variable.name, "string"))
        return self.lower(self.local[variable.name])

    def draw(self, expression: ir.Expression, lowered: bool = False) -> Cel | None:
        """The CEL that draws a random value afresh, or None if the expression is not one."""
        match expression:
            case ir.Call("random_int", (ir.Constant(int(low)), ir.Constant(int(high)))):
                return cel.call("randomInt", "int", cel.number(low), cel.number(high))
            case ir.Call("random_string", (ir.Constant(int(count)), *given)):
                alphabet = text_of(given[0]) if given else LOWER_CASE_LETTERS
                alphabet = alphabet.lower() if lowered else alphabet
                draws = 1 if text.has_all_letters(alphabet) else count
                self.context.work.spend(draws * (_DRAW_COST + len(alphabet)))
                return text.random_string(count, alphabet)
            case ir.Call("lower", (subject,)):
                return self.draw(subject, lowered=True)
        return None


def _constant(constant: ir.Constant) -> Cel:
    match constant.value:
        case bool(value):
            return cel.TRUE if value else cel.FALSE
        case int(number):
            return cel.number(number)
        case bytes(data):
            return cel.data(data)
    raise lists.refusal_of_list(constant.span)


def _count(call: ir.Call, _: Lowerer) -> Cel:
    """A count that is compared with a constant never gets here."""
    raise lists.refusal_of_count(call.span)


def _random(call: ir.Call, scope: Lowerer) -> Cel:
    drawn = scope.draw(call)
    assert drawn, "the checker admits only constant arguments"
    return scope.context.drawn_once(call, drawn)


def _lower_case(call: ir.Call, scope: Lowerer) -> Cel:
    if drawn := scope.draw(call):
        return scope.context.drawn_once(call, drawn)
    subject = scope.lower(call.arguments[0])
    if not subject.shape.is_ascii:
        message = "xray has no `lower` for text that may hold more than ASCII"
        help = "compare or search the result directly, or extract with a class such as `[A-Za-z]` first"
        raise UnsupportedError(call.span, message, help)
    return text.lower_ascii(subject)


def _may_end_in_return(piece: Cel) -> bool:
    return (
        piece.constant.endswith(b"\r") if isinstance(piece.constant, bytes) else piece.shape.may_hold(b"\r")
    )


def _extract(call: ir.Call, scope: Lowerer) -> Cel:
    subject, patterns = scope.lower(call.arguments[0]), scope.patterns
    pattern = text_of(call.arguments[1]).decode()
    extraction = patterns.for_extraction(pattern)
    if extraction is None:
        message = "xray's regex engine extracts other text when a repeated group can match nothing"
        help = "make the group match at least one character, as in `(a+)*` for `(a*)*`"
        raise UnsupportedError(call.arguments[1].span, message, help)
    lossy = _loss_in_regex(subject, call) if extraction.admits_invalid else None
    shape = made_of(extraction.alphabet & subject.shape.alphabet)._replace(valid_utf8=lossy is None)
    if extraction.alphabet <= DOTTED_NUMBERS.alphabet:
        shape = shape.dotted_as(extractable(pattern.encode()))
    presence = text.matches(patterns.for_search(pattern), subject) if extraction.never_empty else None
    return text.group_of(extraction.pattern, subject)._replace(shape=shape, lossy=lossy, presence=presence)


def _trim(call: ir.Call, scope: Lowerer) -> Cel:
    subject = scope.lower(call.arguments[0])
    if not subject.shape.may_hold(WHITE_SPACE):
        return subject
    pattern = rf"(?s)^[{text.SPACE}]*(?P<{regexp2.GROUP}>.*[^{text.SPACE}]|)"
    shape = shape_of_call(call, lambda _: subject.shape)
    return text.group_of(pattern, subject)._replace(shape=shape, lossy=_loss_in_regex(subject, call))


def _loss_in_regex(subject: Cel, call: ir.Call) -> Span | None:
    """Where bytes may first have become U+FFFD, once `call` has put the subject through a regex."""
    return subject.lossy or (None if subject.shape.valid_utf8 else call.span)


def _header_name(call: ir.Call) -> str:
    return text_of(call.arguments[0]).decode()


def _called_back(call: ir.Call, scope: Lowerer) -> Cel:
    habits.warn_of_callback(call, scope.context.report)
    return scope.context.called_back()


def _favicon_hash(call: ir.Call, scope: Lowerer) -> Cel:
    habits.warn_of_favicon_hash(call, scope.context.report)
    return text.favicon_hash(scope.exact(call.arguments[0]))


Spelling: TypeAlias = Callable[[ir.Call, Lowerer], Cel]


def _function(spell: Callable[..., Cel], lower_argument: Callable[[Lowerer, ir.Expression], Cel]) -> Spelling:
    """A built-in that needs only its arguments. Its row gives the shape, unless the CEL already shows one."""

    def spelling(call: ir.Call, scope: Lowerer) -> Cel:
        arguments = {id(argument): lower_argument(scope, argument) for argument in call.arguments}
        value = spell(*(arguments[id(argument)] for argument in call.arguments))
        if value.shape is not ANYTHING or call.type is not ir.Type.STRING:
            return value
        return value.knowing(shape_of_call(call, lambda argument: arguments[id(argument)].shape))

    return spelling


# For a result that is the same whether a byte that is not UTF-8 is itself or U+FFFD.
_on_characters = partial(_function, lower_argument=Lowerer.lower)
_on_bytes = partial(_function, lower_argument=Lowerer.exact)

SPELLINGS: Mapping[str, Spelling] = {
    "status": lambda *_: responses.STATUS,
    "body": lambda _, scope: cel.concat(scope.messages),
    "title": lambda call, scope: responses.title(call.span, scope.patterns),
    "content_type": lambda *_: responses.CONTENT_TYPE,
    "elapsed": lambda *_: responses.LATENCY,
    "headers": lambda *_: responses.HEAD,
    "header": lambda call, scope: responses.first_header(
        _header_name(call), scope.keeps_bytes, call.span, scope.patterns
    ),
    "header_values": lambda call, _: responses.header_values(_header_name(call)),
    "has_header": lambda call, _: responses.has_header(_header_name(call)),
    **dict.fromkeys(TARGET_NAMES, lambda call, scope: scope.context.target(call)),
    "lower": _lower_case,
    "trim": _trim,
    "extract": _extract,
    "crlf": lambda call, scope: scope.exact(call),
    "upper": _on_characters(text.upper),
    "or_else": _on_characters(text.or_else),
    "if_else": _on_characters(cel.choice),
    "int": _on_characters(text.to_int),
    "string": _on_characters(text.to_string),
    "version": _on_characters(text.to_version),
    "base64_decode": _on_characters(text.base64_decode),
    "hex_decode": _on_characters(text.hex_decode),
    "length": _on_bytes(text.length),
    "replace": _on_bytes(text.replace),
    "substr": _on_bytes(text.substr),
    "base64": _on_bytes(text.base64),
    "hex": _on_bytes(text.hex_encode),
    "url_encode": _on_bytes(text.url_encode),
    "url_decode": _on_bytes(text.url_decode),
    "md5": _on_bytes(text.md5),
    "sha1": _on_bytes(partial(text.sha, "sha1")),
    "sha256": _on_bytes(partial(text.sha, "sha256")),
    "sha512": _on_bytes(partial(text.sha, "sha512")),
    "hmac_sha256": _on_bytes(text.hmac_sha256),
    "html_decode": _on_bytes(text.html_decode),
    "json_escape": _on_bytes(text.json_escape),
    "pack_int": _on_bytes(text.pack_int),
    "unpack_int": _on_bytes(text.unpack_int),
    "count": _count,
    "favicon_hash": _favicon_hash,
    "random_int": _random,
    "random_string": _random,
    "callback_host": lambda _, scope: scope.context.callback_host(),
    "callback_url": lambda call, scope: scope.exact(call),
    "called_back": _called_back,
}
