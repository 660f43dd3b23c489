"""Keeps the operator's inputs out of what is shown of a run, however they were encoded on the way."""

import re
from collections.abc import Iterator, Mapping
from html.entities import codepoint2name

from policyql import ir
from policyql.evaluator import Attempt, Exchange, HttpMessage, Judgement, Outcome, Scan
from policyql.evaluator.messages import Headers
from policyql.evaluator.scan import drawn, opening_scope
from policyql.evaluator.values import Environment
from policyql.functions.codecs import base64, hex_encode
from policyql.functions.numbers import to_int
from policyql.ir.walk import step_expressions, subexpressions, variables_in
from policyql.testing.records.echoes import reads_response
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
        is_an_input = not isinstance(value, bool) and value in self._numbers
        return b"*" * len(str(value)) if is_an_input else value

    def line(self, text: str) -> str:
        return self.text(text.encode(errors="replace")).decode(errors="replace")

    def outcome(self, outcome: Outcome) -> Outcome:
        steps = [step._replace(attempts=list(map(self._attempt, step.attempts))) for step in outcome.steps]
        return outcome._replace(
            steps=steps, reported=self._values(outcome.reported), variables=self._values(outcome.variables)
        )

    def _values(self, values: Mapping[str, ir.Value]) -> dict[str, ir.Value]:
        return {name: self.value(value) for name, value in values.items()}

    def _attempt(self, attempt: Attempt) -> Attempt:
        return attempt._replace(
            row=self._values(attempt.row),
            exchanges=list(map(self._exchange, attempt.exchanges)),
            unanswered=self.line(attempt.unanswered),
            judgements=list(map(self._judgement, attempt.judgements)),
        )

    def _judgement(self, judgement: Judgement) -> Judgement:
        seen = [(expression, self.value(value)) for expression, value in judgement.seen]
        return judgement._replace(value=self.value(judgement.value), seen=seen)

    def _exchange(self, exchange: Exchange) -> Exchange:
        request, answer = exchange.request, exchange.answer
        if isinstance(request, HttpMessage):
            request = request._replace(
                target=self.text(request.target),
                headers=self._headers(request.headers),
                body=self.text(request.body),
                origin=self.line(request.origin),
            )
        else:
            request = request._replace(data=self.text(request.data))
        if answer:
            answer = answer._replace(headers=self._headers(answer.headers), body=self.text(answer.body))
        return exchange._replace(request=request, answer=answer)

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
    variables, tainted = dict(opening.variables), set(scan.inputs)

    def is_tainted(expression: ir.Expression) -> bool:
        return any(each.name in tainted for each in variables_in(expression))

    def results(*roots: ir.Expression) -> Iterator[bytes]:
        for call in subexpressions(*roots):
            if not isinstance(call, ir.Call) or call.type is not ir.Type.STRING or reads_response(call):
                continue
            if is_tainted(call) and all(each.name in variables for each in variables_in(call)):
                yield Environment(variables, opening.lookup).value(call)

    for let in rule.lets:
        if is_tainted(let.value):
            tainted.add(let.name)
            yield from results(drawn(let, scan.seed))
    for trace in outcome.steps:
        step = trace.run.step
        if step.loop:
            cells = (cell for row in step.loop.rows for cell in zip(step.loop.variables, row, strict=True))
            tainted.update(name.name for name, value in cells if is_tainted(value))
        tainted.update(
            each.name for each in step.captures if is_tainted(each.value) and not reads_response(each.value)
        )
        for attempt in trace.attempts:
            variables |= attempt.row
            variables |= {
                j.clause.name: j.value for j in attempt.judgements if isinstance(j.clause, ir.Capture)
            }
            yield from results(*step_expressions(step))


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
