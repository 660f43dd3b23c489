"""Whether a rule's silent tests could have caught it out. A model that grades itself writes easy ones.

Take a rule that wants "acme_debug=on" in the answer to `GET "/setup"`:

    silent { }                                         no near miss, nor is a 404 or an unrelated page
    silent { otherwise { status: 403 } }               a near miss: the server refuses
    silent { otherwise { body: "acme_debug=off" } }    a near miss: it shares words with what the rule wants

A CVE rule must also tell two states of one product apart. It cannot if it wants only the product's name.
These are judgements by words. They turn away the lazy test, and prove nothing about a real server.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from policyql import ir
from policyql.evaluator import Answer, Attempt, Exchange, HttpMessage, Outcome
from policyql.evaluator.messages import body_of, first_header
from policyql.functions import tls
from policyql.functions.http import REDIRECT_STATUSES
from policyql.functions.table import CALLBACK_READERS
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_text,
    constant_texts,
    operands_of,
    subexpressions,
)
from policyql.lints.samples import url_decoded
from policyql.lints.vocabulary import COMMON, FILLER, FRAMING_HEADERS
from policyql.testing.playing import Play
from policyql.testing.records.rehearsal import attempts_of
from policyql.testing.values_seen import TESTS

NO_NEAR_MISS = (
    "No `silent` test is a near miss: an empty test, a bare 404 or an unrelated page would silence any rule. "
    "Add one in which the same product answers the rule's request, but is fixed or refuses it."
)
ONLY_THE_PRODUCT = (
    "This CVE rule only recognises the product, so it would fire on a patched server too. Compare the "
    "version, or match what only the flaw makes the server answer."
)
ONE_STATE = (
    "A CVE rule must tell two states of the product apart. Add a `silent` test of the patched product, in "
    "which the rule still recognises the product, and the version or the flaw's own sign keeps it silent."
)

_REFUSAL = (
    rb"(?i)unauth|noauth|authenticat|denied|forbidden|(?:log|sign).?in\b|required|disabled|invalid"
    rb"|incorrect|wrong|failed|rejected|refused|blocked|not (?:allowed|permitted)"
    rb"|\A-[A-Z]{3}|\A\w*error|(?m:^[45]\d\d )"
)
_REFUSING_STATUSES = (400, 401, 403, 405, 406, 407, 409, 413, 415, 421, 422, 423, 426, 451, 501)
_FRONT_PAGE = (
    rb"(?i)(?:/(?:api|v[0-9]|ui|web|app|portal))*(?:/(?:index|default|home|main|welcome|log[io]n|sign.?in"
    rb"|about|version|info|status|health|help|favicon|robots|readme)(?:\.\w+)?)?/?"
)
# What stands beside a product's name on its pages.
_BRANDING = frozenset(
    b"""about app appliance assets console copyright corp dashboard edition enterprise favicon gateway
    generator h1 home ico inc log login logo ltd manager name platform png portal powered product server sign
    static suite svg ui web welcome
    all button continue email forgot label me password please remember reserved rights submit user username
    """.split()
)
# Part of a dotted number, or a numbered build.
_RELEASE = rb"(?i)[0-9]\\?\.[0-9\[(]|\b(?:build|release|rev(?:ision)?|version)\W{1,4}[0-9]{2}"
_STATE = (
    rb"(?i)debug|enabled|disabled|setup|install|wizard|index of|error|exception|trace|guest|anonym|secret"
)
_TELLING_LENGTH = 4
_PACKET_HEAD = 16
_BLIND = ("elapsed", *CALLBACK_READERS)
_READERS = ("extract", "extract_all", "json", "json_all", "header", "header_all", "has_header", "version")


def weaknesses(rule: ir.Rule, plays: Sequence[Play], needs_near_miss: bool) -> Iterator[str]:
    """`plays` are the rule's tests, all of which passed."""
    signs = _Signs(rule, [play.outcome for play in plays if play.test.fires])
    silent = [play for play in plays if not play.test.fires]
    if needs_near_miss and not any(map(signs.is_near_miss, silent)):
        yield NO_NEAR_MISS
    is_for_a_cve = rule.info.cve or re.search(r"(?i)\bcve-[0-9]{4}-[0-9]", f"{rule.id} {rule.info.name}")
    if is_for_a_cve and (weakness := signs.cve_weakness(silent)):
        yield weakness


class _Signs:
    """What a rule wants to find."""

    def __init__(self, rule: ir.Rule, firing: Sequence[Outcome]) -> None:
        self._rule = rule
        self._roots = roots = [root for step in rule.steps for root in clause_expressions(step)]
        self._tests = [test for root in roots for test in _wanted(root)]
        self._test_ids = set(map(id, self._tests))
        self._texts = [text for test in self._tests for text in constant_texts(*operands_of(test))]
        self._firing_answers = [answer for outcome in firing for answer in _answers(outcome)]
        answered = (word for answer in self._firing_answers for word in _words_of(answer))
        # A page that names the product is the product's, whatever the rule wants of it.
        product = _words(b" ".join(re.findall(rb"\b[A-Z]\w+", rule.info.name.encode()))) - COMMON
        self._words = _words(b" ".join(self._texts)).union(answered, product)
        self._is_blind = bool(calls_to(_BLIND, *roots))

    @cached_property
    def _asks_for_more(self) -> bool:
        return not all(_is_front_page(step.request) for step in self._rule.steps)

    def is_near_miss(self, play: Play) -> bool:
        if any(reply.handshake for reply in play.test.replies) and self._has_step(ir.TlsRequest):
            return True
        # A server that has turned the old versions off refuses the handshake, as an empty test does.
        if any(_offers_only_old_tls(step.request) for step in self._rule.steps):
            return True
        # Where a protocol has no login, an allow list is the fix, and it just hangs up.
        if any(reply.drop for reply in play.used) and self._has_step(ir.TcpRequest):
            return True
        outcome, answers = play.outcome, _answers(play.outcome)
        # Where the flaw is in the error page, the fix is a plainer one.
        flawed_statuses = {answer.status for answer in self._firing_answers if answer.status >= 404}
        if play.used and any(answer.body and answer.status in flawed_statuses for answer in answers):
            return True
        # Such a rule has no text to find, so the same page without the delay or the header is its near miss.
        wants_no_text = self._is_blind or not self._tests
        if wants_no_text and play.used and any(answer.status != 404 for answer in answers):
            return True
        is_alike = self._recognises(outcome) or self._resembles(outcome) or _reads_a_value(outcome)
        return is_alike or any(map(_refuses, answers)) or any(map(_repeats_the_payload, outcome.exchanges))

    def cve_weakness(self, silent: Sequence[Play]) -> str | None:
        outcomes = [play.outcome for play in silent]
        is_recognised = any(map(self._recognises, outcomes))
        is_alike = is_recognised or any(map(self._resembles, outcomes))
        parts = [part for root in self._roots for part in self._easiest_way(root)]
        needed = [test for part in parts for test in _wanted(part)]
        if any(map(_is_about_a_release, parts)):
            # Without a number in it, the test would also silence `version(…) < version("999")`.
            numbered = [outcome for outcome in outcomes if any(map(_shows_a_number, _answers(outcome)))]
            holds = any(
                self._recognises(each) or self._resembles(each) or _reads_a_value(each) for each in numbered
            )
        elif needed and not self._is_blind and all(map(self._names_the_product, needed)):
            # A page that should have been refused can be the flaw itself.
            is_refused = any(_refuses(answer) for outcome in outcomes for answer in _answers(outcome))
            return None if self._asks_for_more and is_refused else ONLY_THE_PRODUCT
        elif self._asks_for_more or self._is_blind:
            holds = any(map(self.is_near_miss, silent))
        else:
            holds = is_recognised or (is_alike and any(re.search(_STATE, text) for text in self._texts))
        return None if holds else ONE_STATE

    def _has_step(self, kind: type) -> bool:
        return any(isinstance(step.request, kind) for step in self._rule.steps)

    def _recognises(self, outcome: Outcome) -> bool:
        """Whether some of what the rule wants was there."""
        seen = (pair for attempt in attempts_of(outcome) for pair in _values_in(attempt))
        return any(value and id(expression) in self._test_ids for expression, value in seen)

    def _resembles(self, outcome: Outcome) -> bool:
        for answer in _answers(outcome):
            if any(_is_like_packet(answer.body, other.body) for other in self._firing_answers):
                return True
            own = _words_of(answer)
            shared = own & self._words
            if shared - COMMON or (shared and 2 * len(shared) >= len(own)):
                return True
        return False

    def _easiest_way(self, expression: ir.Expression) -> list[ir.Expression]:
        """The parts of a condition. Of an `or` with a side that only names the product, just that side."""
        if not isinstance(expression, ir.Logic):
            return [expression]
        sides = [self._easiest_way(operand) for operand in expression.operands]
        for side in sides if expression.operator == "or" else ():
            tests = [test for part in side for test in _wanted(part)]
            if tests and all(map(self._names_the_product, tests)) and not any(map(_is_about_a_release, side)):
                return side
        return [part for side in sides for part in side]

    def _names_the_product(self, test: ir.Expression) -> bool:
        parts = subexpressions(test)
        if any(isinstance(part, ir.Variable) and part.kind == "let" for part in parts):
            return False
        sought = b" ".join(constant_texts(*operands_of(test)))
        if re.search(_STATE, sought):
            return False
        if isinstance(test, ir.Call) and test.function == "has_header":
            sought = re.sub(rb"(?i)\b(?:version|id|request|time)\b", b"", sought)
        if any(map(_is_banner, parts)):
            return True
        if not self._asks_for_more and (_is_markup(sought) or any(map(_reads_cookies, parts))):
            return True
        info = self._rule.info
        own = _words(" ".join([self._rule.id, info.name, *info.tags]).encode())
        words = _words(sought)
        proper_names = _words(b" ".join(re.findall(rb"\b[A-Z]\w+", sought))) if words & own else set()
        return bool(words) and words <= own | _BRANDING | proper_names


def _wanted(expression: ir.Expression, is_negated: bool = False) -> Iterator[ir.Expression]:
    """The tests and patterns that look for some text in an answer. A status or a media type is none."""
    if isinstance(expression, ir.Not | ir.Logic):
        for operand in operands_of(expression):
            yield from _wanted(operand, is_negated != isinstance(expression, ir.Not))
    elif not is_negated and not calls_to(("status", "content_type", "length", "elapsed"), expression):
        is_inequality = isinstance(expression, ir.Compare) and expression.operator != "=="
        if isinstance(expression, TESTS) and not is_inequality:
            yield expression
        yield from calls_to(("extract", "extract_all", "has_header"), expression)


def _offers_only_old_tls(request: ir.Request) -> bool:
    return isinstance(request, ir.TlsRequest) and request.max_version != tls.VERSIONS[-1]


def _is_banner(expression: ir.Expression) -> bool:
    if not isinstance(expression, ir.Call):
        return False
    name = constant_text(expression.arguments[0]) if expression.function == "header" else None
    return expression.function in ("title", "favicon_hash") or (name or b"").lower() in (
        b"server",
        b"x-powered-by",
    )


def _is_markup(text: bytes) -> bool:
    """Tags that any page has."""
    return bool(re.fullmatch(rb"(?i)(?:\s*<[/!]?(?:doctype html|html|head|title|body|div|form|p)>?)+", text))


def _reads_cookies(expression: ir.Expression) -> bool:
    return (constant_text(expression) or b"").lower() == b"set-cookie"


def _is_about_a_release(part: ir.Expression) -> bool:
    texts = (text for test in _wanted(part) for text in constant_texts(*operands_of(test)))
    return bool(calls_to(("version",), part)) or any(re.search(_RELEASE, text) for text in texts)


def _shows_a_number(answer: Answer) -> bool:
    texts = [answer.body, *(value for _, value in answer.headers)]
    return any(re.search(rb"[0-9]", text) for text in texts)


def _is_front_page(request: ir.Request) -> bool:
    """Whether it asks for what a server shows to anyone."""
    if not isinstance(request, ir.HttpRequest):
        return not request.expressions()
    path = constant_text(request.path)
    is_plain = request.method in ("GET", "HEAD") and not request.headers and request.body is None
    return is_plain and path is not None and bool(re.fullmatch(_FRONT_PAGE, path))


def _values_in(attempt: Attempt) -> Iterator[tuple[ir.Expression, ir.Value]]:
    return (pair for judgement in attempt.all_judgements for pair in judgement.seen)


def _reads_a_value(outcome: Outcome) -> bool:
    """Whether a field or a header that the rule reads was there, though with another value."""
    seen = (pair for attempt in attempts_of(outcome) for pair in _values_in(attempt))
    return any(
        value and isinstance(call, ir.Call) and call.function in _READERS and not _reads_only_constants(call)
        for call, value in seen
    )


def _reads_only_constants(call: ir.Call) -> bool:
    return call.function == "version" and constant_text(call.arguments[0]) is not None


def _answers(outcome: Outcome) -> list[Answer]:
    return [answer for _, answer in outcome.exchanges if answer]


def _refuses(answer: Answer) -> bool:
    if answer.status in (404, 410):
        return False
    is_redirect = answer.status in REDIRECT_STATUSES and first_header(answer.headers, "Location")
    return bool(is_redirect or answer.status in _REFUSING_STATUSES or re.search(_REFUSAL, answer.body[:4096]))


def _repeats_the_payload(exchange: Exchange) -> bool:
    """As a fixed server does that treats it as plain text."""
    request, answer = exchange
    query = request.target.partition(b"?")[2] if isinstance(request, HttpMessage) else b""
    payloads = (url_decoded(query).partition(b"=")[2], query.partition(b"=")[2], body_of(request).strip())
    if answer is None or answer.status == 404:
        return False
    return any(len(payload) >= _TELLING_LENGTH and payload in answer.body for payload in payloads)


def _is_like_packet(data: bytes, other: bytes) -> bool:
    """Binary answers have no words, so they are alike if half of their first bytes are the same."""
    pairs = list(zip(data[:_PACKET_HEAD], other, strict=False))
    same = [one for one, two in pairs if one == two]
    return (
        bool(re.search(rb"[\x00-\x08]", data[:_PACKET_HEAD])) and bool(same) and 2 * len(same) >= len(pairs)
    )


def _words_of(answer: Answer) -> set[bytes]:
    headers = [
        name.encode() + b" " + value for name, value in answer.headers if name.lower() not in FRAMING_HEADERS
    ]
    return _words(b" ".join([*headers, answer.body[:4096]]))


def _words(text: bytes) -> set[bytes]:
    return set(re.findall(rb"[a-z\x80-\xff][a-z0-9\x80-\xff]+", text.lower())) - FILLER
