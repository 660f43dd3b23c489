"""Takes cookies and credentials out of a live exchange before it is written into a rule."""

import re
from collections.abc import Iterator, Mapping

from policyql import ir
from policyql.evaluator import Answer, HttpMessage, Outcome
from policyql.evaluator.messages import Headers
from policyql.functions.codecs import base64, base64_decode, url_encode
from policyql.ir.walk import constant_text, rule_expressions, subexpressions

_SECRET_NAME = (
    r"(?:password|secret)[_-]\w{1,24}|pass(?:word|wd|phrase)?|pwd?|secret|token|key|auth(?:orization)?"
    r"|credentials?|session(?:_?id)?|csrf|xsrf"
)
_NAMED = _SECRET_NAME.encode()
# In each, the last group that took part is the secret.
_SECRETS_IN_TEXT = (
    rb"""(?i)(?:%b)["']?[ \t]{0,8}(?:=>|[=:,])[ \t]{0,8}(?:"([^"\r\n]+)"|'([^'\r\n]+)')""" % _NAMED,
    rb"""(?i)(?:%b)[ \t]{0,8}[=:][ \t]{0,8}(?:(?:basic|bearer) )?([^\s"'&<>;,]+)""" % _NAMED,
    rb"""(?i)(?:%b)["'][^<>]{0,80}?\b(?:value|content)=["']([^"']+)""" % _NAMED,
    rb"(?i)(?:%b)>([^<>\r\n]+)</" % _NAMED,
    # In a configuration file the value runs to the end of its line, whatever it holds.
    rb"""(?im)^[ \t]{0,16}[\w.-]{0,40}(?:pass(?:word|wd)?|secret)[ \t]{0,8}[=:][ \t]{0,8}([^\r\n]+)""",
    rb"(?im)(?:^(?:requirepass|masterauth)|\blogin \S{1,80}\s{1,8}password) (\S+)",
    rb"\$(?:[156y]|2[aby]|apr1|argon2id?|[PHS])\$([\w./$=,+]{8,})",
    rb"://[^\s/:@]{0,80}:([^\s/@]{1,200})@",
    rb"PRIVATE KEY-----([A-Za-z0-9+/=\s\\]+)",
    rb"\beyJ([\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]*)",
    rb"\b(?:AKIA|ASIA|gh[pousr]_|glpat-|xox[abprs]-|sk_live_)([\w-]{12,})",
)
# A shorter secret is masked where it is known to be one, and not wherever else its letters occur.
_SEARCHED_LENGTH = 4
_SEARCHED_COUNT = 200


class Mask:
    """Keeps a secret's length and punctuation, and any word that the rule spells out, so patterns fit."""

    def __init__(self, rule: ir.Rule, outcome: Outcome, inputs: Mapping[str, bytes]) -> None:
        constants = [constant_text(each) or b"" for each in subexpressions(*rule_expressions(rule))]
        self._spelled = b"\n".join(constants)
        words = dict.fromkeys(re.findall(rb"[A-Za-z0-9]{3,}", self._spelled))
        self._public = any_of([word for word in words if len(word) <= 64][:_SEARCHED_COUNT])
        drawn = (outcome.variables.get(let.name) for let in rule.lets if _is_drawn(let))
        self._drawn = {value for value in drawn if isinstance(value, bytes)}
        self._stand_ins: dict[bytes, bytes] = {}
        credentials = [value for name, value in inputs.items() if self.is_secret(name, value, outcome)]
        secrets = [form for value in credentials for form in (value, url_encode(value), base64(value))]
        secrets += _secrets_in(outcome)
        searched = [secret for secret in dict.fromkeys(secrets) if len(secret) >= _SEARCHED_LENGTH]
        self._known = any_of(searched[:_SEARCHED_COUNT])

    @staticmethod
    def is_secret(name: str, value: bytes, outcome: Outcome) -> bool:
        """Whether an input is named like a credential, or was sent as one."""
        sent = (m.headers for m in outcome.requests if isinstance(m, HttpMessage))
        texts = [text for headers in sent for key, text in headers if _holds_secret(key)]
        carried = any(value in text or value in base64_decode(text.rpartition(b" ")[2]) for text in texts)
        return carried or bool(re.search(f"{_SECRET_NAME}|cookie|user|login", name))

    def secret(self, value: bytes) -> bytes:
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
        masked = bytearray(text)
        for pattern in (*map(re.compile, _SECRETS_IN_TEXT), self._known):
            for found in pattern.finditer(text):
                if found[0] not in self._spelled:
                    start, end = found.span(found.lastindex or 0)
                    masked[start:end] = self.secret(text[start:end])
        return bytes(masked)

    def answer(self, answer: Answer) -> Answer:
        headers = tuple((name, self._header(name, value)) for name, value in answer.headers)
        return answer._replace(headers=headers, body=self.text(answer.body))

    def _header(self, name: str, value: bytes) -> bytes:
        if name.lower().startswith("set-cookie"):
            pair, mark, attributes = value.partition(b";")
            key, equals, secret = pair.rpartition(b"=") if b"=" not in pair else pair.partition(b"=")
            return value if pair in self._spelled else key + equals + self.secret(secret) + mark + attributes
        return self.secret(value) if _holds_secret(name) else self.text(value)


def _is_drawn(let: ir.Let) -> bool:
    return isinstance(let.value, ir.Call) and let.value.function == "random_string"


def _holds_secret(header: str) -> bool:
    return bool(re.search(f"(?i)(?:{_SECRET_NAME}|cookie2?)$", header))


def _secrets_in(outcome: Outcome) -> Iterator[bytes]:
    """Those that headers carry either way. A body may repeat them."""
    for request, answer in outcome.exchanges:
        sent: Headers = request.headers if isinstance(request, HttpMessage) else ()
        for name, value in sent + (answer.headers if answer else ()):
            if "cookie" in name.lower():
                pairs = value.split(b";")[: 1 if name.lower().startswith("set-") else None]
                yield from (pair.partition(b"=")[2].strip(b' "') for pair in pairs)
            elif _holds_secret(name):
                yield value.rpartition(b" ")[2]


def any_of(texts: list[bytes]) -> re.Pattern[bytes]:
    """Finds the longest of the texts, as its one group."""
    return re.compile(b"(%b)" % (b"|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or b"(?!)"))
