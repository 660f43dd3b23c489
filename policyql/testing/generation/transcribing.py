"""Turns a run of a rule into a test, and keeps that only if it gives the same run wherever it is played."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest

from policyql import ir
from policyql.analysis.findings import may_give_several
from policyql.backends.nuclei.requests.http import is_unsafe
from policyql.evaluator import (
    Answer,
    EvaluationError,
    Exchange,
    Found,
    Message,
    Outcome,
    Scan,
    ScriptedServer,
    TlsMessage,
    evaluate,
    has_expected_findings,
    scan_for_test,
    unmet_expectations,
)
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.messages import kind_of
from policyql.evaluator.scan import with_scheme
from policyql.functions.steps import HTTP
from policyql.ir.walk import definitions, known_text, parts_of, subexpressions
from policyql.source import NOWHERE
from policyql.testing.generation.routes import Router, Sent
from policyql.testing.generation.values import ValueNames, all_of, call, equals, number, reads_surroundings
from policyql.testing.literals import EXPECTED_BYTES, EXPECTED_FINDINGS
from policyql.testing.records.rehearsal import as_a_test_sees, course, rehearse
from policyql.testing.solver.playbook import NOT_FOUND

# Of the form that a real scanner and its callback server have.
_OTHER_ORIGIN = "http://127.0.0.1:41877"
_OTHER_CALLBACK_HOST = b"d" * 33 + b".127.0.0.1:10000"


class Scribe:
    """Writes the runs of one rule under one scan."""

    def __init__(self, rule: ir.Rule, scan: Scan) -> None:
        self._rule, self._scan = rule, scan
        target = parse_url(scan.url)
        self._scheme, self._base = target.scheme, target.path
        self._varies = reads_surroundings(rule)
        self._elsewhere = scan._replace(
            url=with_scheme(_OTHER_ORIGIN, self._scheme) + self._base.decode(),
            callback_host=_OTHER_CALLBACK_HOST,
        )
        # A let, an input or a constant says nothing about the server.
        fixed = {name for name, value in definitions(rule) if isinstance(value, ir.Constant)}
        varied = {each.name for loop in rule.loops for each in loop.variables}
        self._from_answers = {each.name for each in rule.all_reported if each.kind == "capture"} - (
            fixed - varied
        )
        self._names = ValueNames(rule, scan)
        self._router = Router(rule, self._names, scan, self._elsewhere)

    def test(
        self, name: str, outcome: Outcome, others: Sequence[Exchange] = (), loose: Collection[Hashable] = ()
    ) -> ir.Test | None:
        """None if no test can say what happened. Routes are exact, but for the requests in `loose`.

        `others` are exchanges that the run did not get to, though a scanner that skips less may.
        """
        test = ir.Test(
            name, outcome.fired, (), tuple(self._expectations(outcome.findings)), self._base,
            tuple(self._scan.inputs.items()), findings=self._findings(outcome), scheme=self._scheme,
        )  # fmt: skip
        # A 404 goes without saying, unless another reply would take its request.
        for with_defaults in (False, True):
            written = test.replace(replies=self._replies(outcome, others, loose, with_defaults))
            if self._replays(written, outcome):
                return written
        return None

    def reply(self, request: Message, answer: Answer | None, others: Sequence[Exchange] = ()) -> ir.Reply:
        """For a request that the run did not send."""
        route = self._router.route(Sent(request, request), _rivals(request, answer, others), exact=False)
        return self._answering(route, request, answer)

    def _replies(
        self, outcome: Outcome, others: Sequence[Exchange], loose: Collection[Hashable], with_defaults: bool
    ) -> tuple[ir.Reply, ...]:
        exchanges = outcome.exchanges
        exact = [
            sent for sent, answer in exchanges if answer != NOT_FOUND and as_a_test_sees(sent) not in loose
        ]
        replies: dict[ir.Reply, None] = {}
        for sent, (request, answer) in zip(self._sent(outcome), exchanges, strict=True):
            is_failed_handshake = isinstance(request, TlsMessage) and answer is None
            if is_failed_handshake or (answer == NOT_FOUND and not with_defaults):
                continue
            is_exact = request in exact
            # A loose reply must not stand in for an exact one, or a change to that request would go unseen.
            rivals = _rivals(request, answer, [*exchanges, *others]) + ([] if is_exact else exact)
            route = self._router.route(sent, rivals, is_exact)
            replies[self._answering(route, request, answer)] = None
        return in_order(replies)

    def _sent(self, outcome: Outcome) -> list[Sent]:
        requests = moved = outcome.requests
        if self._varies:
            with suppress(EvaluationError):
                moved = rehearse(
                    self._rule, [each.answer for each in outcome.exchanges], self._elsewhere
                ).requests
        manners = [
            (
                hop > 0,
                isinstance(trace.run.step.request, ir.HttpRequest) and is_unsafe(trace.run.step.request),
            )
            for trace in outcome.steps
            for attempt in trace.attempts
            for hop in range(len(attempt.exchanges))
        ]
        return [
            Sent(request, other if other and type(other) is type(request) else request, *manner)
            for request, other, manner in zip_longest(requests, moved[: len(requests)], manners)
        ]

    def _answering(self, route: ir.Reply, request: Message, answer: Answer | None) -> ir.Reply:
        if answer is None:
            return route.replace(drop=True)
        text, is_http = self._names.text, kind_of(request) is HTTP
        return route.replace(
            status=number(answer.status) if is_http and answer.status != 200 else None,
            headers=tuple(ir.Header(name, text(value), NOWHERE) for name, value in answer.headers),
            body=text(answer.body) if answer.body else None,
            delay=number(answer.delay, ir.Type.DURATION) if answer.delay else None,
            callbacks=answer.callbacks,
            callback_body=text(answer.callback_body) if answer.callback_body else None,
            handshake=answer.handshake,
        )

    def _findings(self, outcome: Outcome) -> tuple[str, ...] | int | None:
        if not outcome.fired or not may_give_several(self._rule):
            return None
        return (
            tuple(each.name or "" for each in outcome.findings)
            if self._rule.findings
            else len(outcome.findings)
        )

    def _expectations(self, findings: Sequence[Found]) -> Iterator[ir.Expression]:
        """An `expect` may hold of any finding, so of several, each has all its values in one."""
        tests = [list(self._value_tests(found)) for found in findings[:EXPECTED_FINDINGS]]
        return iter(dict.fromkeys(tests[0] if len(tests) == 1 else [all_of(each) for each in tests if each]))

    def _value_tests(self, found: Found) -> Iterator[ir.Expression]:
        own = (name for each in self._rule.findings if each.name == found.name for name in each.reported)
        for name in dict.fromkeys((*self._rule.reported, *own)):
            match found.reported.get(name.name) if name.name in self._from_answers else None:
                case bytes(value) if name.type is ir.Type.STRING and len(value) <= EXPECTED_BYTES:
                    yield equals(name, self._names.text(value))
                case tuple(items) if self._are_plain(items):
                    yield equals(name, ir.Constant(items, ir.Type.LIST, NOWHERE))
                case tuple(items):
                    yield equals(call("count", name), number(len(items)))
                case int(value) if name.type in (ir.Type.INT, ir.Type.BOOL):
                    yield equals(name, ir.Constant(value, name.type, NOWHERE))

    def _are_plain(self, items: tuple[bytes, ...]) -> bool:
        joined = b"\n".join(items)
        return len(joined) <= EXPECTED_BYTES and isinstance(self._names.text(joined), ir.Constant)

    def _replays(self, test: ir.Test, outcome: Outcome) -> bool:
        """Also with a port, as on a real scanner."""
        scans = [scan_for_test(test), *([scan_for_test(test, _OTHER_ORIGIN)] if self._varies else [])]
        try:
            for scan in scans:
                server = ScriptedServer(self._rule, test, scan)
                again = evaluate(self._rule, server, scan)
                if course(again) != course(outcome) or not has_expected_findings(test, again.findings):
                    return False
                if unmet_expectations(self._rule, test, server, again.findings):
                    return False
        except EvaluationError:
            return False
        return True


def _rivals(request: Message, answer: Answer | None, exchanges: Sequence[Exchange]) -> list[Message]:
    """The other requests that are to get another answer."""
    key = as_a_test_sees(request)
    return [
        each.request for each in exchanges if each.answer != answer and as_a_test_sees(each.request) != key
    ]


def in_order(replies: Collection[ir.Reply]) -> tuple[ir.Reply, ...]:
    """As their requests came, but of those for one path the most demanding is first."""
    by_path: dict[Hashable, list[ir.Reply]] = {}
    for reply in replies:
        by_path.setdefault((reply.kind, reply.method, _target(reply).partition(b"?")[0]), []).append(reply)
    return tuple(reply for alike in by_path.values() for reply in sorted(alike, key=_demands, reverse=True))


def _target(reply: ir.Reply) -> bytes:
    return known_text(*parts_of(reply.path)) if reply.path else b""


def _demands(reply: ir.Reply) -> tuple[bytes, bool, int]:
    """Of handshakes, a server prefers the newest."""
    version = reply.handshake.tls_version if reply.handshake else b""
    return version, b"?" in _target(reply), len(subexpressions(reply.when)) if reply.when else 0
