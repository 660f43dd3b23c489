"""A step as it runs for one row of its `for`: what it sends, and what an echo of that looks like."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, assert_never

from policyql import effort, ir
from policyql.functions.paths import encode_request_target
from policyql.ir.build import TooLargeError
from policyql.ir.rewrite import attempts
from policyql.ir.walk import (
    clause_expressions,
    constant_size,
    number_of,
    request_expressions,
    subexpressions,
    variables_in,
)
from policyql.lints.locations import Redirects
from policyql.lints.samples import HOST, READ, ResponseReader, World, only_header, url_decoded

# Rows of a longer loop share one attempt if they differ only in what they send.
_FEW_ROWS = 8
# How many bytes of echo all the tests of one step may search.
_ECHO_SEARCH = 2**26
_PLAIN_ECHO = 4096


class Sent(NamedTuple):
    """A request with sample values. A tcp request has only a body, and a handshake nothing."""

    target: bytes
    headers: tuple[bytes, ...]
    body: bytes
    # In a dialogue, what is sent between each `read` and the one before.
    turns: tuple[bytes, ...] = ()


class SampledAttempt:
    """`step` has the row's values in place of the loop's variables."""

    def __init__(self, step: ir.Step, run: ir.Run, rows: list[tuple[ir.Expression, ...]], samples: World):
        self.step = step
        self.run = run
        self.http = step.request if isinstance(step.request, ir.HttpRequest) else None
        self.samples = samples
        self.sent = [_send(run.step, row, samples) for row in rows]

    @cached_property
    def captures(self) -> list[ir.Capture]:
        """Those of its findings are included."""
        clauses = [*self.step.clauses, *(clause for each in self.step.findings for clause in each.clauses)]
        return [clause for clause in clauses if isinstance(clause, ir.Capture)]

    def answered(self, response: ResponseReader) -> World:
        """The samples, with this response and what the step captures from it."""
        world = World(self.samples, response)
        for capture in self.captures:
            world.define(capture.name, capture.value)
        return world

    def with_status(self, status: int) -> World:
        """An empty response."""
        return self.answered(lambda call: status if call.function == "status" else None)

    @cached_property
    def redirects(self) -> Redirects:
        first = self.sent[0]
        return Redirects(first.target + b" " + first.body, b" ".join(first.headers), self.answered)

    @cached_property
    def echo(self) -> World:
        """A harmless server that repeats the request, both as it came and decoded."""
        room = max(4096, _ECHO_SEARCH // _size(clause_expressions(self.step)))
        if self.http is None:
            return self.answered(self._tcp_echo(room))
        targets = [sent.target for sent in self.sent]
        if not self.http.verbatim:
            targets += [wire for target in targets if (wire := encode_request_target(target)) != target]
        rest = [text for sent in self.sent for text in (*sent.headers, sent.body)]
        page = b"<%s>" % _with_decodings(b" ".join([HOST + b":8443", *targets, *rest])[:room])
        address = _with_decodings(b" ".join(targets)[:room])
        redirect = only_header("Location", b"/?from=%s&" % address.translate(None, b"\r\n"))
        parameters = b" ".join(sent.target.partition(b"?")[2] for sent in self.sent)[:room]
        parts = {"body": page, "title": b"Results for %s." % _with_decodings(parameters)}
        return self.answered(lambda call: parts.get(call.function) or redirect(call))

    def plain_echo(self, decoded: bool) -> World:
        """A server whose body is the first row's address and body, in one spelling only."""
        return self._plain_echoes[decoded]

    @cached_property
    def _plain_echoes(self) -> dict[bool, World]:
        def showing(page: bytes) -> World:
            return self.answered(lambda call: page if call.function == "body" else None)

        request = b" ".join([self.sent[0].target, self.sent[0].body])[:_PLAIN_ECHO]
        return {False: showing(request), True: showing(url_decoded(request.replace(b"+", b" ")))}

    def _tcp_echo(self, room: int) -> ResponseReader:
        whole = b"".join(sent.body for sent in self.sent)[:room]
        turns = [b"".join(turn)[:room] for turn in zip(*(sent.turns for sent in self.sent), strict=True)]

        def respond(call: ir.Call) -> bytes | None:
            if call.function == READ:
                return turns[number_of(call.arguments[0]) - 1]
            return whole if call.function == "body" else None

        return respond


def attempts_of(run: ir.Run, samples: World, copies: int) -> Iterator[SampledAttempt]:
    """The work stays within `copies` times the size of the step as written."""
    step, loop = run.step, run.step.loop
    if loop is None:
        yield SampledAttempt(step, run, [()], samples)
        return
    size = _size([*request_expressions(step.request), *clause_expressions(step)])
    rows = loop.rows[: copies * (len(loop.rows) + size) // size]
    tested = {variable.name for variable in variables_in(*clause_expressions(step))}
    columns = [n for n, variable in enumerate(loop.variables) if variable.name in tested]
    groups: dict[object, list[tuple[ir.Expression, ...]]] = {}
    for row in rows:
        groups.setdefault(row if len(rows) <= _FEW_ROWS else tuple(row[n] for n in columns), []).append(row)
    for group in groups.values():
        try:
            [unrolled] = attempts(step.replace(loop=loop.replace(rows=(group[0],))))
        except TooLargeError:
            continue
        yield SampledAttempt(unrolled, run, group, samples)


def _send(step: ir.Step, row: tuple[ir.Expression, ...], samples: World) -> Sent:
    world, request = World(samples), step.request
    for variable, value in zip(step.loop.variables if step.loop else (), row, strict=True):
        world.define(variable.name, value)
    effort.spend(operations=4)
    match request:
        case ir.TcpRequest():
            sends = list(map(world.text, request.sends))
            turns = tuple(b"".join(sends[start:end]) for start, end in pairwise((0, *request.reads)))
            return Sent(b"", (), b"".join(sends), turns)
        case ir.TlsRequest():
            return Sent(b"", (), b"")
        case ir.HttpRequest():
            headers = tuple(world.text(header.value) for header in request.headers)
            return Sent(world.text(request.path), headers, world.text(request.body) if request.body else b"")
        case _:
            assert_never(request)


def _with_decodings(text: bytes) -> bytes:
    once = url_decoded(text)
    return b" ".join(dict.fromkeys([text, once, url_decoded(text.replace(b"+", b" ")), url_decoded(once)]))


def _size(roots: list[ir.Expression]) -> int:
    return 1 + sum(1 + constant_size(part) // 256 for part in subexpressions(*roots))
