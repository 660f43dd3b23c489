"""What afrog and fscan have in common, and xray does not."""

import re
from collections.abc import Collection, Iterable, Sequence

from policyql import limits
from policyql.diagnostics import quoted
from policyql.importers.formula import FormulaNode, parse_formula
from policyql.importers.refusal import RefusalError, too_complex, unsupported_expression
from policyql.importers.rules.draft import Condition, DraftLoop, HttpDraft, RuleDraft, steps_of
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible
from policyql.importers.values.kinds import LetTerm, Term
from policyql.importers.values.searching import matches
from policyql.importers.xray.cel import CelEnvironment
from policyql.importers.xray.functions import CelCall, Functions
from policyql.importers.xray.objects import Object, Value
from policyql.importers.xray.requests import no_cookies
from policyql.importers.xray.strings import DIALECT
from policyql.importers.yaml.document import Scalar, YamlMapping, to_bytes
from policyql.importers.yaml.document import Value as YamlValue
from policyql.source import Span

# What Go's `strings.TrimSpace` removes, within ASCII.
BLANKS = " \t\r\n\v\f"
_TRUTHS = dict.fromkeys(("y", "yes", "on", "true"), "true") | dict.fromkeys(
    ("n", "no", "off", "false"), "false"
)


def _substr(call: CelCall) -> Value:
    """Unlike xray's, it fails where the text is too short."""
    subject, start, length = call.text(0), call.number(1), call.number(2)
    if any((bound.known_number or 0) < 0 for bound in (start, length)):
        return FAILED_TEXT
    part = call.builtin("substr", subject, start, length)
    if not subject.reads and subject.known is None:
        return call.result(part)
    end = terms.arithmetic("+", start, length, call.span)
    return call.result(part, terms.comparison(">=", call.builtin("length", subject), end, call.span))


SHARED_FUNCTIONS: Functions = {
    # CEL's own, whose pattern is the argument.
    "matches": (2, lambda call: call.result(matches(call.text(0), call.text(1), call.span))),
    "substr": (3, _substr),
    "hexdecode": (1, lambda call: call.decoded("hex_decode", call.text(0))),
    "base64Decode": (1, lambda call: call.decoded("base64_decode", call.text(0))),
}


class DialectEnvironment(CelEnvironment):
    def field(self, subject: Value, name: str, span: Span) -> Value:
        if isinstance(subject, Object) and subject.kind == "target" and name == "path":
            after_host = terms.text(rb"^[a-z]+://[^/]*(.*)", span)
            return Fallible(terms.call("extract", span, terms.call("target_url", span), after_host))
        value = super().field(subject, name, span)
        return value._replace(ending=b"") if isinstance(value, Object) and name == "url" else value

    def try_evaluating(self, source: Scalar) -> Value | None:
        """None if it is no valid expression, which the scanner then takes for text."""
        try:
            value = self.evaluate(source)
        except RefusalError as refusal:
            if refusal.code != "malformed-template":
                raise
            if re.fullmatch(r"""(?s)\s*\{\s*(?:["'].*)?\}\s*""", source.text):
                raise unsupported_expression(source.span, "a rule has no value like CEL's map") from None
            return None
        return None if isinstance(value, Fallible) and value.ok is terms.FALSE else value


def gives_bytes(source: Scalar) -> bool:
    """Whether a valid expression is of CEL's type `bytes`, as far as its form shows."""
    formula: FormulaNode = parse_formula(DIALECT, source)
    while formula.is_chain("+"):
        formula = formula.operands[0]
    if formula.kind == "string":
        return "b" in re.split("[\"']", formula.text)[0].lower()
    if formula.kind == "field":
        return formula.text in ("body", "raw", "raw_header")
    return formula.kind == "call" and formula.text in ("bytes", "toBytes")


def as_go_prints(item: Scalar) -> Scalar:
    """An item of a list, which Go reads as a number or a truth if it can: `007` is 7, and `yes` is true."""
    text = item.text
    if item.plain and text in (text.lower(), text.upper(), text.title()):
        text = _TRUTHS.get(text.lower(), text)
    if item.plain and re.fullmatch("0[0-7]{1,18}", text):
        text = str(int(text, 8))
    elif item.plain and re.fullmatch("0x[0-9A-Fa-f]{1,15}", text):
        text = str(int(text, 16))
    return reworded(item, text)


def reworded(scalar: Scalar, text: str) -> Scalar:
    return Scalar(text, scalar.plain, scalar.span, scalar.source)


def trimmed(scalar: Scalar) -> Scalar:
    return reworded(scalar, scalar.text.strip(BLANKS))


def literal_of(scalar: Scalar) -> Term:
    return terms.text(to_bytes(scalar.text), scalar.span)


def only(mapping: YamlMapping, keys: Collection[str], **changed: YamlValue | None) -> YamlMapping:
    """A copy with just these keys, and with the values that are `changed`."""
    copy = YamlMapping(mapping.span)
    copy.keys = {key: written for key, written in mapping.keys.items() if key in keys}
    copy.values = {key: value for key, value in mapping.values.items() if key in keys}
    for key, value in changed.items():
        if value is not None:
            put(copy, mapping.keys.get(key) or Scalar(key, True, value.span, ""), value)
    return copy


def put(mapping: YamlMapping, key: Scalar, value: YamlValue) -> None:
    mapping.keys[key.text] = key
    mapping.values[key.text] = value


def note_ignored_keys(mapping: YamlMapping, known: Collection[str], scanner: str, draft: RuleDraft) -> None:
    for key, written in mapping.keys.items():
        if key not in known:
            draft.note(written.span, f"the key {quoted(key)} is left out: {scanner} ignores it")


def header_named(request: HttpDraft, name: bytes) -> Term | None:
    return next((value for key, value in request.headers if terms.text_value(key).lower() == name), None)


def with_header(request: HttpDraft, name: bytes, value: Term) -> HttpDraft:
    return request._replace(headers=(*request.headers, (terms.text(name, value.span), value)))


def as_form_by_default(request: HttpDraft) -> HttpDraft:
    if header_named(request, b"content-type"):
        return request
    return with_header(
        request, b"Content-Type", terms.text(b"application/x-www-form-urlencoded", request.span)
    )


def keep_no_cookies(condition: Condition, draft: RuleDraft) -> None:
    """Neither scanner has a cookie jar. That shows only where a request can follow another."""
    steps = [step for step in steps_of(condition) if isinstance(step.request, HttpDraft)]
    for step in steps:
        request = step.request
        assert isinstance(request, HttpDraft)
        is_verbatim = any(name == "verbatim" for name, _ in request.fields)
        if request.follows_redirects:
            # No target can follow redirects without its cookies.
            message = "requests that follow redirects keep their cookies, where the original sends none"
            draft.note_risk(request.span, message, "if a cookie changes the answer")
        elif (len(steps) > 1 or step.loop) and not is_verbatim:
            step.request = request._replace(fields=(*request.fields, no_cookies(request.span)))


def without_host(request: HttpDraft, draft: RuleDraft) -> HttpDraft:
    """Go's client takes no `Host` from among the headers."""
    host = header_named(request, b"host")
    if host and not is_target_name(host, "target_host"):
        draft.note(host.span, "this `Host` is left out: the scanner sends the target's instead")
    kept = (header for header in request.headers if terms.text_value(header[0]).lower() != b"host")
    return request._replace(headers=tuple(kept))


def is_target_name(term: Term, name: str) -> bool:
    """Whether the term is this built-in, or a variable that holds it."""
    return is_target_name(term.args[0], name) if isinstance(term, LetTerm) else term.is_call(name)


def check_combinations(lists: Iterable[Sequence[object]], span: Span) -> None:
    count = 1
    for values in lists:
        count *= len(values)
        if count > limits.LOOP_VALUES:
            raise too_complex(span, f"the lists make more than {limits.LOOP_VALUES:,} requests")


def declare_loop(
    names: Sequence[str], rows: Iterable[tuple[Term, ...]], environment: CelEnvironment, span: Span
) -> DraftLoop:
    """A `for` of the next step, whose variables are in view from now on."""
    variables = tuple(terms.loop_variable(name, environment.draft.next_step, span) for name in names)
    environment.variables.update(zip(names, map(Fallible, variables), strict=True))
    return DraftLoop(variables, list(rows), span)


def with_line_feeds(subject: Term, step: int, span: Span) -> Term:
    """The text with the response's header lines ended by LF alone, as both scanners write them."""
    headers = terms.response("headers", step, span)
    lines = terms.call("replace", span, headers, terms.text(b"\r\n", span), terms.text(b"\n", span))
    return terms.substitute(subject, {headers: lines})
