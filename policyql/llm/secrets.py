"""Takes the secrets out of a server's answers before a model sees them.

A model writes the rule, so masking what a trace prints would not do: the rule could print `hex(body)`. The
answers themselves are masked, and the rule is run again on those (`masked_run`). What it then computes
holds no secret, in whatever encoding.

    the server sent     Set-Cookie: sid=Zq81-kk3v        the page of session Zq81-kk3v
    the model sees      Set-Cookie: sid=xxxx-xxxx        the page of session xxxx-xxxx

Unlike a recording's mask, this one spares nothing that the rule spells, or it would confirm a guess.
"""

import html
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import Answer, Exchange, HttpMessage, Message, Outcome, Scan, evaluate
from policyql.evaluator.messages import Headers, first_header, payload_of
from policyql.functions.codecs import hex_encode, url_decode, url_encode
from policyql.ir.walk import calls_to, rule_expressions
from policyql.testing.records.handshakes import map_texts
from policyql.testing.records.public_text import base64_forms
from policyql.testing.records.secret_forms import SECRET_NAME, SECRETS_IN_TEXT, holds_secret

# Of a longer body, the rest is never shown.
SEEN_BYTES = 256 * 1024
# Besides a recording's. In each, the last group is the secret.
_FURTHER_FORMS = (
    # A response that was fetched over tcp, or a page that lists a request.
    rb"(?i)\b(?:set-)?cookie2?[\"']?: ?[\"']?[^=\s]{1,200}=([^\r\n\"'<]+)",
    rb'(?i)cookie" ?: ?"([^"=]+)"',
    # Redis's answers to CONFIG GET and HGETALL, and a user's hash in ACL LIST.
    rb"(?i)(?:%b)\r\n\$[0-9]{1,4}\r\n([^\r\n]+)" % SECRET_NAME.encode(),
    rb" #([0-9a-f]{64})\b",
    # A table's row, a label, a sentence, and a list of settings in JSON.
    rb"(?i)(?:pass(?:word|wd)?|secret|token|key):? ?</(?:t[dh]|dt)>\s{0,40}<[td]d[^<>]{0,80}>([^<>]+)",
    rb"(?i)(?:password|secret|token|key):? ?(?:</\w{1,8}>:? ?)?<(?:code|pre|tt)[^<>]{0,80}>([^<>]+)",
    rb"(?i)(?:password|secret|token|key) is:? (?=[a-z]{0,64}[0-9_!#$-])([^\s<\"']{6,})",
    rb'(?i)(?:pass(?:word|wd)?|secret|token|key)"\s{0,8}[:,][\s{]{0,40}"value"\s{0,8}:\s{0,8}"([^"]+)',
    # JSON inside a JSON string or inside HTML.
    rb'(?i)(?:pass(?:word|wd)?|secret|token|key)(?:\\"|&quot;) ?: ?(?:\\"|&quot;)([^\\&"]+)',
    rb"(?i)[?&;](?:\w{0,20}sessid|sid|code|ticket|sig|signature)=([\w.%-]{8,})",
)
_FORMS = tuple(map(re.compile, (*SECRETS_IN_TEXT, *_FURTHER_FORMS)))
# A JSON list or object with such a name holds secrets under any key, as `"api_keys": ["…", "…"]` does.
_COLLECTION = re.compile(
    rb'(?i)(?:passwords|secrets|tokens|(?:api|access|private)_?keys|credentials|cookies|sessions)"'
    rb"\s{0,8}:\s{0,40}([\[{][^\]}]{0,4096})"
)
_JSON_STRING = re.compile(rb'"((?:\\.|[^"\\])*)"(\s*:)?')
_ENCODED = re.compile(rb"[A-Za-z0-9+/]{16,}")
_LONG_WORD = re.compile(rb"[A-Za-z0-9]{20,}")
# Values that say whether there is a secret, which is often just what a rule must see.
_STATES = (
    rb"(?i)true|false|null|none|nil|yes|no|on|off|0|1|enabled|disabled|required|optional|deleted|anonymous"
    rb"|missing|invalid|expired|unset|empty|redacted|open|closed|enforced|strict|allowed|denied"
    rb"|basic|bearer|digest|ldap|oauth2?|oidc|saml|sso|\W+"
)
_GZIP_DATA = re.compile(rb"(?s)(\x1f\x8b\x08.{7}).+")
_LATER_RANGE = rb"(?i)content-range: ?bytes 0*[1-9]"
# A shorter secret is masked where its name stands, and not wherever else its letters occur.
_SEARCHED_LENGTH = 4
_SEARCHED_WORD_LENGTH = 8
_MOST_SEARCHED = 500
_LONGEST_SEARCHED = 256


class Secrets:
    """Those that one task's servers have sent. One that is known is masked in later answers too."""

    def __init__(self) -> None:
        self._known: dict[bytes, None] = {}
        self._searched: dict[bytes, None] = {}
        self._forms: list[bytes] | None = None

    def learn(self, exchanges: Iterable[Exchange]) -> None:
        answered = ((request, answer._replace(delay=0)) for request, answer in exchanges if answer)
        for request, answer in dict.fromkeys(answered):
            texts = [answer.body[:SEEN_BYTES], *(value for _, value in answer.headers)]
            in_texts = (text[start:end] for text in texts for start, end in _secrets_in(text))
            for secret in (*_secrets_in_headers(answer.headers), *in_texts, *_asked_for(request, answer)):
                self._known[secret] = None
                if len(secret) >= _SEARCHED_WORD_LENGTH or not (secret.isalpha() or secret.isdigit()):
                    self._search_for(secret)

    def hidden_in(self, answer: Answer) -> Answer:
        headers = tuple((name, self._header(name, value)) for name, value in answer.headers)
        body = _GZIP_DATA.sub(rb"\1", answer.body[:SEEN_BYTES])
        # A piece from the middle of a file may hold a secret without its name.
        if re.search(_LATER_RANGE, b"content-range: " + first_header(headers, "Content-Range") + body):
            body = b"x" * len(body)
        handshake = map_texts(answer.handshake, self.masked)
        return answer._replace(headers=headers, body=self.masked(body), handshake=handshake)

    def masked(self, text: bytes) -> bytes:
        """As long as the text, so that places and lengths stay as they were."""
        known = (span for form in self.found_in(text) for span in _places(form, text))
        masked = bytearray(text)
        for start, end in (*known, *_secrets_in(text)):
            masked[start:end] = _stand_in(text[start:end])
        return bytes(masked)

    def found_in(self, text: bytes) -> list[bytes]:
        """The known secrets that the text holds, in any of their encodings."""
        if self._forms is None:
            searched = list(self._searched)
            # A script full of random words must not push out the session's cookie.
            kept = dict.fromkeys([*searched[: _MOST_SEARCHED // 2], *searched[-_MOST_SEARCHED // 2 :]])
            self._forms = list(dict.fromkeys(form for secret in kept for form in _encodings(secret)))
        return [form for form in self._forms if form in text]

    def explain_difference(self, real: bytes, masked: bytes) -> bool:
        """Whether two requests differ only in whole secrets, which can be found again in an echo."""
        if len(real) != len(masked):
            return False
        differing = {at for at, (one, other) in enumerate(zip(real, masked, strict=True)) if one != other}
        for secret in list(self._known) if differing else ():
            for form in {secret, url_encode(secret)}:
                for span in _places(form, real):
                    if not differing.isdisjoint(range(*span)):
                        differing.difference_update(range(*span))
                        self._search_for(secret)
        return not differing

    def _search_for(self, secret: bytes) -> None:
        secret = secret[:_LONGEST_SEARCHED]
        if len(secret) >= _SEARCHED_LENGTH and secret not in self._searched:
            self._searched[secret] = None
            self._forms = None

    def _header(self, name: str, value: bytes) -> bytes:
        for secret in _secrets_in_headers(((name, value),)):
            # A short value may also occur in its cookie's name.
            start = value.index(secret, _start_of_value(name, value))
            value = value[:start] + _stand_in(secret) + value[start + len(secret) :]
        return self.masked(value)


class MaskedRun(NamedTuple):
    outcome: Outcome
    # False if it ended early, at a request that the rule had made out of a secret.
    is_whole: bool


def masked_run(rule: ir.Rule, live: Outcome, scan: Scan, secrets: Secrets) -> MaskedRun:
    """The rule's run on the masked answers. Raises `EvaluationError`.

    A server may repeat a request, and a secret that the rule has cut up or encoded cannot be found there. So
    from such a request on, no answer is given.
    """
    remaining = iter(live.exchanges)
    is_whole = True
    is_timed = bool(calls_to(("elapsed",), *rule_expressions(rule)))

    def answer(message: Message) -> Answer | None:
        nonlocal is_whole
        real = next(remaining, None)
        if real is None or not secrets.explain_difference(payload_of(real.request), payload_of(message)):
            is_whole = False
        if not (is_whole and real and real.answer):
            return None
        # Milliseconds differ from run to run, and would make each trace a new request to the model.
        delay = real.answer.delay if is_timed else real.answer.delay // 1000 * 1000
        return secrets.hidden_in(real.answer)._replace(delay=delay)

    outcome = evaluate(rule, answer, scan)
    return MaskedRun(outcome, is_whole)


def _places(piece: bytes, text: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find(piece, end)) >= 0:
        end = start + len(piece)
        yield start, end


def _secrets_in_headers(headers: Headers) -> Iterator[bytes]:
    for name, value in headers:
        secret = value[_start_of_value(name, value) :]
        if _sets_cookie(name):
            secret = secret.partition(b";")[0].strip(b' "')
        if (_sets_cookie(name) or holds_secret(name)) and secret and not re.fullmatch(_STATES, secret):
            yield secret


def _asked_for(request: Message, answer: Answer) -> Iterator[bytes]:
    """Bare values whose name is in the request, as in `GET /admin/token` or Redis's `GET admin:password`."""
    if isinstance(request, HttpMessage):
        names = [re.sub(rb"\.txt$", b"", request.target.partition(b"?")[0])]
        values = re.findall(rb'\A\s*"?([^\s"<{\[]{6,})"?\s*\Z', answer.body) if answer.status == 200 else []
    else:
        # In `session:42`, the telling name comes first.
        names = [name for word in payload_of(request).split() for name in (word, word.partition(b":")[0])]
        values = re.findall(rb"\$[0-9]{1,4}\r\n(\S+)(?=\r\n)", answer.body[:SEEN_BYTES])
    if any(holds_secret(name.decode(errors="replace")) for name in names):
        yield from (value for value in values if value not in names and not re.fullmatch(_STATES, value))


def _start_of_value(name: str, value: bytes) -> int:
    """After a cookie's name, if it has one, or after a scheme such as `Bearer`."""
    lead = re.match(rb"[^=;]*=" if _sets_cookie(name) else rb"(?i)(?:basic|bearer) ", value)
    return lead.end() if lead else 0


def _sets_cookie(header: str) -> bool:
    return header.lower().startswith("set-cookie")


def _secrets_in(text: bytes) -> Iterator[tuple[int, int]]:
    yield from _nameless_secrets(text)
    yield from _named_secrets(text)


def _named_secrets(text: bytes) -> Iterator[tuple[int, int]]:
    """Where the secrets of a known form are. A cookie's attributes are none."""
    for pattern in _FORMS:
        for found in pattern.finditer(text):
            start, end = found.span(found.lastindex or 0)
            if found[0].lower().startswith(b"set-cookie"):
                end = start + len(text[start:end].partition(b";")[0])
            if end > start and not re.fullmatch(_STATES, text[start:end]):
                yield start, end
    for collection in _COLLECTION.finditer(text):
        for string in _JSON_STRING.finditer(text, *collection.span(1)):
            is_key = bool(string[2])
            if len(string[1]) >= _SEARCHED_WORD_LENGTH and not (is_key or re.fullmatch(_STATES, string[1])):
                yield string.span(1)


def _nameless_secrets(text: bytes) -> Iterator[tuple[int, int]]:
    """Long words that look random, and base64 or hex of a text that holds a secret."""
    for word in _LONG_WORD.finditer(text):
        if all(len(re.findall(kind, word[0])) >= 2 for kind in (rb"[a-z]+", rb"[A-Z]+", rb"[0-9]+")):
            yield word.span()
    for run in _ENCODED.finditer(text):
        if any(next(_named_secrets(decoded), None) for decoded in _decodings(run[0])):
            yield run.span()


def _decodings(run: bytes) -> Iterator[bytes]:
    yield b64decode(run[: len(run) // 4 * 4])
    if re.fullmatch(rb"(?:[0-9a-fA-F]{2})+", run):
        yield bytes.fromhex(run.decode())


def _encodings(secret: bytes) -> Iterator[bytes]:
    yield from (secret, secret.lower(), secret.upper(), url_encode(secret), hex_encode(secret))
    yield html.escape(secret.decode("latin-1")).encode("latin-1")
    yield secret.replace(b"/", rb"\/")
    longer = (url_decode(secret), *base64_forms(secret))
    yield from (form for form in longer if len(form) >= _SEARCHED_WORD_LENGTH)


def _stand_in(secret: bytes) -> bytes:
    """Of the same kind of characters, so that most patterns still fit."""
    kinds = ((rb"[0-9]+", b"0"), (rb"[0-9a-f-]{8,}", b"a"), (rb"[0-9A-F-]{8,}", b"A"), (rb"[^a-z]+", b"X"))
    filler = next((filler for kind, filler in kinds if re.fullmatch(kind, secret)), b"x")
    return re.sub(rb"[^\s_./+=$%;-]", filler, secret)
