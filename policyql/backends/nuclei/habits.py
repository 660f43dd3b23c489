"""Warns where a rule meets something that nuclei does and no template can undo."""

import re
from collections.abc import Callable, Iterator, Mapping

from policyql import ir
from policyql.backends.nuclei import literals, verdicts
from policyql.backends.nuclei.loops import paths_of
from policyql.backends.nuclei.scope import Binding
from policyql.backends.nuclei.shapes import ANYTHING, Shape, shape_of
from policyql.diagnostics import Report, quoted
from policyql.functions.paths import encode_query
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_text,
    operands_of,
    parts_of,
    subexpressions,
)

# Cyrillic and CJK: the scripts of the character sets that nuclei converts.
_CONVERTED_SCRIPTS = "[\u0400-\u04ff\u3000-\u303f\u4e00-\u9fff\uff00-\uffef]"
_CHARSETS = ("gbk", "cp1251")
_GBK_TEXT = rb"(?:[\t\r\n -~]*[\xa1-\xf7][\xa1-\xfe]){2,}[\t\r\n -~]*"
_VALID_HOST = rb"[A-Za-z0-9!$%&'()*+,\-.:;=\[\]_~]*"


def warn_of_habits(run: ir.Run, rule: ir.Rule, bindings: Mapping[str, Binding], report: Report) -> None:
    step, request = run.step, run.step.request
    if isinstance(request, ir.TcpRequest):
        _warn_of_reset(run, report)
        return

    def shape(name: str) -> Shape:
        # An operator is taken to give a value, so only an empty default counts as empty.
        given = next((given for given in rule.inputs if given.name == name), None)
        return ANYTHING._replace(may_be_empty=given.default == b"") if given else bindings[name].shape

    _warn_of_query(step, request, shape, report)
    if not request.verbatim:
        _warn_of_request_headers(request, report)
    _warn_of_decoding(step, report)


def _warn_of_reset(run: ir.Run, report: Report) -> None:
    silent = verdicts.given_facts(run, {"body": b""})
    if isinstance(silent, ir.Constant) and silent.value:
        message = "nuclei takes a reset tcp connection for an empty answer, on which this step holds"
        help = "require some text from the peer, in this step or in another that is joined by `and`"
        report.warning("nuclei-tcp-reset", run.step.span, message, help)


def _warn_of_query(
    step: ir.Step, request: ir.HttpRequest, shapes: Callable[[str], Shape], report: Report
) -> None:
    for path in paths_of(step, request):
        _, mark, query = _sample(path, shapes).partition(b"?")
        # nuclei rebuilds a verbatim query only up to a `#` or a space.
        query = re.split(rb"[#\s]", query)[0] if request.verbatim else encode_query(query)
        if mark and (sent := _rebuilt(query, request.verbatim)) != mark + query:
            shown = quoted(sent) if sent else "nothing"
            message = f"nuclei rebuilds the query, and sends {quoted(mark + query)} as {shown}"
            report.warning("nuclei-query", request.path.span, message, _query_help(query, request.verbatim))
            return


def _sample(path: ir.Expression, shapes: Callable[[str], Shape]) -> bytes:
    """The path with each inserted value empty if it may be, and otherwise a word unlike any other."""
    sample = []
    for position, part in enumerate(parts_of(path)):
        known = constant_text(part)
        if known is None and not shape_of(part, shapes).may_be_empty:
            known = b"VALUE%d" % position
        sample.append(known or b"")
    return b"".join(sample)


def _rebuilt(query: bytes, verbatim: bool) -> bytes:
    """nuclei parses and prints a query several times, which comes to rest within these passes."""
    for _ in range(3):
        values: dict[bytes, list[bytes]] = {}
        for pair in query.removesuffix(b"&").split(b"&") if query else ():
            key, _, value = pair.partition(b"=")
            values.setdefault(key, []).append(value)
        pairs = (key + b"=" * bool(value) + value for key in values for value in values[key])
        query = b"&".join(pairs).lstrip(b"&")
    if verbatim and query:
        query = encode_query(b"&".join(pair if b"=" in pair else pair + b"=" for pair in query.split(b"&")))
    return b"?" + query if query else b""


def _query_help(query: bytes, verbatim: bool) -> str:
    if query and _rebuilt(query, not verbatim) == b"?" + query:
        return f"if the server tells these apart, {'remove' if verbatim else 'add'} `verbatim: true`"
    return 'if the server reads both alike, as most do, add `allow: ["nuclei-query"]`'


def _warn_of_request_headers(request: ir.HttpRequest, report: Report) -> None:
    body = b"" if request.body is None else constant_text(request.body)
    for header in request.headers:
        value = constant_text(header.value)
        known = b"".join(constant_text(part) or b"" for part in parts_of(header.value)).strip(b" \t")
        match header.name.lower():
            case "content-length" if body is None or value is None or known != b"%d" % len(body):
                habit = "sends the body's true length, whatever this header says"
            case "transfer-encoding" | "trailer":
                habit = "frames the body itself, and does not send this header"
            case "host" if not re.fullmatch(_VALID_HOST, known):
                habit = "does not send a Host header that is not a well-formed host"
            case _:
                continue
        help = "remove the header, or add `verbatim: true` to send it as written"
        report.warning("nuclei-request-header", header.span, f"nuclei {habit}", help)


def _warn_of_decoding(step: ir.Step, report: Report) -> None:
    clauses = clause_expressions(step)
    for call in calls_to(("header", "header_values", "has_header"), *clauses):
        name = constant_text(call.arguments[0]) or b""
        if name.lower() in (b"content-encoding", b"content-length"):
            message = f"nuclei removes the header {quoted(name)} from a response that it decompresses"
            help = "test `body` or `length(body)`, or send your own `Accept-Encoding` header to keep it"
            if not _sets_encoding(step.request):
                report.warning("nuclei-decompression", call.span, message, help)
    needles = list(_body_needles(clauses))
    texts = {constant_text(needle) or b"" for needle in needles}
    for needle in needles:
        if _depends_on_charset(constant_text(needle) or b"", texts):
            message = "nuclei converts a body labelled GBK or windows-1251 to UTF-8 before it is searched"
            help = "search for both encodings of the text with `contains any`, or for ASCII text"
            report.warning("nuclei-charset", needle.span, message, help)


def _body_needles(clauses: list[ir.Expression]) -> Iterator[ir.Expression]:
    for node in subexpressions(*clauses):
        if isinstance(node, ir.Search | ir.Compare | ir.Member) or (
            isinstance(node, ir.Call) and node.function == "extract"
        ):
            subject, *others = operands_of(node)
            needles = [other for other in others if not (constant_text(other) or b"").isascii()]
            if needles and calls_to(("body", "title", "json"), subject):
                yield from needles


def _sets_encoding(request: ir.HttpRequest | ir.TcpRequest) -> bool:
    """Go hides the two headers only when it asked for compression itself."""
    return isinstance(request, ir.HttpRequest) and any(
        h.name.lower() == "accept-encoding" for h in request.headers
    )


def _depends_on_charset(needle: bytes, others: set[bytes]) -> bool:
    """False for text that the step also looks for in the other encoding."""
    text = literals.as_text(needle)
    if text is None:
        twins = {needle.decode(charset, "replace").encode() for charset in _CHARSETS}
        return bool(re.fullmatch(_GBK_TEXT, needle)) and others.isdisjoint(twins)
    twins = {text.encode(charset, "replace") for charset in _CHARSETS}
    return bool(re.search(_CONVERTED_SCRIPTS, text)) and others.isdisjoint(twins)
