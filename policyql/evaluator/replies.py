"""The server, the scan and the expectations that a `test` block describes."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from policyql import effort, ir
from policyql.diagnostics import quoted
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.messages import (
    Answer,
    HttpMessage,
    Message,
    TcpMessage,
    TlsMessage,
    body_of,
    first_header,
    kind_of,
)
from policyql.evaluator.routes import ReplyIndex, spellings
from policyql.evaluator.scan import SIMULATED_ORIGIN, Scan, opening_scope, target_scope, with_scheme
from policyql.evaluator.trace import Found
from policyql.evaluator.values import Environment, EvaluationError, Seen
from policyql.functions.paths import encode_path
from policyql.functions.types import EMPTY_VALUES, EXTRACTED
from policyql.ir.walk import text_of

# Gives the bytes for `file("name")`, or raises OSError.
ReadFile: TypeAlias = Callable[[str], bytes]


def scan_for_test(test: ir.Test, origin: str = SIMULATED_ORIGIN, seed: int = 0) -> Scan:
    """On the host and port of `origin`, with the test's own scheme and base path."""
    base = test.base if test.base[:1] in (b"", b"/") else b"/" + test.base
    return Scan(with_scheme(origin, test.scheme) + encode_path(base).decode(), dict(test.inputs), seed)


class ScriptedServer:
    """A `Server` that answers as a test says. Several threads may call it at once.

    It stands for every host that a redirect may lead to. Making one reads the test's files, and raises
    `EvaluationError` if one cannot be read. A template that cannot be imported has no `rule`.
    """

    def __init__(
        self, rule: ir.Rule | None, test: ir.Test, scan: Scan, read_file: ReadFile | None = None
    ) -> None:
        self._test = test
        self._base = parse_url(scan.url).path
        self._opening = opening_scope(rule, scan) if rule else target_scope(scan)
        self._files = _read_files(test, read_file)
        self._index = ReplyIndex(test.replies, self._base, Environment(self.variables, self.lookup))
        # The positions of the replies that have fitted a request.
        self.used: set[int] = set()

    def __call__(self, message: Message) -> Answer | None:
        scope = Environment(
            self._opening.variables, lambda name, argument: self._read(message, name, argument)
        )
        for position in self._index.candidates(message, scope):
            reply = self._test.replies[position]
            if self._fits(reply, message, scope):
                self.used.add(position)
                return _answer(reply, scope)
        # For tcp this is a connection that is accepted and closed with nothing sent; for tls, a failure.
        return Answer(404)

    def lookup(self, name: str, argument: bytes) -> ir.Value:
        """The built-ins that a test can read without a request."""
        return self._files[argument] if name == "file" else self._opening.lookup(name, argument)

    @property
    def variables(self) -> Mapping[str, ir.Value]:
        return self._opening.variables

    def _fits(self, reply: ir.Reply, message: Message, scope: Environment) -> bool:
        if isinstance(message, TlsMessage):
            version = reply.handshake.tls_version.decode() if reply.handshake else ""
            if not message.min_version <= version <= message.max_version:
                return False
        elif reply.kind not in ("otherwise", kind_of(message).name):
            return False
        if isinstance(message, HttpMessage) and reply.path is not None:
            path = scope.value(reply.path) or self._base
            if reply.method != message.method or not path_fits(path, message.target):
                return False
        return reply.when is None or bool(scope.value(reply.when))

    def _read(self, message: Message, name: str, argument: bytes) -> ir.Value:
        request = message if isinstance(message, HttpMessage) else HttpMessage("", b"", body=body_of(message))
        match name:
            case "request_path":
                return request.target.partition(b"?")[0]
            case "request_query":
                return request.target.partition(b"?")[2]
            case "request_body":
                return request.body
            case "request_turn":
                return message.turn if isinstance(message, TcpMessage) else 0
            case "request_header":
                return first_header(request.headers, argument.decode("latin-1"))
        return self.lookup(name, argument)


def path_fits(written: bytes, received: bytes) -> bool:
    """A path without a query fits whatever query the request has."""
    return (received if b"?" in written else received.partition(b"?")[0]) in spellings(written)


def unmet_expectations(
    rule: ir.Rule | None, test: ir.Test, server: ScriptedServer, findings: Sequence[Found]
) -> list[tuple[ir.Expression, Seen]]:
    """Each `expect` that is true of no finding, with the values that it saw in the first."""
    if not test.expects:
        return []
    names = rule.all_reported if rule else []
    effort.spend(operations=len(names) + len(findings))
    unset = {name.name: EMPTY_VALUES[name.type] for name in names if name.kind == "capture"}
    opening = dict(server.variables)
    environments = [
        Environment(
            ChainMap(dict(each.reported), unset, opening, {EXTRACTED: tuple(each.evidence)}), server.lookup
        )
        for each in findings or [Found(None, "", "", {})]
    ]
    unmet = []
    for expect in test.expects:
        seen: Seen = []
        if not environments[0].value(expect, seen) and not any(
            each.value(expect) for each in environments[1:]
        ):
            unmet.append((expect, seen))
    return unmet


def has_expected_findings(test: ir.Test, findings: Sequence[Found]) -> bool:
    """Whether the verdict, and the test's `findings:` if it has one, are as the test says."""
    if test.findings is None:
        return bool(findings) == test.fires
    if isinstance(test.findings, int):
        return len(findings) == test.findings
    return sorted(finding.name or "" for finding in findings) == sorted(test.findings)


def _answer(reply: ir.Reply, scope: Environment) -> Answer | None:
    if reply.drop:
        return None
    return Answer(
        200 if reply.status is None else scope.value(reply.status),
        tuple([(header.name, scope.value(header.value)) for header in reply.headers]),
        b"" if reply.body is None else scope.value(reply.body),
        0 if reply.delay is None else max(scope.value(reply.delay), 0),
        reply.callbacks,
        callback_body=b"" if reply.callback_body is None else scope.value(reply.callback_body),
        handshake=reply.handshake,
    )


def _read_files(test: ir.Test, read_file: ReadFile | None) -> dict[bytes, bytes]:
    files: dict[bytes, bytes] = {}
    for call in test.walk():
        if not isinstance(call, ir.Call) or call.function != "file":
            continue
        name = text_of(call.arguments[0])
        if read_file is None:
            raise EvaluationError(f"cannot read {quoted(name)}: no files can be read here", call.span)
        try:
            if name not in files:
                files[name] = read_file(name.decode(errors="surrogateescape"))
        except OSError as error:
            reason = (error.strerror or str(error)).lower()
            raise EvaluationError(f"cannot read {quoted(name)}: {reason}", call.span) from None
    return files
