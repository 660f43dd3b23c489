"""Takes inputs, cookies and what looks like a credential out of an answer that is recorded whole."""

import re
from collections.abc import Iterator

from policyql import ir
from policyql.evaluator import Answer, HttpMessage, Outcome, Scan
from policyql.evaluator.messages import Headers
from policyql.functions.codecs import base64, url_encode
from policyql.ir.walk import constant_text, rule_expressions, subexpressions
from policyql.testing.records.handshakes import map_texts
from policyql.testing.records.input_hiding import input_patterns
from policyql.testing.records.secret_forms import SECRETS_IN_TEXT, holds_secret

# A shorter secret is masked where it is known to be one, and not wherever else its letters occur.
_SEARCHED_LENGTH = 4
_SEARCHED_COUNT = 200


class Mask:
    """Keeps a secret's length and punctuation, and any word that the rule spells out, so patterns fit."""

    def __init__(self, rule: ir.Rule, outcome: Outcome, scan: Scan) -> None:
        constants = [constant_text(each) or b"" for each in subexpressions(*rule_expressions(rule))]
        self._spelled = b"\n".join(constants)
        words = dict.fromkeys(re.findall(rb"[A-Za-z0-9]{3,}", self._spelled))
        self._public = any_of([word for word in words if len(word) <= 64][:_SEARCHED_COUNT])
        self._drawn = drawn_values(rule, outcome)
        self._stand_ins: dict[bytes, bytes] = {}
        self.inputs = {name: self._input(value) for name, value in scan.inputs.items()}
        # The rule may look for what it sent, which in the test is made of the stand-in.
        self._input_forms = {
            encode(value): encode(self.inputs[name])
            for name, value in scan.inputs.items()
            for encode in (base64, url_encode, bytes)
        }
        searched = [
            secret for secret in dict.fromkeys(_secrets_in(outcome)) if len(secret) >= _SEARCHED_LENGTH
        ]
        self._known = any_of(searched[:_SEARCHED_COUNT])
        self._of_inputs = input_patterns(rule, outcome, scan)

    def _input(self, value: bytes) -> bytes:
        """Not even its punctuation is kept, unless the rule spells all of it."""
        return (
            value
            if value in self._spelled.split(b"\n")
            else re.sub(rb"[^A-Za-z0-9]", b"x", self.secret(value))
        )

    def secret(self, value: bytes) -> bytes:
        """The stand-in for a secret, which is the same each time: `Tr0ub-4dor` may become `aaaaa-aaaa`."""
        if value in self._drawn or value.lower() in (b"true", b"false", b"null", b"deleted"):
            return value
        if value not in self._stand_ins:
            # Different secrets stay different, for a rule that compares two of them.
            turn = len(self._stand_ins)
            alphabet = b"0123456789" if value.isdigit() else b"abcdef"
            filler = alphabet[turn % len(alphabet) :][:1]
            filler = filler.upper() if value.isupper() else filler
            pieces = self._public.split(value)
            pieces[::2] = [re.sub(rb"[A-Za-z0-9\x80-\xff]", filler, piece) for piece in pieces[::2]]
            self._stand_ins[value] = b"".join(pieces)
        return self._stand_ins[value]

    def text(self, text: bytes) -> bytes:
        """With a stand-in for each input, each secret known from a header, and each of a well-known form."""
        text = self._without_inputs(text)
        masked = bytearray(text)
        for pattern in (*map(re.compile, SECRETS_IN_TEXT), self._known):
            for found in pattern.finditer(text):
                start, end = found.span(found.lastindex or 0)
                if found[0] not in self._spelled and text[start:end] not in self.inputs.values():
                    masked[start:end] = self.secret(text[start:end])
        return bytes(masked)

    def _without_inputs(self, text: bytes) -> bytes:
        for pattern in self._of_inputs:
            text = pattern.sub(lambda found: self._input_forms.get(found[0], b"x" * len(found[0])), text)
        return text

    def answer(self, answer: Answer) -> Answer:
        headers = tuple((name, self._header(name, value)) for name, value in answer.headers)
        handshake = map_texts(answer.handshake, self._without_inputs)
        return answer._replace(headers=headers, body=self.text(answer.body), handshake=handshake)

    def _header(self, name: str, value: bytes) -> bytes:
        if name.lower().startswith("set-cookie"):
            value = self._without_inputs(value)
            pair, mark, attributes = value.partition(b";")
            # A cookie without a name is all value.
            key, equals, secret = pair.partition(b"=") if b"=" in pair else (b"", b"", pair)
            return value if pair in self._spelled else key + equals + self.secret(secret) + mark + attributes
        return self.secret(self._without_inputs(value)) if holds_secret(name) else self.text(value)


def drawn_values(rule: ir.Rule, outcome: Outcome) -> set[bytes]:
    """The random strings, which are the same in every test and so are no secret."""
    lets = (
        let for let in rule.lets if isinstance(let.value, ir.Call) and let.value.function == "random_string"
    )
    return {value for let in lets if isinstance(value := outcome.variables.get(let.name), bytes)}


def _secrets_in(outcome: Outcome) -> Iterator[bytes]:
    """Those that headers carry either way. A body may repeat them."""
    for request, answer in outcome.exchanges:
        sent: Headers = request.headers if isinstance(request, HttpMessage) else ()
        for name, value in sent + (answer.headers if answer else ()):
            if "cookie" in name.lower():
                pairs = value.split(b";")[: 1 if name.lower().startswith("set-") else None]
                yield from (pair.partition(b"=")[2].strip(b' "') for pair in pairs)
            elif holds_secret(name):
                yield value.rpartition(b" ")[2]


def any_of(texts: list[bytes]) -> re.Pattern[bytes]:
    """Finds the longest of the texts, as its one group."""
    return re.compile(b"(%b)" % (b"|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or b"(?!)"))
