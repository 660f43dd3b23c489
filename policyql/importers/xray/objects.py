"""The objects of xray's CEL, which exist only while importing: a rule has their fields as names."""

from typing import Literal, NamedTuple, TypeAlias, assert_never

from policyql.diagnostics import quoted
from policyql.importers.refusal import unsupported_expression
from policyql.importers.rules.draft import RequestKind
from policyql.importers.values import fallible, terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import ArithmeticTerm, Term
from policyql.importers.values.searching import extraction
from policyql.importers.values.terms import DURATION, STRING
from policyql.source import Span


class Object(NamedTuple):
    """`target` is `request.url`, `reverse` comes from `newReverse()`, and `callback` is its `url`.

    Only afrog has `oob`, its callback address, and `message`, which is what one read of a connection gave.
    """

    kind: Literal[
        "request", "response", "headers", "target", "reverse", "callback", "groups", "list", "oob", "message"
    ]
    # The step of a response or its headers; 0 for the request that the scan starts from.
    step: int = 0
    # A list's items, a message's bytes, or the subject and pattern of a submatch.
    items: tuple[Fallible, ...] = ()
    # What ends a URL when it is written out.
    ending: bytes = b"/"


Value: TypeAlias = Fallible | Object

_RESPONSE_FIELDS = {
    **{name: name for name in ("status", "body", "content_type", "title")},
    "body_string": "body",
    "title_string": "title",
    "raw_header": "headers",
    "latency": "elapsed",
}
_URL_FIELDS = {
    ("target", "scheme"): "target_scheme",
    ("target", "host"): "target_host",
    ("target", "domain"): "target_hostname",
    ("target", "port"): "target_port",
    ("reverse", "domain"): "callback_host",
    ("callback", "host"): "callback_host",
    ("callback", "domain"): "callback_host",
}
_CALLBACK_CONSTANTS = {"scheme": b"http", "path": b"/", "query": b"", "fragment": b""}


def field_of(subject: Value, name: str, transport: RequestKind, span: Span) -> Value:
    if isinstance(subject, Object):
        kind, step = subject.kind, subject.step
        if kind == "response" and (value := _response_field(step, name, transport, span)):
            return value
        if name == "url" and kind == "reverse":
            return Object("callback")
        if name == "url" and kind == "request" and step == 0:
            return Object("target")
        if (kind, name) in _URL_FIELDS:
            return Fallible(terms.as_text(terms.call(_URL_FIELDS[kind, name], span)))
        if kind == "callback" and name in _CALLBACK_CONSTANTS:
            return Fallible(terms.text(subject.ending if name == "path" else _CALLBACK_CONSTANTS[name], span))
        if kind in ("groups", "headers"):
            return entry_of(subject, name.encode(), span)
    raise unsupported_expression(span, f"a rule has no name for the field {quoted(name)} of this value")


def _response_field(step: int, name: str, transport: RequestKind, span: Span) -> Value | None:
    match transport:
        case "http":
            return _http_field(step, name, span)
        case "tcp":
            return Fallible(terms.response("body", step, span)) if name == "raw" else None
        case _:
            assert_never(transport)


def _http_field(step: int, name: str, span: Span) -> Value | None:
    if name == "raw":
        return Fallible(
            terms.concat([terms.response(part, step, span) for part in ("headers", "body")], span)
        )
    if name == "headers":
        return Object("headers", step)
    return Fallible(terms.response(_RESPONSE_FIELDS[name], step, span)) if name in _RESPONSE_FIELDS else None


def entry_of(subject: Object, key: bytes, span: Span) -> Fallible:
    """`subject[key]`, which fails if the key is absent."""
    if subject.kind == "headers":
        # Never `content_type`, which has only the first of several values.
        present = fallible.header(key, subject.step, span).ok
        return Fallible(terms.response("header", subject.step, span, key.title()), present)
    if subject.kind != "groups":
        raise unsupported_expression(span, "a rule can look up only headers and named groups")
    source, pattern = subject.items
    return extraction(source, pattern.term, key.decode(errors="replace"), span)


def scalar_of(value: Value, span: Span) -> Fallible:
    if isinstance(value, Fallible):
        return value
    if value.kind not in ("target", "callback"):
        raise unsupported_expression(span, f"a rule has no value like xray's {value.kind} object")
    url = terms.call("target_url" if value.kind == "target" else "callback_url", span)
    return Fallible(terms.concat([url, terms.text(value.ending, span)], span))


def text_of(value: Value, span: Span) -> Fallible:
    term, ok = scalar_of(value, span)
    if term.type not in (STRING, terms.INT):
        raise unsupported_expression(span, f"a {term.type} cannot be used as text")
    return Fallible(terms.as_text(term), ok)


def milliseconds(term: Term) -> Term:
    """`latency` is an int to xray, so a number beside it counts milliseconds."""
    if term.type is DURATION:
        return term
    if term.known_number is not None:
        return terms.number(term.known_number, term.span, DURATION)
    if isinstance(term, ArithmeticTerm) and term.value == "*" and term.args[1].known is not None:
        return terms.arithmetic("*", term.args[0], milliseconds(term.args[1]), term.span)
    return terms.arithmetic("*", term, terms.number(1, term.span, DURATION), term.span)
