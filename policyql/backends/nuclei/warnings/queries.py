"""Predicts how nuclei rebuilds a query, to warn only where that changes it."""

import re

from policyql import ir
from policyql.analysis.verdicts import IsFilled
from policyql.backends.nuclei.expressions.escaping import escaped_by
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.requests.paths import paths_of
from policyql.diagnostics import Report, quoted
from policyql.functions.paths import encode_query, encode_request_target
from policyql.functions.patterns import valid_text
from policyql.ir.walk import constant_text, parts_of


def warn_of_query(step: ir.Step, request: ir.HttpRequest, is_filled: IsFilled, report: Report) -> None:
    for path in paths_of(step, request):
        sample = _sample(path, is_filled)
        if b"?" not in sample and b"#" not in sample:
            continue
        # nuclei rebuilds a verbatim path only up to the first space.
        sample = re.split(rb"\s", sample)[0] if request.verbatim else encode_request_target(sample)
        head, fence, fragment = sample.partition(b"#")
        _, mark, query = head.partition(b"?")
        written = mark + query + (b"" if fragment else fence)
        if (sent := _rebuilt(query, request.verbatim)) != written:
            # A message shows only the start of a text, so begin at the first parameter that differs.
            shared = next(
                (i for i, byte in enumerate(sent) if written[i : i + 1] != bytes([byte])), len(sent)
            )
            start = max(sent.rfind(b"&", 0, shared), 0)
            written, sent = written[start:], sent[start:]
            shown = quoted(sent) if sent else "nothing"
            message = f"nuclei rebuilds the query, and sends {quoted(written)} as {shown}"
            report.warning("nuclei-query", request.path.span, message, _query_help(query, request.verbatim))
            return


def note_query_values(step: ir.Step, request: ir.HttpRequest, scope: DslScope, report: Report) -> None:
    """Where only the scan can show whether the query changes, because inserted text may help to shape it."""
    if isinstance(request.path, ir.Constant):
        return
    for path in paths_of(step, request):
        # The known text of the parameter that is being written; None before the query.
        parameter: bytes | None = None
        for part in parts_of(path):
            if (known := constant_text(part)) is None:
                if scope.shape(part).may_hold(_shaping(parameter, request.verbatim)):
                    message = "if this path's inserted text holds query syntax, nuclei may rebuild the query"
                    help = "if the text is a single value, wrap it in `url_encode`"
                    report.note("nuclei-query-value", request.path.span, message, help)
                    return
            elif parameter is not None or b"?" in known:
                query = known.partition(b"?")[2] if parameter is None else parameter + known
                parameter = query.rpartition(b"&")[2]


def _shaping(parameter: bytes | None, verbatim: bool) -> bytes:
    if parameter is None:
        return b"?#" if verbatim else b"?"
    return (b"&" if b"=" in parameter else b"&=") + (escaped_by(encode_query) if verbatim else b"")


def _sample(path: ir.Expression, is_filled: IsFilled) -> bytes:
    """The path with each inserted value empty if it may be, and otherwise a word unlike any other."""
    return b"".join(
        constant_text(part) or (b"VALUE%d" % position if is_filled(part) else b"")
        for position, part in enumerate(parts_of(path))
    )


def _rebuilt(query: bytes, verbatim: bool) -> bytes:
    """nuclei parses and prints a query several times, which comes to rest within these passes."""
    for _ in range(3):
        values: dict[bytes, list[bytes]] = {}
        for pair in query.removesuffix(b"&").split(b"&") if query else ():
            key, _, value = pair.partition(b"=")
            values.setdefault(key, []).append(value)
        pairs = (key + b"=" + value if value else key for key in values for value in values[key])
        query = b"&".join(pairs).lstrip(b"&")
    if verbatim and query:
        query = b"&".join(pair if b"=" in pair else pair + b"=" for pair in query.split(b"&"))
        query = re.sub(
            rb"[\x00-\x1f\x7f-\xff]", lambda byte: b"%%%02x" % byte[0][0], valid_text(query).encode()
        )
    return b"?" + query if query else b""


def _query_help(query: bytes, verbatim: bool) -> str:
    if query and _rebuilt(query, not verbatim) == b"?" + query:
        return f"if the server tells these apart, {'remove' if verbatim else 'add'} `verbatim: true`"
    return 'if the server reads both alike, as most do, add `allow: ["nuclei-query"]`'
