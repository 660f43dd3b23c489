"""xray's functions and methods. A method's receiver is its first argument."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias
from urllib.parse import quote_plus

from policyql.diagnostics import quoted
from policyql.functions.codecs import base64, percent_encode
from policyql.importers import patterns
from policyql.importers.refusal import malformed, unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.calls import BaseCall
from policyql.importers.values.fallible import FAILED_TEXT, Fallible, derived, every_value
from policyql.importers.values.kinds import Term, TextTerm
from policyql.importers.values.searching import matches
from policyql.importers.values.shapes import may_hold
from policyql.importers.values.terms import INT
from policyql.importers.xray.lookahead import split_lookaheads, without_comments
from policyql.importers.xray.objects import Object, Value, scalar_of, text_of
from policyql.importers.yaml.document import to_bytes, to_text
from policyql.source import Span

_CONSTRAINT = rb"\s*(<=|>=|!=|<|>|=|)\s*(v?\d+(?:\.\d+)*)\s*"
_PLAIN_VERSION = rb"^v?\d+(?:\.\d+)*$"
_BASE64_LINE = 76
# An empty group that only makes sure that a later one of the same name is set.
_PRESET_GROUP = rb"(?s)\A\(\?P<(\w+)>\)(?=.*\(\?P<\1>)"


class CelCall(BaseCall):
    def __init__(self, name: str, values: list[Value], draft: RuleDraft, span: Span) -> None:
        super().__init__(name, [value for value in values if isinstance(value, Fallible)], draft, span)
        # All the arguments, objects included.
        self.values = values

    def text(self, index: int) -> Term:
        return text_of(self.values[index], self.span).term

    def number(self, index: int) -> Term:
        if (term := scalar_of(self.values[index], self.span).term).type is not INT:
            raise malformed(term.span, f"`{self.name}` needs an int here")
        return term

    def constant(self, term: Term) -> Term:
        """The term, which is refused unless its value is known."""
        if term.known is None:
            raise unsupported_expression(term.span, f"this argument of `{self.name}` must be a constant")
        return term


# By name: the number of arguments, and the translation.
Functions: TypeAlias = Mapping[str, tuple[int, Callable[[CelCall], Value]]]


def as_builtin(function: str, call: CelCall) -> Value:
    return call.applied(function, *map(call.text, range(len(call.values))))


def _search(operator: str, call: CelCall) -> Value:
    subject = call.text(0) if operator == "startswith" else every_value(call.text(0))
    return call.result(terms.search(operator, subject, call.text(1), call.span))


def pattern_of(call: CelCall) -> Term:
    written = call.text(0)
    parts = [
        part if part.known_text is None else terms.text(_as_re2(part.known_text), part.span)
        for part in terms.parts_of(written)
    ]
    return terms.concat(parts, written.span)


def _as_re2(pattern: bytes) -> bytes:
    return patterns.from_dotnet(
        to_bytes(without_comments(to_text(pattern))) if b"(?#" in pattern else pattern
    )


def _matches(call: CelCall) -> Value:
    subject, pattern = call.text(1), pattern_of(call)
    if pattern.known_text is None:
        return call.result(matches(subject, pattern, call.span))
    tests = []
    for part, is_wanted in split_lookaheads(to_text(pattern.known_text)):
        found = matches(subject, terms.text(to_bytes(part), pattern.span), call.span)
        tests.append(found if is_wanted else terms.negation(found))
    return call.result(terms.all_of(tests))


def _submatch(call: CelCall) -> Value:
    pattern = pattern_of(call)
    if isinstance(pattern, TextTerm):
        pattern = terms.text(re.sub(_PRESET_GROUP, b"", pattern.value), pattern.span)
    return Object("groups", items=(call.result(call.text(1)), Fallible(pattern)))


def _substr(call: CelCall) -> Value:
    start, length = call.number(1), call.number(2)
    is_negative = any(bound is not None and bound < 0 for bound in (start.known_number, length.known_number))
    if is_negative or start.known == length.known == 0:
        return FAILED_TEXT
    return call.result(call.builtin("substr", call.text(0), start, length))


def _sha(call: CelCall) -> Value:
    if (algorithm := terms.text_value(call.constant(call.text(1)))) not in (b"sha1", b"sha256"):
        raise unsupported_expression(call.span, f"a rule has no hash {quoted(algorithm)}")
    return call.applied(algorithm.decode(), call.text(0))


def _favicon_hash(call: CelCall) -> Value:
    """xray's writes a second line break after base64 whose last line is full; `favicon_hash` does not."""
    known = call.text(0).known_text
    if known is None or (known and len(base64(known)) % _BASE64_LINE == 0):
        message = "`favicon_hash` differs from xray's hash if the length, divided by 57, leaves 0, 55 or 56"
        call.draft.note_risk(call.span, message, "for an icon of such a length; work out its hash anew")
    return as_builtin("favicon_hash", call)


def _url_encode(call: CelCall) -> Value:
    """Go's form encoding: a space is `+`, and five characters that `url_encode` keeps are escaped."""
    subject = call.text(0)
    if subject.known_text is not None and may_hold(subject, b" !*'()"):
        return call.result(call.literal(quote_plus(subject.known_text).encode()))
    encoded = call.builtin("url_encode", subject)
    for character in (bytes([code]) for code in b" !*'()"):
        if may_hold(subject, character):
            old = b"%20" if character == b" " else character
            encoded = call.builtin(
                "replace", encoded, call.literal(old), call.literal(quote_plus(character).encode())
            )
    return call.result(encoded)


def _url_decode(call: CelCall) -> Value:
    subject = call.text(0)
    if isinstance(subject, TextTerm):
        subject = call.literal(subject.value.replace(b"+", b"%20"))
    elif may_hold(subject, b"+"):
        subject = call.builtin("replace", subject, call.literal(b"+"), call.literal(b" "))
    return call.decoded("url_decode", subject)


def _base64_decode(call: CelCall) -> Value:
    """xray also takes the URL-safe alphabet and missing padding."""
    subject = call.text(0)
    if subject.known_text is None:
        message = "`base64Decode` here also needs the standard alphabet and padding"
        call.draft.note(call.span, message, "the verdict is the same for text in that form")
    elif not call.builtin("base64_decode", subject).known_text:
        digits = subject.known_text.translate(bytes.maketrans(b"-_", b"+/"), b"=\r\n")
        subject = call.literal(digits + b"=" * (-len(digits) % 4))
    return call.decoded("base64_decode", subject)


def _random(function: str, call: CelCall) -> Value:
    bounds = [call.constant(call.number(index)) for index in range(len(call.values))]
    folded = [terms.number(terms.number_value(bound), bound.span) for bound in bounds]
    return Fallible(call.draft.random(function, call.span, *folded))


def _missing_path(call: CelCall) -> Value:
    return Fallible(call.draft.random("random_string", call.span, terms.number(8, call.span)))


def _wait(call: CelCall) -> Value:
    if call.values[0] != Object("reverse"):
        raise malformed(call.span, "`wait` needs the result of `newReverse()`")
    return await_callback(call, None)


def await_callback(call: CelCall, protocol: bytes | None) -> Fallible:
    message = "the time to wait for the callback becomes the target's own"
    call.draft.note_risk(call.span, message, "if the callback comes late")
    return Fallible(terms.called_back(protocol, call.span))


def version_tests(call: CelCall, tests: list[tuple[str, Term]]) -> Value:
    """How xray orders versions with a suffix is unknown, so only plain ones count."""
    subject = call.text(0)
    call.draft.note(
        call.span, "a version with a suffix, such as `-rc1`, fails this test", "xray's order is unknown"
    )
    sides = [subject, *(bound for _, bound in tests)]
    plain = [
        Fallible(side, terms.search("matches", side, call.literal(_PLAIN_VERSION), call.span))
        for side in sides
    ]
    left = call.builtin("version", subject)
    holds = [
        terms.comparison(symbol, left, call.builtin("version", bound), call.span) for symbol, bound in tests
    ]
    return derived(terms.all_of(holds), [call.result(subject), *plain])


def _version_in(call: CelCall) -> Value:
    tests = []
    for constraint in terms.text_value(call.constant(call.text(1))).split(b","):
        if not (parsed := re.fullmatch(_CONSTRAINT, constraint)):
            raise unsupported_expression(
                call.span, f"a rule has no form for the constraint {quoted(constraint)}"
            )
        tests.append(("==" if parsed[1] in (b"", b"=") else parsed[1].decode(), call.literal(parsed[2])))
    return version_tests(call, tests)


def _version_order(symbol: str, call: CelCall) -> Value:
    return version_tests(call, [(symbol, call.text(1))])


def folded(compute: Callable[[bytes], bytes], call: CelCall) -> Value:
    return call.result(call.literal(compute(terms.text_value(call.constant(call.text(0))))))


FUNCTIONS: Functions = {
    **dict.fromkeys(("contains", "bcontains"), (2, partial(_search, "contains"))),
    **dict.fromkeys(("icontains", "ibcontains"), (2, partial(_search, "icontains"))),
    **dict.fromkeys(("startsWith", "bstartsWith"), (2, partial(_search, "startswith"))),
    "endsWith": (2, partial(_search, "endswith")),
    **dict.fromkeys(("matches", "bmatches"), (2, _matches)),
    **dict.fromkeys(("submatch", "bsubmatch"), (2, _submatch)),
    **dict.fromkeys(("string", "bytes"), (1, lambda call: call.result(call.text(0)))),
    **{name: (1, partial(as_builtin, name)) for name in ("md5", "base64", "hex", "upper")},
    "size": (1, partial(as_builtin, "length")),
    "faviconHash": (1, _favicon_hash),
    "replaceAll": (3, partial(as_builtin, "replace")),
    "int": (1, lambda call: call.whole_number(call.text(0))),
    "substr": (3, _substr),
    "sha": (2, _sha),
    "urlencode": (1, _url_encode),
    "urlencodeall": (1, partial(folded, lambda data: percent_encode(data, b"(?s)."))),
    "rev": (1, partial(folded, lambda data: data.decode(errors="replace")[::-1].encode())),
    "urldecode": (1, _url_decode),
    "base64Decode": (1, _base64_decode),
    "hexDecode": (1, lambda call: call.decoded("hex_decode", call.text(0))),
    "randomInt": (2, partial(_random, "random_int")),
    "randomLowercase": (1, partial(_random, "random_string")),
    "get404Path": (0, _missing_path),
    "newReverse": (0, lambda _: Object("reverse")),
    "wait": (2, _wait),
    "versionIn": (2, _version_in),
    "versionLess": (2, partial(_version_order, "<")),
    "versionGreater": (2, partial(_version_order, ">")),
    "versionEqual": (2, partial(_version_order, "==")),
}


def call_function(
    functions: Functions, name: str, lower_arguments: Callable[[], list[Value]], draft: RuleDraft, span: Span
) -> Value:
    if name not in functions:
        raise unsupported_expression(span, f"a rule has no function like {quoted(name)}")
    count, translate = functions[name]
    if len(values := lower_arguments()) != count:
        raise malformed(span, f"`{name}` is called with the wrong number of arguments")
    return translate(CelCall(name, values, draft, span))
