"""Writes the exchanges of a run as the syntax of a test."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from policyql import ir
from policyql.evaluator import Answer, Exchange, HttpMessage, Message, Outcome, Scan
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.messages import first_header
from policyql.evaluator.scan import opening_scope
from policyql.functions.table import BUILTINS
from policyql.ir.walk import step_expressions, subexpressions, variables_in
from policyql.syntax import nodes
from policyql.testing.records.masking import any_of

# A shorter value turns up by chance.
_NAMED_LENGTH = 4


class Transcriber:
    """`with_names` writes a random value, or one computed from it, as the expression that gave it."""

    def __init__(self, rule: ir.Rule, outcome: Outcome, scan: Scan, with_names: bool) -> None:
        self._rule, self._outcome, self._scan = rule, outcome, scan
        self._names = dict(reversed(list(_named_values(rule, scan)))) if with_names else {}
        self._named = any_of(list(self._names))

    def test(self, name: str, fires: bool) -> nodes.Test:
        base = parse_url(self._scan.url).path
        items: list[nodes.Item] = [_field("base", _literal(base))] if base else []
        items += [nodes.Input(nodes.Name(key), _literal(value)) for key, value in self._scan.inputs.items()]
        items += self._replies()
        items += self._expectations() if fires else ()
        return nodes.Test(_literal(name.encode()), fires, tuple(items))

    def _replies(self) -> Iterator[nodes.Reply]:
        alike: dict[tuple[str, bytes], list[Exchange]] = defaultdict(list)
        for exchange in self._outcome.exchanges:
            request = exchange.request
            alike[(request.method, request.target) if isinstance(request, HttpMessage) else ("", b"")].append(
                exchange
            )
        # A path without a query also fits the same path with one, so it has to come later.
        queried = {target.partition(b"?")[0] for _, target in alike if b"?" in target}
        for method, target in sorted(alike, key=lambda key: key[1] in queried):
            exchanges = alike[method, target]
            if all(exchange.answer == exchanges[0].answer for exchange in exchanges):
                exchanges = exchanges[:1]
            head = nodes.Request(nodes.Name(method), self._text(target)) if method else None
            differing = _differing([exchange.request for exchange in exchanges])
            for request, answer in exchanges:
                items = tuple(self._fields(answer, is_http=bool(method)))
                yield nodes.Reply("http" if method else "tcp", head, self._when(request, differing), items)

    def _when(self, request: Message, parts: list[str]) -> nodes.Expression | None:
        tests = tuple(
            nodes.Compare("==", _request_part(part), self._text(_part_of(request, part))) for part in parts
        )
        return nodes.Logic("and", tests) if len(tests) > 1 else next(iter(tests), None)

    def _fields(self, answer: Answer | None, is_http: bool) -> Iterator[nodes.Item]:
        if answer is None:
            yield _field("drop", nodes.Boolean(True))
            return
        if is_http and answer.status != 200:
            yield _field("status", nodes.Integer(answer.status))
        for name, value in answer.headers:
            yield nodes.Header(_literal(name.encode()), self._text(value))
        if answer.body:
            yield _field("body", self._text(answer.body))
        if answer.delay:
            yield _field("delay", nodes.Duration(answer.delay))

    def _expectations(self) -> Iterator[nodes.Expect]:
        for name in self._rule.reported:
            value = self._outcome.reported.get(name.name)
            if name.type is ir.Type.STRING and isinstance(value, bytes) and len(value) <= 200:
                yield nodes.Expect(nodes.Compare("==", nodes.Name(name.name), self._text(value)))

    def _text(self, data: bytes) -> nodes.Expression:
        pieces = self._named.split(data)
        if len(pieces) == 1:
            return _literal(data)
        parts = [self._names[piece] if index % 2 else piece for index, piece in enumerate(pieces) if piece]
        inserted = [part for part in parts if not isinstance(part, bytes)]
        if len(parts) == 1:
            return inserted[0]
        if not any(isinstance(below, nodes.Text) for part in inserted for below in part.walk()):
            return nodes.Text(tuple(parts), _style(data.replace(b'"', b"")))
        # An insertion cannot hold a string literal.
        operands = tuple(_literal(part) if isinstance(part, bytes) else part for part in parts)
        return nodes.Arithmetic(("+",) * (len(operands) - 1), operands)


def _named_values(rule: ir.Rule, scan: Scan) -> Iterator[tuple[bytes, nodes.Expression]]:
    """Each let, then each call or sum in the steps that reads nothing but lets, as a string."""
    scope = opening_scope(rule, scan)
    lets = [ir.Variable(let.name, "let", let.value.type, let.span) for let in rule.lets]
    used = subexpressions(*(root for step in rule.steps for root in step_expressions(step)))
    for expression in (*lets, *(e for e in used if isinstance(e, ir.Call | ir.Arithmetic))):
        syntax = _syntax(expression) if variables_in(expression) else None
        if syntax is None or expression.type not in (ir.Type.STRING, ir.Type.INT):
            continue
        value = scope.value(expression)
        if isinstance(value, int):
            value, syntax = b"%d" % value, nodes.Call(nodes.Name("string"), (syntax,))
        if len(value) >= _NAMED_LENGTH:
            yield value, syntax


def _syntax(expression: ir.Expression) -> nodes.Expression | None:
    """None unless the expression is made of lets, constants and plain functions."""
    match expression:
        case ir.Constant(bytes(value), ir.Type.STRING):
            return _literal(value)
        case ir.Constant(int(value), ir.Type.INT) if value >= 0:
            return nodes.Integer(value)
        case ir.Variable(name, "let"):
            return nodes.Name(name)
        case ir.Call(function, arguments) if BUILTINS[function].compute:
            operands = _all_syntax(arguments)
            return nodes.Call(nodes.Name(function), operands) if operands else None
        case ir.Concat(parts):
            operands = _all_syntax(parts)
            return nodes.Arithmetic(("+",) * (len(parts) - 1), operands) if operands else None
        case ir.Arithmetic(operator, left, right):
            operands = _all_syntax((left, right))
            return nodes.Arithmetic((operator,), operands) if operands else None
    return None


def _all_syntax(expressions: tuple[ir.Expression, ...]) -> tuple[nodes.Expression, ...]:
    found = tuple(syntax for syntax in map(_syntax, expressions) if syntax is not None)
    return found if len(found) == len(expressions) else ()


def _differing(requests: list[Message]) -> list[str]:
    """The headers that tell the requests apart, with "" for the body."""
    names = [name for request in requests if isinstance(request, HttpMessage) for name, _ in request.headers]
    parts = dict.fromkeys(["", *(name for name in names if name != "Referer")])
    return [part for part in parts if len({_part_of(request, part) for request in requests}) > 1]


def _part_of(request: Message, part: str) -> bytes:
    if not isinstance(request, HttpMessage):
        return request.data
    return first_header(request.headers, part) if part else request.body


def _request_part(part: str) -> nodes.Expression:
    if part:
        return nodes.Call(nodes.Name("request_header"), (_literal(part.encode()),))
    return nodes.Name("request_body")


def _field(name: str, value: nodes.Expression) -> nodes.Field:
    return nodes.Field(nodes.Name(name), value)


def _literal(data: bytes) -> nodes.Text:
    return nodes.Text((data,) if data else (), _style(data))


def _style(data: bytes) -> Literal["quoted", "raw", "block"]:
    return "block" if b"\n" in data.strip() else "raw" if b'"' in data else "quoted"
