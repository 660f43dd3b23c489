"""Says which request a reply is for: exactly, or just enough to tell it from the rule's other requests.

    exact    on POST "/login?next=1" when request_header("X-Mode") == "debug" and request_body == "u=admin"
    loose    on POST "/login"

An exact route makes a test fail when the request changes. One is enough for each request.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.warnings.queries import rebuilt_query
from policyql.evaluator import HttpMessage, Message, Scan, TcpMessage
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.messages import body_of, first_header
from policyql.evaluator.scan import opening_scope
from policyql.functions.codecs import digest
from policyql.source import NOWHERE
from policyql.testing.generation.values import ValueNames, all_of, call, equals, number, text

# A scanner writes these itself, whatever a rule says.
_CLIENT_HEADERS = ("connection", "content-length", "trailer", "transfer-encoding")
# A longer part of a request is compared by its digest, or by its two ends.
_LONGEST_WRITTEN = 300
_END_BYTES = 60
_SHORTEST_END = 4
# Starts the name of a cookie by which a test's server remembers a request.
MARK = b"seen_"


class Sent(NamedTuple):
    """A request, and what it becomes with another target and callback host."""

    here: Message
    elsewhere: Message
    # Whether it follows a redirect, so that its headers are the client's own work.
    is_hop: bool = False
    # Whether nuclei sends it with its raw client, as it does a verbatim step.
    is_verbatim: bool = False


class Router:
    def __init__(self, rule: ir.Rule, names: ValueNames, here: Scan, elsewhere: Scan) -> None:
        self._names = names
        self._host = parse_url(here.url).host.encode()
        self._scope_elsewhere = opening_scope(rule, elsewhere)
        self._callback_elsewhere = elsewhere.callback_host

    def route(self, sent: Sent, rivals: Sequence[Message], exact: bool) -> ir.Reply:
        """A reply with no answer yet. It fits `sent`, and if that can be, none of the `rivals`."""
        request = sent.here
        if isinstance(request, TcpMessage):
            tests = [equals(call("request_turn"), number(request.turn))] if request.turn else []
            alike = [each for each in rivals if isinstance(each, TcpMessage) and each.turn == request.turn]
            if (exact and request.data) or alike:
                tests += self._tests(call("request_body"), request.data, body_of(sent.elsewhere))
            return ir.Reply("tcp", when=all_of(tests) if tests else None)
        if isinstance(request, HttpMessage) and isinstance(sent.elsewhere, HttpMessage):
            alike_http = [
                each for each in rivals if isinstance(each, HttpMessage) and _line(each) == _line(request)
            ]
            return self._http(
                request, sent.elsewhere, alike_http, exact and not sent.is_hop, sent.is_verbatim
            )
        return ir.Reply("tls")

    def _http(
        self, request: HttpMessage, other: HttpMessage, rivals: list[HttpMessage], exact: bool, verbatim: bool
    ) -> ir.Reply:
        path, _, query = request.target.partition(b"?")
        other_path, _, other_query = other.target.partition(b"?")
        tests: list[ir.Expression] = []
        written = self._stable(path, other_path)
        if written is None:
            tests += self._tests(call("request_path"), path, other_path)
        if (exact and query) or any(each.target != request.target for each in rivals):
            is_plain = query and query == _respelt(query, verbatim) and len(query) <= _LONGEST_WRITTEN
            whole = self._stable(request.target, other.target) if is_plain else None
            tests += [] if whole else self._query_tests(query, other_query, verbatim)
            written = whole or written
        rivals = [each for each in rivals if each.target == request.target]
        alike = [each for each in rivals if each.body == request.body]
        tests += self._header_tests(request, other, alike, exact)
        if (exact and request.body) or len(alike) < len(rivals):
            tests += self._tests(call("request_body"), request.body, other.body)
        when = all_of(tests) if tests else None
        return (
            ir.Reply("http", request.method, written, when) if written else ir.Reply("otherwise", when=when)
        )

    def _query_tests(self, here: bytes, elsewhere: bytes, verbatim: bool) -> list[ir.Expression]:
        """nuclei rebuilds a query, so that `a=&b=1` arrives as `a&b=1`. Either spelling fits."""
        subject = call("request_query")
        respelt = _respelt(here, verbatim), _respelt(elsewhere, verbatim)
        if respelt[0] == here:
            return self._tests(subject, here, elsewhere)
        match self._tests(subject, here, elsewhere), self._tests(subject, *respelt):
            case [ir.Compare(_, left, one)], [ir.Compare(_, same, other)] if left == same:
                return [ir.Member(left, (one, other), NOWHERE)]
        return self._tests(subject, here, respelt[1])

    def _header_tests(
        self, request: HttpMessage, other: HttpMessage, rivals: list[HttpMessage], exact: bool
    ) -> Iterator[ir.Expression]:
        for name in {name.lower(): name for name, _ in request.headers}.values():
            value = first_header(request.headers, name)
            is_usual = name.lower() in _CLIENT_HEADERS or (name.lower(), value) == ("host", self._host)
            tells_apart = any(first_header(each.headers, name) != value for each in rivals)
            if not value or is_usual or not (exact or tells_apart):
                continue
            subject = call("request_header", text(name.encode()))
            if name.lower() == "cookie" and MARK in value:
                for pair in value.split(b"; "):
                    yield ir.Search("contains", subject, self._names.text(pair), NOWHERE)
            else:
                yield from self._tests(subject, value, first_header(other.headers, name))

    def _tests(self, subject: ir.Expression, here: bytes, elsewhere: bytes) -> list[ir.Expression]:
        """That a part of a request is as it was, as far as it is the same in every run."""
        if len(here) <= _LONGEST_WRITTEN and (written := self._stable(here, elsewhere)):
            return [equals(subject, written)]
        if here == elsewhere:
            return [equals(call("md5", subject), text(digest("md5", here)))]
        start, end = _shared_start(here, elsewhere), _shared_start(here[::-1], elsewhere[::-1])[::-1]
        # Two encoded hosts may happen to agree in a few bytes.
        ends = {"startswith": start[:-_SHORTEST_END], "endswith": end[_SHORTEST_END:]}
        return [
            ir.Search(name, subject, self._names.text(each), NOWHERE) for name, each in ends.items() if each
        ]

    def _stable(self, here: bytes, elsewhere: bytes) -> ir.Expression | None:
        """An expression for the text that holds in both runs. A real callback host is known only in plain."""
        written = self._names.text(here)
        host = self._callback_elsewhere
        elsewhere = elsewhere.replace(host.replace(b":", b"%3A"), host)
        return written if self._scope_elsewhere.value(written) == elsewhere else None


def _respelt(query: bytes, verbatim: bool) -> bytes:
    return rebuilt_query(query, verbatim).removeprefix(b"?")


def _line(request: HttpMessage) -> tuple[str, bytes]:
    return request.method, request.target.partition(b"?")[0]


def _shared_start(one: bytes, other: bytes) -> bytes:
    pairs = zip(one[:_END_BYTES], other, strict=False)
    return bytes(byte for byte, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
