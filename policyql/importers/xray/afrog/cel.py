"""afrog's functions, variables and placeholders."""

import re
from collections.abc import Callable
from functools import partial

from policyql.diagnostics import quoted
from policyql.importers import patterns
from policyql.importers.refusal import malformed, unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.filling import fill_in
from policyql.importers.values.kinds import Term, check_size
from policyql.importers.xray.cel import PLACEHOLDER
from policyql.importers.xray.dialect import SHARED_FUNCTIONS, DialectEnvironment, reworded, with_line_feeds
from policyql.importers.xray.functions import (
    FUNCTIONS,
    CelCall,
    Functions,
    as_builtin,
    await_callback,
    pattern_of,
    version_tests,
)
from policyql.importers.xray.objects import Object, Value, text_of
from policyql.importers.yaml.document import Scalar, to_text
from policyql.source import Span

# The lengths of the random words that every PoC has.
_RANDOM_WORDS = {"rboundary": 8, "rfilename": 6, "rbody": 10}
_OOB_ADDRESSES = {"DNS": "callback_host", "HTTP": "callback_url"}
_OOB_PROTOCOLS = {"ProtocolDNS": b"dns", "ProtocolHTTP": b"http"}
_PATTERN_FUNCTIONS = ("bmatches", "rmatches", "submatch", "bsubmatch", "bcount", "rcount")
_HTTP_FIELDS = ("status", "body", "headers", "content_type", "raw", "raw_header", "latency", "url")
_AS_ON_XRAY = (
    *("contains", "bcontains", "icontains", "ibcontains", "startsWith", "bstartsWith", "endsWith"),
    *("bmatches", "submatch", "bsubmatch", "string", "bytes", "int", "size", "replaceAll", "md5", "base64"),
    *("hex", "urlencode", "urldecode", "faviconHash", "randomInt", "randomLowercase"),
)
# afrog has these too, so a call of one is no plain text.
_WITHOUT_COUNTERPART = (
    *("year", "shortyear", "month", "day", "timestamp_second", "timestamp_milli", "ysoserial", "printable"),
    *(
        "aesCBC",
        "aesECB",
        "aesECBNoPad",
        "pkcs7Pad",
        "zeroPad",
        "toUintString",
        "oobEvidence",
        "wait",
        "jndi",
    ),
    *("jspDelete", "phpDelete", "aspDelete", "aspxDelete", "oobCheckToken", "newReverse", "newJNDI"),
    *("has", "all", "exists", "exists_one", "map", "filter", "uint", "double", "bool", "dyn", "type"),
    *("duration", "timestamp"),
)


def _oob_check(call: CelCall) -> Value:
    protocol = terms.text_value(call.constant(call.text(0))).strip() or b"dns"
    if protocol not in _OOB_PROTOCOLS.values():
        raise unsupported_expression(call.span, f"a rule cannot wait for a callback by {quoted(protocol)}")
    return await_callback(call, protocol)


def _count(call: CelCall) -> Value:
    whole = patterns.select_group(terms.text_value(call.constant(pattern_of(call))), 0)
    if not whole or not patterns.always_yields_text(whole):
        raise unsupported_expression(call.span, "a rule cannot count matches that may be empty")
    return call.applied("count", call.builtin("extract_all", call.text(1), call.literal(whole)))


def _repeat(call: CelCall) -> Value:
    text, times = call.text(0), terms.number_value(call.constant(call.number(1)))
    check_size(times * len(text.known_text or b"." * 4096), call.span)
    if text.known_text is not None:
        return call.result(call.literal(text.known_text * times))
    return call.result(terms.concat([text] * times, call.span))


def _decimal(call: CelCall) -> Value:
    text, separator = (terms.text_value(call.constant(call.text(index))) for index in (0, 1))
    return call.result(
        call.literal(separator.join(b"%d" % ord(each) for each in text.decode(errors="replace")))
    )


def _version_compare(call: CelCall) -> Value:
    symbol = terms.text_value(call.constant(call.text(1))).decode(errors="replace")
    if symbol not in ("<", "<=", ">", ">=", "=="):
        raise unsupported_expression(call.span, f"a rule has no form for the comparison {quoted(symbol)}")
    return version_tests(call, [(symbol, call.text(2))])


def _note_charset(draft: RuleDraft, span: Span) -> None:
    draft.note_risk(span, "the text is taken as it is, where afrog converts it to UTF-8", "on a page in GBK")


def _to_utf8(call: CelCall) -> Value:
    _note_charset(call.draft, call.span)
    return call.result(call.text(0))


_FUNCTIONS: Functions = {
    **{name: FUNCTIONS[name] for name in _AS_ON_XRAY},
    **SHARED_FUNCTIONS,
    "rmatches": FUNCTIONS["bmatches"],
    "toBytes": FUNCTIONS["bytes"],
    "toUtf8": (1, _to_utf8),
    "toUpper": (1, partial(as_builtin, "upper")),
    "toLower": (1, partial(as_builtin, "lower")),
    **{name: (1, partial(as_builtin, name)) for name in ("sha1", "length", "trim")},
    **dict.fromkeys(("bcount", "rcount"), (2, _count)),
    "repeat": (2, _repeat),
    "decimal": (2, _decimal),
    "versionCompare": (3, _version_compare),
    "oob": (0, lambda _: Object("oob")),
    "oobCheck": (2, _oob_check),
}


class AfrogEnvironment(DialectEnvironment):
    functions = _FUNCTIONS

    def __init__(self, draft: RuleDraft, span: Span) -> None:
        super().__init__(draft, "http")
        # Whether the response in view answers a `raw` request, whose header lines afrog leaves as they are.
        self.is_raw = False
        self.variables["oob"] = Object("oob")
        for field, address in _OOB_ADDRESSES.items():
            self.variables[f"oob_{field.lower()}"] = Fallible(terms.call(address, span))
        for name, length in _RANDOM_WORDS.items():
            word = draft.random("random_string", span, terms.number(length, span))
            self.variables[name] = Fallible(terms.let(name, word, span))

    def variable(self, name: str, span: Span) -> Value:
        if name == "response_text" and self.step and self.transport == "http":
            _note_charset(self.draft, span)
            return Fallible(terms.response("body", self.step, span))
        if name in ("oob_filter", "target", "fulltarget", "response", "response_text") and not (
            name in self.variables or (name == "response" and self.step)
        ):
            raise unsupported_expression(span, f"a rule has no value like afrog's `{name}` here")
        return super().variable(name, span)

    def call(self, name: str, arguments: Callable[[], list[Value]], span: Span) -> Value:
        if name in _WITHOUT_COUNTERPART:
            return super().call(name, arguments, span)
        if name not in self.functions:
            raise malformed(span, f"afrog has no function {quoted(name)}")
        values = arguments()
        if name == "oobCheck" and values[:1] == [Object("oob")]:
            # Earlier versions of afrog take the address first.
            values = values[1:]
        if any(isinstance(value, Object) and value.kind == "headers" for value in values):
            raise malformed(span, f"`{name}` needs text, not the map of headers", "use `response.raw_header`")
        if len(values) == 2 and self.step and not self.is_raw:
            values = self._on_header_lines(name, values, span)
        return super().call(name, lambda: values, span)

    def _on_header_lines(self, name: str, values: list[Value], span: Span) -> list[Value]:
        """afrog writes header lines in its own way, which matters to a search for more than a word."""
        position = 1 if name in _PATTERN_FUNCTIONS else 0
        subject, sought = values[position], values[1 - position]
        if not (isinstance(subject, Fallible) and terms.mentions(subject.term, "headers")):
            return values
        word = sought.term.known_text or b"" if isinstance(sought, Fallible) else b""
        if name in ("bcontains", "ibcontains") and not re.search(rb"(?i)[\r\n]|: .|;\S|^HTTP|^\d{3}\b", word):
            return values
        message = (
            "afrog's `raw_header` has no status line, and joins the values of a repeated header with `;`"
        )
        self.draft.note_risk(span, message, "if the search reaches those")
        lines = subject._replace(term=with_line_feeds(subject.term, self.step, span))
        return [sought, lines] if position else [lines, sought]

    def field(self, subject: Value, name: str, span: Span) -> Value:
        kind = subject.kind if isinstance(subject, Object) else None
        if kind == "oob" and name in _OOB_ADDRESSES:
            return Fallible(terms.call(_OOB_ADDRESSES[name], span))
        if kind == "oob" and name in _OOB_PROTOCOLS:
            return Fallible(terms.text(_OOB_PROTOCOLS[name], span))
        if isinstance(subject, Object) and kind == "message" and name in ("raw", "body"):
            return subject.items[0]
        if kind == "response" and name not in _HTTP_FIELDS:
            raise unsupported_expression(span, f"afrog's response has no field {quoted(name)}")
        return super().field(subject, name, span)

    def render(self, scalar: Scalar) -> Term:
        """A placeholder may hold any expression. One that fails stays, but for the names within it."""

        def value_of(source: str) -> Term:
            value = self.try_evaluating(reworded(scalar, source))
            if value is None:
                return self.render_names(reworded(scalar, "{{" + source + "}}"))
            text = text_of(value, scalar.span).term
            # Names are filled in once more, also within what has just been inserted.
            known = to_text(text.known_text or b"")
            has_name = any(name in self.variables for name in re.findall(PLACEHOLDER, known))
            return self.render_names(reworded(scalar, known)) if has_name else text

        return fill_in(r"\{\{(?!\{)(.{1,2000}?)\}\}", scalar.text, value_of, scalar.span)
