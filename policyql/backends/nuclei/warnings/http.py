"""Warns where nuclei changes an http step's request, or the response before the step sees it."""

import re
from collections.abc import Iterator

from policyql import ir
from policyql.analysis.verdicts import IsFilled
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.requests.http import fits_path_mode, is_unsafe
from policyql.backends.nuclei.warnings.answers import warn_of_answers
from policyql.backends.nuclei.warnings.queries import note_query_values, warn_of_query
from policyql.diagnostics import Report, quoted
from policyql.functions.text import as_text
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_text,
    field_span,
    known_text,
    operands_of,
    parts_of,
    subexpressions,
    text_of,
)

# Cyrillic and CJK: the scripts of the character sets that nuclei converts.
_CONVERTED_SCRIPTS = "[\u0400-\u04ff\u3000-\u303f\u4e00-\u9fff\uff00-\uffef]"
_USUALLY_BODILESS = ("GET", "HEAD", "DELETE", "OPTIONS", "PROPFIND", "SEARCH")
_BODY_READERS = ("body", "title", "json", "json_all")
_CHARSETS = ("gbk", "cp1251")
# At least two GBK characters, among ASCII text.
_GBK_TEXT = rb"(?:[\t\r\n -~]*[\xa1-\xf7][\xa1-\xfe]){2,}[\t\r\n -~]*"
_VALID_HOST = rb"[A-Za-z0-9!$%&'()*+,\-.:;=\[\]_~]*"


def warn_of_http(
    request: ir.HttpRequest, run: ir.Run, scope: DslScope, is_filled: IsFilled, report: Report
) -> None:
    """Reports every habit that an http step meets."""
    step, clauses = run.step, clause_expressions(run.step)
    warn_of_answers(step, request, report)
    warn_of_query(step, request, is_filled, report)
    note_query_values(step, request, scope, report)
    if not request.cookies and not request.verbatim:
        message = "with `cookies: false`, nuclei reads a malformed answer as leniently as in a verbatim step"
        help = "this matters only if the server breaks the rules of HTTP"
        report.note("nuclei-cookieless-answer", field_span(request, "cookies", request.span), message, help)
    if is_unsafe(request):
        _note_trimmed_headers(request, clauses, report)
        _warn_of_lost_gzip_body(request, report)
    else:
        _warn_of_request_headers(request, is_filled, report)
        _warn_of_empty_body(request, is_filled, report)
        _warn_of_removed_headers(request, clauses, report)
    _warn_of_charset(clauses, report)


def _note_trimmed_headers(request: ir.HttpRequest, clauses: list[ir.Expression], report: Report) -> None:
    """Notes the first read of a header's value in a verbatim step."""
    kind, field = ("verbatim", "verbatim: true") if request.verbatim else ("cookieless", "cookies: false")
    for call in calls_to(("header", "header_values", "header_all", "headers", "content_type"), *clauses)[:1]:
        message = f"in a {kind} step, nuclei trims non-ASCII white space from the values of headers"
        help = f"if a value may begin or end with such a space, remove `{field}`"
        report.note("nuclei-verbatim-header", call.span, message, help)


def _warn_of_request_headers(request: ir.HttpRequest, is_filled: IsFilled, report: Report) -> None:
    """Reports each header that Go's client would change or leave out."""
    body = b"" if request.body is None else constant_text(request.body)
    for header in request.headers:
        value = constant_text(header.value)
        known = known_text(*parts_of(header.value)).strip(b" \t")
        # The blanks around a value are not sent, so only what is inserted among them can fill it.
        inserted = [part for part in parts_of(header.value) if not isinstance(part, ir.Constant)]
        is_true_length = body is not None and value is not None and known == b"%d" % len(body)
        match header.name.lower():
            case "content-length" if not is_true_length:
                habit = "sends the body's true length, whatever this header says"
            case "transfer-encoding" | "trailer":
                habit = "frames the body itself, and does not send this header"
            case "host" if not re.fullmatch(_VALID_HOST, known):
                habit = "does not send a Host header that is not a well-formed host"
            case "user-agent" if not known and not any(map(is_filled, inserted)):
                habit = "leaves out a User-Agent header that is empty"
            case _:
                continue
        help = "remove the header, or add `verbatim: true` to send it as written"
        report.warning("nuclei-request-header", header.span, f"nuclei {habit}", help)


def _warn_of_empty_body(request: ir.HttpRequest, is_filled: IsFilled, report: Report) -> None:
    """Reports a request whose body may be empty and would then be sent in chunks."""
    body = request.body
    if request.method in _USUALLY_BODILESS or (body is not None and is_filled(body)):
        return
    is_computed = body is not None and not isinstance(body, ir.Constant)
    if is_computed or not fits_path_mode(request):
        message = "when this request's body is empty, nuclei sends it in chunks, which some servers refuse"
        help = "give it a body that cannot be empty, or remove `timeout:`, or add `verbatim: true`"
        report.warning("nuclei-empty-body", (body or request).span, message, help)


def _accept_encodings(request: ir.HttpRequest) -> list[ir.Header]:
    return [header for header in request.headers if header.name.lower() == "accept-encoding"]


def _warn_of_lost_gzip_body(request: ir.HttpRequest, report: Report) -> None:
    """Reports a verbatim step that asks for gzip. A gzip answer with no body is lost altogether."""
    for header in _accept_encodings(request):
        if b"gzip" in known_text(header.value):
            message = "nuclei loses the body of a gzip response to a verbatim step"
            message += "" if request.verbatim else ", or one with no cookies"
            report.warning("nuclei-decompression", header.span, message, "remove this header")


def _warn_of_removed_headers(request: ir.HttpRequest, clauses: list[ir.Expression], report: Report) -> None:
    """Reports a read of a header that Go removes when it has asked for compression by itself."""
    if _accept_encodings(request):
        return
    for call in calls_to(("header", "header_values", "header_all", "has_header"), *clauses):
        name = text_of(call.arguments[0])
        if name.lower() in (b"content-encoding", b"content-length"):
            message = f"nuclei removes the header {quoted(name)} from a response that it decompresses"
            help = "test `body` or `length(body)`, or send your own `Accept-Encoding` header to keep it"
            report.warning("nuclei-decompression", call.span, message, help)


def _warn_of_charset(clauses: list[ir.Expression], report: Report) -> None:
    """Reports a search whose result changes when nuclei converts the body to UTF-8."""
    if known_text(*subexpressions(*clauses)).isascii():
        return
    needles = list(_body_needles(clauses))
    texts = {known_text(needle) for needle in needles}
    for needle in needles:
        if _depends_on_charset(known_text(needle), texts):
            message = "nuclei converts a body labelled GBK or windows-1251 to UTF-8 before it is searched"
            help = "search for both encodings of the text with `contains any`, or for ASCII text"
            report.warning("nuclei-charset", needle.span, message, help)


def _body_needles(clauses: list[ir.Expression]) -> Iterator[ir.Expression]:
    """The non-ASCII texts and patterns that the clauses look for in the body."""
    for node in subexpressions(*clauses):
        is_extract = isinstance(node, ir.Call) and node.function in ("extract", "extract_all")
        if is_extract or isinstance(node, ir.Search | ir.Compare | ir.Member):
            subject, *others = operands_of(node)
            needles = [other for other in others if not known_text(other).isascii()]
            if needles and calls_to(_BODY_READERS, subject):
                yield from needles


def _depends_on_charset(needle: bytes, others: set[bytes]) -> bool:
    """Whether conversion affects `needle`, and `others` lacks the same text in the other encoding."""
    text = as_text(needle)
    if text is None:
        twins = {needle.decode(charset, "replace").encode() for charset in _CHARSETS}
        return bool(re.fullmatch(_GBK_TEXT, needle)) and others.isdisjoint(twins)
    twins = {text.encode(charset, "replace") for charset in _CHARSETS}
    return bool(re.search(_CONVERTED_SCRIPTS, text)) and others.isdisjoint(twins)
