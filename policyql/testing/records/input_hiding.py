"""Keeps the operator's inputs out of what is shown of a run, however they were encoded on the way.

With `--input password=hunter2`, a trace shows `*******` for the password. It also hides the password's
encoded forms, and values that the rule computed from it, such as `md5(nonce + password)`.
"""

import re
from collections.abc import Iterator, Mapping
from html.entities import codepoint2name
from typing import assert_never

from policyql import ir
from policyql.evaluator import (
    Attempt,
    Exchange,
    HttpMessage,
    Judgement,
    Message,
    Outcome,
    Scan,
    StepTrace,
    TcpMessage,
    TlsMessage,
)
from policyql.evaluator.messages import Headers
from policyql.evaluator.scan import drawn, opening_scope
from policyql.evaluator.trace import FindingTrace, captured_values, texts_of
from policyql.evaluator.values import Environment
from policyql.functions.codecs import base64, hex_encode
from policyql.functions.numbers import to_int
from policyql.ir.walk import definitions, step_expressions, subexpressions, variables_in
from policyql.testing.records.echoes import is_response_call, reads_response
from policyql.testing.records.handshakes import map_texts
from policyql.testing.records.public_text import base64_forms

# A shorter value is looked for only as a word of its own.
_TELLING_LENGTH = 4
# A pattern covers this much of a value, and a longer value has several.
_PATTERN_BYTES = 256
_BACKSLASHED = {"\n": "n", "\r": "r", "\t": "t"}


class InputHider:
    """Puts `*` for each byte, so that the sizes in a trace stay true."""

    def __init__(self, rule: ir.Rule, outcome: Outcome, scan: Scan) -> None:
        self._patterns = input_patterns(rule, outcome, scan)
        self._numbers = {to_int(value) for value in scan.inputs.values() if value.isdigit()}
        self._hidden: dict[bytes, bytes] = {}

    def text(self, text: bytes) -> bytes:
        if self._patterns and text not in self._hidden:
            hidden = bytearray(text)
            for pattern in self._patterns:
                for found in pattern.finditer(text):
                    hidden[found.start() : found.end()] = b"*" * len(found[0])
            self._hidden[text] = bytes(hidden)
        return self._hidden.get(text, text)

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, bytes):
            return self.text(value)
        if isinstance(value, tuple):
            return tuple(map(self.text, value))
        is_an_input = not isinstance(value, bool) and value in self._numbers
        return b"*" * len(str(value)) if is_an_input else value

    def line(self, text: str) -> str:
        return self.text(text.encode(errors="replace")).decode(errors="replace")

    def outcome(self, outcome: Outcome) -> Outcome:
        return outcome._replace(
            findings=[found._replace(reported=self._values(found.reported)) for found in outcome.findings],
            steps=self._steps(outcome.steps),
            variables=self._values(outcome.variables),
        )

    def _steps(self, steps: list[StepTrace]) -> list[StepTrace]:
        # The steps of one row of a group share one mapping, and still have to.
        rows = {id(step.row): self._values(step.row) for step in steps}
        return [
            step._replace(row=rows[id(step.row)], attempts=list(map(self._attempt, step.attempts)))
            for step in steps
        ]

    def _values(self, values: Mapping[str, ir.Value]) -> dict[str, ir.Value]:
        return {name: self.value(value) for name, value in values.items()}

    def _attempt(self, attempt: Attempt) -> Attempt:
        return attempt._replace(
            row=self._values(attempt.row),
            exchanges=list(map(self._exchange, attempt.exchanges)),
            unanswered=self.line(attempt.unanswered),
            judgements=list(map(self._judgement, attempt.judgements)),
            findings=[
                FindingTrace(finding, list(map(self._judgement, judgements)))
                for finding, judgements in attempt.findings
            ],
        )

    def _judgement(self, judgement: Judgement) -> Judgement:
        seen = [(expression, self.value(value)) for expression, value in judgement.seen]
        return judgement._replace(value=self.value(judgement.value), seen=seen)

    def _exchange(self, exchange: Exchange) -> Exchange:
        request, answer = exchange
        if answer:
            answer = answer._replace(
                headers=self._headers(answer.headers),
                body=self.text(answer.body),
                handshake=map_texts(answer.handshake, self.text),
            )
        return Exchange(self._request(request), answer)

    def _request(self, request: Message) -> Message:
        match request:
            case HttpMessage():
                return request._replace(
                    target=self.text(request.target),
                    headers=self._headers(request.headers),
                    body=self.text(request.body),
                    origin=self.line(request.origin),
                )
            case TcpMessage():
                return request._replace(data=self.text(request.data))
            case TlsMessage():
                return request
            case _:
                assert_never(request)

    def _headers(self, headers: Headers) -> Headers:
        return tuple((name, self.text(value)) for name, value in headers)


def input_patterns(rule: ir.Rule, outcome: Outcome, scan: Scan) -> list[re.Pattern[bytes]]:
    """They find the inputs and all that the rule computed from them, plain or in a common encoding."""
    if not any(scan.inputs.values()):
        return []
    values = [*scan.inputs.values(), *_computed_from_inputs(rule, outcome, scan)]
    forms = []
    for value in dict.fromkeys(values):
        forms += [value, value.strip(), base64(value), hex_encode(value)]
        inner = [form for form in base64_forms(value) if len(form) >= _TELLING_LENGTH]
        forms += inner + [form.replace(b"+", b"-").replace(b"/", b"_") for form in inner]
    parts = (form[at : at + _PATTERN_BYTES] for form in forms for at in range(0, len(form), _PATTERN_BYTES))
    return [_in_any_spelling(part) for part in dict.fromkeys(parts)]


def _computed_from_inputs(rule: ir.Rule, outcome: Outcome, scan: Scan) -> Iterator[bytes]:
    """The results of functions such as `md5(nonce + password)`. Joining texts hides nothing."""
    opening = opening_scope(rule, scan)
    tainted = _names_holding_inputs(rule, scan)
    for let in rule.lets:
        yield from _results([drawn(let, scan.seed)], tainted, opening)
    variables = dict(opening.variables)
    of_groups = [value for repeat in rule.repeats for row in repeat.loop.rows for value in row]
    for trace in outcome.steps:
        roots = [*step_expressions(trace.run.step), *(of_groups if trace.row else ())]
        for attempt in trace.attempts:
            variables |= {**trace.row, **attempt.row, **captured_values(attempt.judgements)}
            received = [answer.body for _, answer in attempt.exchanges if answer]
            # Two findings may each capture a value of their own under one name.
            for own in [captured_values(each.judgements) for each in attempt.findings] or [{}]:
                known = Environment(variables | own, opening.lookup, received=received)
                yield from _results(roots, tainted, known)


def _names_holding_inputs(rule: ir.Rule, scan: Scan) -> set[str]:
    """The inputs, and each let, loop variable and capture that is made of them and not of an answer."""
    names = set(scan.inputs)
    for name, value in definitions(rule):
        if any(each.name in names for each in variables_in(value)) and not reads_response(value):
            names.add(name)
    return names


def _results(roots: list[ir.Expression], tainted: set[str], known: Environment) -> Iterator[bytes]:
    """The texts that come from each call which reads a tainted name, if all that it reads is `known`."""
    for call in subexpressions(*roots):
        if not isinstance(call, ir.Call) or call.type not in (ir.Type.STRING, ir.Type.LIST):
            continue
        is_tainted = any(each.name in tainted for each in variables_in(call))
        if is_tainted and all(_is_known(part, known) for part in subexpressions(call)):
            yield from texts_of(known.value(call))


def _is_known(part: ir.Expression, known: Environment) -> bool:
    match part:
        case ir.Variable(name):
            return name in known.variables
        case ir.Received(turn):
            return turn <= len(known.received)
        case ir.Call("callback_request" | "callback_address" | "called_back"):
            return False
        case _:
            return not is_response_call(part)


def _in_any_spelling(value: bytes) -> re.Pattern[bytes]:
    pattern = b"".join(map(_spellings, value.decode(errors="surrogateescape")))
    if len(value) < _TELLING_LENGTH:
        pattern = rb"(?:(?<![A-Za-z0-9])|(?<=%%[0-9A-F]{2}))%b(?![A-Za-z0-9])" % pattern
    return re.compile(pattern, re.IGNORECASE)


def _spellings(character: str) -> bytes:
    """As it is, and as URLs, HTML and JSON escape it."""
    data, code = character.encode(errors="surrogateescape"), ord(character)
    if data.isalnum():
        return data
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    forms = [
        b"".join(b"%%(?:25)*%02X" % byte for byte in data),
        f"&(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, 'apos')});".encode(),
        "".join(rf"\\u{unit}" for unit in units).encode(),
        rb"\\" + re.escape(_BACKSLASHED.get(character, character).encode(errors="surrogateescape")),
        *([rb"\+", b"%2B"] if character == " " else []),
        re.escape(data),
    ]
    return b"(?:%b)" % b"|".join(forms)
