"""Writes the exchanges of a run as the syntax of a test.

Requests that one `on` line would fit form a route. If they all got one answer, the route is one reply.
Otherwise each gets a `when` on the parts in which they differ:

    on POST "/login" when request_body == "user=admin" { status: 401 }
    on POST "/login" when request_body == "user=root" { status: 302 }
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.analysis.findings import may_give_several
from policyql.evaluator import (
    Answer,
    Exchange,
    Found,
    HttpMessage,
    Message,
    Outcome,
    Scan,
    TcpMessage,
    TlsMessage,
)
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.messages import body_of, first_header
from policyql.evaluator.scan import opening_scope
from policyql.functions.table import BUILTINS
from policyql.functions.tls import Handshake
from policyql.ir.walk import step_expressions, subexpressions, variables_in
from policyql.syntax import nodes
from policyql.testing.literals import (
    EXPECTED_BYTES,
    EXPECTED_FINDINGS,
    SHORTEST_NAMED,
    Literals,
    Style,
    callback_field,
    field,
    fit_one_literal,
    target_fields,
)
from policyql.testing.records.handshakes import fields_read
from policyql.testing.records.masking import any_of
from policyql.testing.records.rehearsal import as_a_test_sees

# Stands for the body among the names of a request's headers.
_BODY = ""


class _Route(NamedTuple):
    """For http a method and a target, and for tcp the turn of a dialogue."""

    method: str = ""
    target: bytes = b""
    turn: int = 0


class Transcriber:
    """`with_names` writes a random value, or one computed from it, as the expression that gave it."""

    def __init__(self, rule: ir.Rule, outcome: Outcome, scan: Scan, with_names: bool) -> None:
        self._rule, self._outcome, self._scan = rule, outcome, scan
        self._names = dict(reversed(list(_named_values(rule, scan)))) if with_names else {}
        self._named = any_of(list(self._names))

    def test(self, name: str, fires: bool) -> nodes.Test:
        target = parse_url(self._scan.url)
        items = target_fields(target.scheme, target.path, _LITERALS)
        items += [
            nodes.Input(nodes.Name(key), _LITERALS.text(value)) for key, value in self._scan.inputs.items()
        ]
        items += [*self._handshakes(), *self._replies()]
        items += [*self._findings(), *self._expectations()] if fires else ()
        return nodes.Test(_LITERALS.text(name.encode()), fires, tuple(items))

    def _handshakes(self) -> Iterator[nodes.Reply]:
        """The newest version comes first, as a server prefers it. A failed handshake needs no reply."""
        answers = (answer for _, answer in self._outcome.exchanges if answer)
        by_version = {each.handshake.tls_version: each.handshake for each in answers if each.handshake}
        always_written, defaults = {"tls_version", *fields_read(self._rule)}, Handshake()._asdict()
        for version in sorted(by_version, reverse=True):
            fields = (
                field(name, _LITERALS.value(value))
                for name, value in by_version[version]._asdict().items()
                if name in always_written or value != defaults[name]
            )
            yield nodes.Reply("tls", None, None, tuple(fields))

    def _replies(self) -> Iterator[nodes.Reply]:
        for route, exchanges in _by_route(self._outcome.exchanges):
            if all(exchange.answer == exchanges[0].answer for exchange in exchanges):
                exchanges = exchanges[:1]
            is_http = bool(route.method)
            head = nodes.Request(nodes.Name(route.method), self._text(route.target)) if is_http else None
            differing = _differing([exchange.request for exchange in exchanges])
            # Of replies that fit the same requests, only the first could ever answer.
            distinct: dict[tuple[bytes, ...], Exchange] = {}
            for each in exchanges:
                distinct.setdefault(tuple(_part_of(each.request, part) for part in differing), each)
            for request, answer in distinct.values():
                when, items = self._when(request, route, differing), tuple(self._fields(answer, is_http))
                yield nodes.Reply("http" if is_http else "tcp", head, when, items)

    def _when(self, request: Message, route: _Route, parts: list[str]) -> nodes.Expression | None:
        tests = [_equals(nodes.Name("request_turn"), nodes.Integer(route.turn))] if route.turn else []
        tests += [_equals(_request_part(part), self._text(_part_of(request, part))) for part in parts]
        return _all_of(tests) if tests else None

    def _fields(self, answer: Answer | None, is_http: bool) -> Iterator[nodes.Item]:
        if answer is None:
            yield field("drop", nodes.Boolean(True))
            return
        if is_http and answer.status != 200:
            yield field("status", nodes.Integer(answer.status))
        for name, value in answer.headers:
            yield nodes.Header(_LITERALS.text(name.encode()), self._text(value))
        if answer.body:
            yield field("body", self._text(answer.body))
        if answer.delay:
            yield field("delay", nodes.Duration(answer.delay))
        if answer.callbacks:
            yield callback_field(answer.callbacks)
        if answer.callback_body:
            yield field("callback_body", self._text(answer.callback_body))

    def _findings(self) -> Iterator[nodes.Field]:
        """`findings:`, for a rule that can give more than one."""
        found = self._outcome.findings
        if self._rule.findings:
            yield field("findings", _LITERALS.value(tuple((each.name or "").encode() for each in found)))
        elif may_give_several(self._rule):
            yield field("findings", nodes.Integer(len(found)))

    def _expectations(self) -> Iterator[nodes.Expect]:
        """An `expect` may hold of any finding, so of several, each has all its values in one."""
        tests = [list(self._value_tests(found)) for found in self._outcome.findings[:EXPECTED_FINDINGS]]
        conditions = tests[0] if len(tests) == 1 else [_all_of(each) for each in tests if each]
        return map(nodes.Expect, dict.fromkeys(conditions))

    def _value_tests(self, found: Found) -> Iterator[nodes.Expression]:
        """A test for each reported value that a step gave. Lets and inputs say nothing about the server."""
        own = (name for each in self._rule.findings if each.name == found.name for name in each.reported)
        captures = {each.name: each.type for each in (*self._rule.reported, *own) if each.kind == "capture"}
        # A number from a page, such as its length, is not the real one once the page has been reduced.
        keeps_numbers = bool(fields_read(self._rule))
        for name, kind in captures.items():
            match found.reported.get(name):
                case bytes(text) if kind is ir.Type.STRING and len(text) <= EXPECTED_BYTES:
                    yield _equals(nodes.Name(name), self._text(text))
                case tuple(items) if sum(map(len, items)) <= EXPECTED_BYTES:
                    yield _equals(nodes.Name(name), _LITERALS.value(items))
                case tuple(items):
                    size = nodes.Call(nodes.Name("count"), (nodes.Name(name),))
                    yield _equals(size, nodes.Integer(len(items)))
                case int(number) if kind is ir.Type.INT and keeps_numbers:
                    yield _equals(nodes.Name(name), _LITERALS.value(number))

    def _text(self, data: bytes) -> nodes.Expression:
        """A string literal, with each random value in it written as what gave it: `"id=\\(nonce)"`."""
        pieces = self._named.split(data)
        if len(pieces) == 1:
            return _LITERALS.text(data)
        parts = [self._names[piece] if index % 2 else piece for index, piece in enumerate(pieces) if piece]
        if len(parts) == 1:
            return self._names[data]
        if fit_one_literal(parts):
            return nodes.Text(tuple(parts), _style(data.replace(b'"', b"")))
        return _LITERALS.sum(parts)


def _by_route(exchanges: list[Exchange]) -> list[tuple[_Route, list[Exchange]]]:
    """The http and tcp exchanges without repeats, in the order in which their replies have to stand."""
    routes: dict[_Route, dict[object, Exchange]] = defaultdict(dict)
    for exchange in exchanges:
        request = exchange.request
        if not isinstance(request, TlsMessage):
            routes[_route_of(request)].setdefault((as_a_test_sees(request), exchange.answer), exchange)
    queried = {route.target.partition(b"?")[0] for route in routes if b"?" in route.target}
    has_dialogue = any(route.turn for route in routes)

    def fits_other_routes(route: _Route) -> bool:
        """A path without a query also fits that path with one, and a plain `on tcp` fits every turn."""
        return route.target in queried if route.method else has_dialogue and not route.turn

    return [(route, list(routes[route].values())) for route in sorted(routes, key=fits_other_routes)]


def _route_of(request: HttpMessage | TcpMessage) -> _Route:
    if isinstance(request, HttpMessage):
        return _Route(request.method, request.target)
    return _Route(turn=request.turn)


def _named_values(rule: ir.Rule, scan: Scan) -> Iterator[tuple[bytes, nodes.Expression]]:
    """Each let, then each call or sum in the steps that reads nothing but lets, as a string."""
    scope = opening_scope(rule, scan)
    lets = [ir.Variable(let.name, "let", let.value.type, let.span) for let in rule.lets]
    used = subexpressions(*(root for step in rule.all_steps for root in step_expressions(step)))
    for expression in (*lets, *(e for e in used if isinstance(e, ir.Call | ir.Arithmetic))):
        syntax = _syntax(expression) if variables_in(expression) else None
        if syntax is None or expression.type not in (ir.Type.STRING, ir.Type.INT):
            continue
        value = scope.value(expression)
        if isinstance(value, int):
            value, syntax = b"%d" % value, nodes.Call(nodes.Name("string"), (syntax,))
        if len(value) >= SHORTEST_NAMED:
            yield value, syntax


def _syntax(expression: ir.Expression) -> nodes.Expression | None:
    """None unless the expression is made of lets, constants and plain functions."""
    match expression:
        case ir.Constant(bytes(value), ir.Type.STRING):
            return _LITERALS.text(value)
        case ir.Constant(int(value), ir.Type.INT) if value >= 0:
            return nodes.Integer(value)
        case ir.Variable(name, "let"):
            return nodes.Name(name)
        case ir.Call(function, arguments) if BUILTINS[function].compute:
            operands = _all_syntax(arguments)
            return nodes.Call(nodes.Name(function), operands) if operands else None
        case ir.Concat(parts):
            operands = _all_syntax(parts)
            return _LITERALS.sum(operands) if operands else None
        case ir.Arithmetic(operator, left, right):
            operands = _all_syntax((left, right))
            return nodes.Arithmetic((operator,), operands) if operands else None
    return None


def _all_syntax(expressions: tuple[ir.Expression, ...]) -> tuple[nodes.Expression, ...]:
    found = tuple(syntax for syntax in map(_syntax, expressions) if syntax is not None)
    return found if len(found) == len(expressions) else ()


def _differing(requests: list[Message]) -> list[str]:
    """The parts that tell the requests apart: `_BODY`, and names of headers."""
    names = [name for request in requests if isinstance(request, HttpMessage) for name, _ in request.headers]
    parts = dict.fromkeys([_BODY, *(name for name in names if name != "Referer")])
    return [part for part in parts if len({_part_of(request, part) for request in requests}) > 1]


def _part_of(request: Message, part: str) -> bytes:
    if part != _BODY and isinstance(request, HttpMessage):
        return first_header(request.headers, part)
    return body_of(request)


def _request_part(part: str) -> nodes.Expression:
    if part == _BODY:
        return nodes.Name("request_body")
    return nodes.Call(nodes.Name("request_header"), (_LITERALS.text(part.encode()),))


def _equals(left: nodes.Expression, right: nodes.Expression) -> nodes.Expression:
    return nodes.Compare("==", left, right)


def _all_of(tests: list[nodes.Expression]) -> nodes.Expression:
    return nodes.Logic("and", tuple(tests)) if len(tests) > 1 else tests[0]


def _style(data: bytes) -> Style:
    if b"\n" in data.strip():
        return "block"
    return "raw" if b'"' in data else "quoted"


_LITERALS = Literals(_style)
