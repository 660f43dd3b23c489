"""What one test, being true or false, shows about the server: a kind of evidence, and a weight.

    status == 200                  STATUS    0
    not body contains "denied"     ABSENCE   0
    body contains "admin"          TEXT      1
    body contains "Grafana"        TEXT      5, which is `ENOUGH`
    called_back()                  PROOF     5

A route is a set of facts that together make the rule fire. The lints warn of one that weighs too little.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from policyql import effort, ir
from policyql.functions.patterns import matches
from policyql.functions.table import BUILTINS, Group
from policyql.functions.tls import Handshake
from policyql.ir.walk import subexpressions
from policyql.lints.attempts import SampledAttempt
from policyql.lints.readings import CALLBACK_PARTS, NOTHING, OPAQUE, Reading, pattern_weight, text_weight
from policyql.lints.regex_outline import outline
from policyql.lints.samples import World
from policyql.lints.specificity import ENOUGH, is_media_type
from policyql.lints.vocabulary import FRAMING_HEADERS, USUAL_HEADERS, WIDESPREAD_HEADERS

LOCATION_PARTS = frozenset(["location", "headers"])
_CERTIFICATE_NAMES = frozenset(["cert_subject", "cert_issuer", "cert_names"])
_OLD_TLS = ("1.0", "1.1")
_SCRIPT = rb"(?i)<script|\bon[a-z]{3,20} ?=|\b(?:alert|confirm|prompt)[(`]|javascript:"


class Kind(IntEnum):
    """A route with too little evidence is blamed on the highest of its kinds up to `ECHO`."""

    # The step was answered, or the test reads no response.
    NOTHING = 0
    # Content type, size, or a quick answer.
    SHAPE = 1
    STATUS = 2
    # True of an empty response.
    ABSENCE = 3
    TEXT = 4
    WILDCARD = 5
    VERSION = 6
    # `all(list)`, which an empty list passes.
    VACUOUS = 7
    ECHO = 8
    # These are the point of a check, and have lints of their own.
    MARKUP = 9
    REDIRECT = 10
    DELAY = 11
    # A callback, a comparison of two responses, or a property of a TLS handshake.
    PROOF = 12
    # The test uses a built-in that the lints cannot weigh, so it gets the benefit of the doubt.
    OPAQUE = 13


class Fact(NamedTuple):
    test: ir.Expression
    holds: bool
    reading: Reading
    # The attempt whose response is tested.
    attempt: SampledAttempt
    kind: Kind = Kind.NOTHING
    weight: float = 0
    # The text or pattern that is sought, with sample values.
    sought: bytes = b""
    # The name of the finding that holds the test, if one does.
    finding: str = ""

    def allows_status(self, status: int) -> bool:
        """Whether it is still a fact when the response has this status."""
        return self.attempt.with_status(status).value(self.test) == self.holds

    @property
    def reads_greeting(self) -> bool:
        """Whether it tests only what a dialogue's peer says before anything is sent."""
        sent = self.attempt.sent[0].turns
        turns = self.reading.turns if len(self.reading.attempts) == 1 else ()
        return bool(turns) and not any(sent[: max(turns)])


class Claim(NamedTuple):
    """What a finding's description changes in how its evidence is judged."""

    severity: str
    is_injection: bool


def claim_of(info: ir.Info) -> Claim:
    described = " ".join((info.name, *info.tags, *info.cwe))
    effort.spend_on(described, 4)
    found = re.search(r"(?i)xss|cross.site.scripting|html.injection|\bcwe-(?:79|80)\b", described)
    return Claim(info.severity, bool(found))


def judge_answer(attempt: SampledAttempt) -> Fact:
    """The fact that a step was answered. It shows nothing, unless the step offers only outdated TLS."""
    fact = Fact(ir.Constant(True, ir.Type.BOOL, attempt.step.span), True, NOTHING, attempt)
    request = attempt.step.request
    is_outdated = isinstance(request, ir.TlsRequest) and request.max_version in _OLD_TLS
    return fact._replace(kind=Kind.PROOF, weight=ENOUGH) if is_outdated else fact


def judge(fact: Fact, claim: Claim, empty: World) -> Fact:
    """Fills in the kind and the weight. `empty` holds what each capture is when responses are empty."""
    test, reading = fact.test, fact.reading
    if not reading.parts:
        return fact
    if OPAQUE in reading.parts:
        return fact._replace(kind=Kind.OPAQUE, weight=ENOUGH)
    if reading.parts == {"status"}:
        return fact._replace(kind=Kind.STATUS)
    if isinstance(test, ir.Quantified):
        return fact._replace(kind=Kind.VACUOUS)
    if reading.parts & CALLBACK_PARTS:
        return fact._replace(kind=Kind.PROOF, weight=ENOUGH, sought=_sought(fact))
    if len(reading.attempts) > 1 or len(reading.turns) > 1:
        return _judge_comparison(fact)
    if not reading.parts.isdisjoint(Handshake._fields):
        return _judge_handshake(fact._replace(sought=_sought(fact)), claim)
    is_true_when_empty = empty.value(test) == fact.holds
    if "elapsed" in reading.parts:
        is_delay = not is_true_when_empty and _grows_true(fact)
        return fact._replace(kind=Kind.DELAY, weight=ENOUGH) if is_delay else fact._replace(kind=Kind.SHAPE)
    fact = fact._replace(sought=_sought(fact))
    effort.spend_on(reading.selector, 8)
    if is_true_when_empty:
        return _judge_absence(fact, claim)
    if reading.parts & LOCATION_PARTS and fact.attempt.redirects.is_sought(test, fact.holds, reading.parts):
        return fact._replace(kind=Kind.REDIRECT, weight=ENOUGH)
    fact = _judge_presence(fact, claim)
    return _judge_echo(fact, claim) if _is_echoed(fact) else fact


def accepts_anything(pattern: bytes) -> bool:
    return not outline(pattern).text.strip() and all(matches(text, pattern) for text in (b"", b"\1 q\n<7"))


def _grows_true(fact: Fact) -> bool:
    """`elapsed > 0s` and the like ask for no delay."""
    test = fact.test
    limits = (test.left, test.right) if isinstance(test, ir.Compare) else ()
    return not any(isinstance(limit, ir.Constant) and limit.value in (0, 1) for limit in limits)


def _judge_comparison(fact: Fact) -> Fact:
    if isinstance(fact.test, ir.Search):
        if not fact.holds:
            return fact._replace(kind=Kind.ABSENCE)
        if fact.attempt.echo.value(fact.test):
            return fact._replace(kind=Kind.ECHO, sought=_sought(fact))
    return fact._replace(kind=Kind.PROOF, weight=ENOUGH)


def _judge_handshake(fact: Fact, claim: Claim) -> Fact:
    """A version, a cipher, a date or a wrong name is itself the finding. A name that is sought is a text."""
    is_sought = fact.holds if isinstance(fact.test, ir.Search) else _is_equality(fact)
    names_a_product = is_sought and fact.sought and fact.reading.parts <= _CERTIFICATE_NAMES
    if names_a_product and claim.severity not in ("info", "low"):
        return _judge_presence(fact, claim)
    return fact._replace(kind=Kind.PROOF, weight=ENOUGH)


def _judge_absence(fact: Fact, claim: Claim) -> Fact:
    test, parts = fact.test, fact.reading.parts
    if fact.holds and _is_pattern(test) and accepts_anything(fact.sought):
        return fact._replace(kind=Kind.WILDCARD)
    if parts <= FRAMING_HEADERS and claim.severity != "info":
        return fact._replace(kind=Kind.SHAPE)
    # Ruling out a content type only narrows other evidence.
    if is_media_type(fact.sought) and re.search(rb"(?i)html|json|xml|javascript|/", fact.sought):
        return fact._replace(kind=Kind.SHAPE)
    # A missing header or cookie attribute is itself the finding of a modest rule.
    if parts <= USUAL_HEADERS | {"header", "headers"} and claim.severity in ("info", "low"):
        return fact._replace(kind=Kind.ABSENCE, weight=ENOUGH)
    return fact._replace(kind=Kind.ABSENCE)


def _judge_presence(fact: Fact, claim: Claim) -> Fact:
    test, reading, sought = fact.test, fact.reading, fact.sought
    is_text = isinstance(test, ir.Search) or (isinstance(test, ir.Compare) and _is_equality(fact))
    if isinstance(test, ir.Compare) and test.left.type is ir.Type.VERSION:
        # Only a weight that is enough by itself counts, or two bounds would count one pattern twice.
        return fact._replace(kind=Kind.VERSION, weight=ENOUGH if reading.weight >= ENOUGH else 0)
    if claim.severity == "info" and reading.parts <= USUAL_HEADERS - FRAMING_HEADERS:
        return fact._replace(kind=Kind.TEXT, weight=ENOUGH)
    if not is_text or not sought:
        name = reading.selector.decode("latin-1")
        if not name or name in USUAL_HEADERS or (name in WIDESPREAD_HEADERS and claim.severity != "info"):
            return fact._replace(kind=Kind.SHAPE)
        kind = Kind.WILDCARD if reading.has_wildcard else Kind.TEXT
        return fact._replace(kind=kind, weight=reading.weight, sought=reading.selector)
    least = outline(sought) if _is_pattern(test) else None
    text = least.text if least else sought
    if reading.parts <= {"content-type", "headers"} and is_media_type(text):
        return fact._replace(kind=Kind.SHAPE)
    if least:
        weight = pattern_weight(sought, reading)
    else:
        anchored = not isinstance(test, ir.Search) or test.operator in ("startswith", "endswith")
        weight = text_weight(sought, reading, anchored)
    if _is_reply_code(fact, text) or _calls(test, "unpack_int"):
        weight = ENOUGH
    if _calls(test, "length", "count") or reading.parts == {"content-length"}:
        return fact._replace(kind=Kind.SHAPE, weight=reading.weight)
    kind = Kind.WILDCARD if least and least.has_wildcard else Kind.TEXT
    return fact._replace(kind=kind, weight=weight + reading.weight)


def _is_reply_code(fact: Fact, text: bytes) -> bool:
    """Line protocols answer a command with a number, which means much more there than in a web page."""
    is_asked = isinstance(fact.attempt.step.request, ir.TcpRequest) and bool(fact.attempt.sent[0].body)
    if fact.reading.turns and isinstance(fact.test, ir.Search) and fact.test.operator == "startswith":
        # At the start of one message, the digits need no separator to be a code.
        text = text.ljust(4)
    return (
        is_asked
        and not fact.reads_greeting
        and bool(re.fullmatch(rb"\s*(?!220|[245]00)[1-5][0-9]{2}[ -]", text))
    )


def _is_echoed(fact: Fact) -> bool:
    """A pattern that is too weak anyway is not blamed on the echo that happens to satisfy it."""
    http = fact.attempt.http
    if fact.kind is Kind.SHAPE or (http and http.method in ("TRACE", "TRACK")):
        return False
    is_literal = isinstance(fact.test, ir.Search) and not _is_pattern(fact.test)
    return (is_literal or fact.weight >= ENOUGH) and fact.attempt.echo.value(fact.test) == fact.holds


def _judge_echo(fact: Fact, claim: Claim) -> Fact:
    """Markup that comes back unescaped is the very proof of an injection."""
    text = outline(fact.sought).text if _is_pattern(fact.test) else fact.sought[:4096]
    if fact.attempt.http and fact.reading.parts == {"body"}:
        is_in_url = not fact.attempt.sent[0].body
        if re.search(_SCRIPT, text) or (
            re.search(rb"""[<>"']""", text) if claim.is_injection else is_in_url and _has_tag(text)
        ):
            return fact._replace(kind=Kind.MARKUP, weight=ENOUGH)
    return fact._replace(kind=Kind.ECHO, weight=0)


def _has_tag(text: bytes) -> bool:
    return bool(re.search(rb"</?[A-Za-z]", text))


def _sought(fact: Fact) -> bytes:
    test, samples = fact.test, fact.attempt.samples
    if isinstance(test, ir.Search):
        return samples.text(test.needle)
    if isinstance(test, ir.Compare) and test.left.type is not ir.Type.BOOL:
        return samples.text(test.left if _reads_response(test.right) else test.right)
    return b""


def _reads_response(expression: ir.Expression) -> bool:
    return any(
        part.kind == "capture"
        if isinstance(part, ir.Variable)
        else isinstance(part, ir.Received)
        or (isinstance(part, ir.Call) and BUILTINS[part.function].group is Group.RESPONSE)
        for part in subexpressions(expression)
    )


def _is_pattern(test: ir.Expression) -> bool:
    return isinstance(test, ir.Search) and test.operator == "matches"


def _is_equality(fact: Fact) -> bool:
    return isinstance(fact.test, ir.Compare) and fact.test.operator == ("==" if fact.holds else "!=")


def _calls(test: ir.Expression, *functions: str) -> bool:
    """Whether it compares the result of one of the functions."""
    sides = (test.left, test.right) if isinstance(test, ir.Compare) else ()
    return any(isinstance(side, ir.Call) and side.function in functions for side in sides)
