"""A rule's `request`, and the requests that xray cannot make."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

from policyql import ir
from policyql.backends.target import Document
from policyql.backends.xray import habits
from policyql.backends.xray.expressions import cel, responses
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.lowering import Lowerer
from policyql.backends.xray.expressions.text import matches
from policyql.backends.xray.paths import lower_path
from policyql.backends.xray.placeholders import template
from policyql.backends.xray.refusal import UnsupportedError, reporting
from policyql.diagnostics import either, quoted
from policyql.functions.steps import HTTP, TCP
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir import build
from policyql.ir.rule import DEFAULT_TIMEOUT
from policyql.ir.walk import constant_text, field_span, parts_of

SECOND = 1000
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "MOVE", "TRACE", "PROPFIND")
_CONTROLS = b"".join(re.findall(HEADER_CONTROLS, bytes(range(256))))


class Transport(NamedTuple):
    """How xray makes one kind of step."""

    # The value of the PoC's `transport`.
    name: str
    body: Cel
    # Each takes the kind's own class of request.
    fields: Callable[[Any, Lowerer], Document]
    refusals: Callable[[Any], Iterator[UnsupportedError]]


def lower_request(request: ir.Request, scope: Lowerer) -> Document:
    # A cached answer could be stale, would not set cookies, and has no latency of its own.
    return {"cache": False, **TRANSPORTS[request.kind.construct].fields(request, scope)}


def turns_of(request: ir.Request) -> Sequence[ir.Request]:
    """An xray rule writes once and reads once, so a dialogue takes one for each `read`.

    Sends that follow the last `read` take one more.
    """
    if not isinstance(request, ir.TcpRequest) or not request.reads:
        return [request]
    ends = request.reads if request.ends_with_read else (*request.reads, len(request.sends))
    bounds = pairwise((0, *ends))
    return [request.replace(sends=request.sends[start:end], reads=()) for start, end in bounds]


def is_answered(request: ir.Request) -> Cel:
    """What must hold besides xray's having got a response to the last of the request's turns."""
    if isinstance(request, ir.TcpRequest) and request.ends_with_read:
        return responses.HAS_MESSAGE
    # `read_timeout` is in whole seconds, so the rest of a timeout is checked afterwards.
    timeout = request.timeout or 0
    return cel.relation(responses.LATENCY, "<=", cel.number(timeout)) if timeout % SECOND else cel.TRUE


def is_sent(request: ir.Request, scope: Lowerer) -> Cel:
    """A control character in a header stops a request before it leaves."""
    headers = request.headers if isinstance(request, ir.HttpRequest) else ()
    tests = []
    for header in headers:
        with reporting(scope.context.report, header.span):
            risky = [each for each in scope.pieces(header.value) if each.shape.may_hold(_CONTROLS)]
            tests += [cel.negation(matches(HEADER_CONTROLS.decode(), each)) for each in risky]
    return cel.all_of(*tests)


def _read_timeout(request: ir.Request) -> str:
    """In seconds, rounded up."""
    return str(ceil((request.timeout or DEFAULT_TIMEOUT) / SECOND))


def _tcp_fields(request: ir.TcpRequest, scope: Lowerer) -> Document:
    content = _text(build.concat(request.sends, request.span), "content", scope)
    # Some engines have no default timeout for a tcp rule.
    return {"content": content, "read_timeout": _read_timeout(request)}


def _http_fields(request: ir.HttpRequest, scope: Lowerer) -> Document:
    fields: Document = {"method": request.method}
    with reporting(scope.context.report, request.path.span):
        fields["path"] = lower_path(request, scope)
    if request.headers:
        fields["headers"] = {header.name: _header_value(header, scope) for header in request.headers}
    if request.body is not None and (body := _text(request.body, "body", scope)):
        fields["body"] = body
    fields["follow_redirects"] = request.follows_redirects
    if fields["follow_redirects"]:
        habits.warn_of_redirects(request, scope.context.report)
    if request.timeout and request.timeout != DEFAULT_TIMEOUT:
        fields["read_timeout"] = _read_timeout(request)
    return fields


def _header_value(header: ir.Header, scope: Lowerer) -> str:
    value = _text(header.value, header.name.lower(), scope)
    # Go leaves out a User-Agent that is empty, but only after that test does it trim a space away.
    may_vanish = header.name.lower() == "user-agent" and not any(map(constant_text, parts_of(header.value)))
    return f"{value} " if may_vanish else value


def _text(value: ir.Expression, hint: str, scope: Lowerer) -> str:
    with reporting(scope.context.report, value.span):
        return template(scope.pieces(value), hint, value.span, scope.context.variables)
    return ""


def unsupported_requests(rule: ir.Rule) -> Iterator[UnsupportedError]:
    steps = rule.all_steps
    for step in steps:
        request = step.request
        if type(request) is not type(steps[0].request):
            message = "an xray PoC cannot hold both http and tcp steps"
            yield UnsupportedError(step.span, message, "write one rule for each protocol")
        if request.wait % SECOND:
            span = field_span(request, "wait", request.span)
            yield UnsupportedError(span, "xray pauses only for whole seconds", "round `wait:` up")
        yield from TRANSPORTS[request.kind.construct].refusals(request)


def _unsupported_in_tcp(request: ir.TcpRequest) -> Iterator[UnsupportedError]:
    if (request.timeout or 0) % SECOND:
        span = field_span(request, "timeout", request.span)
        yield UnsupportedError(span, "xray times a tcp step only in whole seconds", "round `timeout:` up")
    if any(before == after for before, after in pairwise(request.reads)):
        message = "xray reads until the peer falls silent, so it cannot tell two messages in a row apart"
        yield UnsupportedError(request.span, message, "put a `send:` between two reads, or use one `read`")


def _unsupported_in_http(request: ir.HttpRequest) -> Iterator[UnsupportedError]:
    if request.method not in METHODS:
        message = f"xray cannot send the method {quoted(request.method)}"
        yield UnsupportedError(request.span, message, f"use {either(METHODS)}")
    if not request.cookies and request.follows_redirects:
        message = "xray cannot be told to drop the cookies that a redirect sets"
        help = "remove `cookies: false`, or request the final path with `redirects: false`"
        yield UnsupportedError(field_span(request, "cookies", request.span), message, help)
    seen: set[str] = set()
    for header in request.headers:
        if header.name.lower() in seen:
            message = f"xray cannot send the header {quoted(header.name)} twice"
            yield UnsupportedError(header.span, message, "join the values in one header")
        seen.add(header.name.lower())
        if _reframes(header, request):
            message = f"xray frames the body itself, and would not send this {quoted(header.name)}"
            yield UnsupportedError(header.span, message, "remove the header")


def _reframes(header: ir.Header, request: ir.HttpRequest) -> bool:
    if header.name.lower() != "content-length":
        return header.name.lower() in ("transfer-encoding", "trailer")
    body = request.body or build.text(b"", header.span)
    return header.value != build.call("string", [build.call("length", [body], header.span)], header.span)


def unsupported_together(steps: Sequence[ir.Step]) -> Iterator[UnsupportedError]:
    """The requests of one PoC share their cookies, so one that has none must be alone."""
    if len(steps) == 1 and steps[0].loop is None:
        return
    for request in (step.request for step in steps if isinstance(step.request, ir.HttpRequest)):
        if request.verbatim:
            message = (
                "xray cannot keep a `verbatim` request apart from the cookies of the rule's other requests"
            )
            help = "remove `verbatim: true`; `..`, `//` and `%2e` are sent as written anyway"
            yield UnsupportedError(field_span(request, "verbatim", request.span), message, help)
        elif not request.cookies:
            message = "xray cannot keep this request apart from the cookies of the rule's other requests"
            help = "remove `cookies: false` if no cookie can matter, or give the step a rule of its own"
            yield UnsupportedError(field_span(request, "cookies", request.span), message, help)


TRANSPORTS: Mapping[str, Transport] = {
    HTTP.construct: Transport("http", responses.BODY, _http_fields, _unsupported_in_http),
    TCP.construct: Transport("tcp", responses.TCP_BODY, _tcp_fields, _unsupported_in_tcp),
}
