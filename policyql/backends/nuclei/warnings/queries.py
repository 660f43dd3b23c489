"""Predicts how nuclei rebuilds a query, to warn only where that changes it.

nuclei parses a query into a map and prints it again. That groups repeated keys and respells empty values:

    ?a=1&b=2&a=3    is sent as    ?a=1&a=3&b=2
    ?a=             is sent as    ?a
    ?a              is sent as    ?a=    in a verbatim step
"""

import re
from os.path import commonprefix

from policyql import ir
from policyql.analysis.verdicts import IsFilled
from policyql.backends.nuclei.expressions.escaping import escaped_by
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.requests.http import is_unsafe
from policyql.backends.nuclei.requests.paths import paths_of
from policyql.diagnostics import Report, quoted
from policyql.functions.paths import encode_query, encode_request_target
from policyql.functions.patterns import valid_text
from policyql.ir.walk import constant_text, parts_of

# What Go takes for white space, in UTF-8.
_GO_SPACE = rb"\s|\xc2[\x85\xa0]|\xe1\x9a\x80|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]|\xe2\x81\x9f|\xe3\x80\x80"


def warn_of_query(step: ir.Step, request: ir.HttpRequest, is_filled: IsFilled, report: Report) -> None:
    """Reports the first of the step's paths whose query nuclei would not send as written."""
    for path in paths_of(step, request):
        sample = _sample(path, is_filled)
        if b"?" not in sample and b"#" not in sample:
            continue
        # nuclei rebuilds a verbatim path only up to the first space.
        sample = re.split(_GO_SPACE, sample)[0] if request.verbatim else encode_request_target(sample)
        head, hash_mark, fragment = sample.partition(b"#")
        _, question_mark, query = head.partition(b"?")
        written = question_mark + query + (b"" if fragment else hash_mark)
        if (sent := rebuilt_query(query, is_unsafe(request))) != written:
            written, sent = _from_first_difference(written, sent)
            shown = quoted(sent) if sent else "nothing"
            message = f"nuclei rebuilds the query, and sends {quoted(written)} as {shown}"
            report.warning("nuclei-query", request.path.span, message, _query_help(query, request))
            return


def _from_first_difference(written: bytes, sent: bytes) -> tuple[bytes, bytes]:
    """Drops the parameters that both queries start with, because a message shows only the start of a text."""
    shared = len(commonprefix([written, sent]))  # noqa: RUF071 (these are bytes, not paths)
    start = max(sent.rfind(b"&", 0, shared), 0)
    return written[start:], sent[start:]


def note_query_values(step: ir.Step, request: ir.HttpRequest, scope: DslScope, report: Report) -> None:
    """Notes a path whose inserted text may hold query syntax, so that only a scan shows if it changes."""
    if isinstance(request.path, ir.Constant):
        return
    for path in paths_of(step, request):
        # The known text of the parameter that is being written; None before the query.
        parameter: bytes | None = None
        for part in parts_of(path):
            if (known := constant_text(part)) is None:
                if scope.shape(part).may_hold(_query_syntax(parameter, request.verbatim)):
                    message = "if this path's inserted text holds query syntax, nuclei may rebuild the query"
                    help = "if the text is a single value, wrap it in `url_encode`"
                    report.note("nuclei-query-value", request.path.span, message, help)
                    return
            elif parameter is not None or b"?" in known:
                query = known.partition(b"?")[2] if parameter is None else parameter + known
                parameter = query.rpartition(b"&")[2]


def _query_syntax(parameter: bytes | None, verbatim: bool) -> bytes:
    """The bytes that would change the query's structure after `parameter`, the text of the current one."""
    if parameter is None:
        return b"?#" if verbatim else b"?"
    return (b"&" if b"=" in parameter else b"&=") + (escaped_by(encode_query) if verbatim else b"")


def _sample(path: ir.Expression, is_filled: IsFilled) -> bytes:
    """The path with each inserted value empty if it may be, and otherwise a word unlike any other."""
    return b"".join(
        constant_text(part) or (b"VALUE%d" % position if is_filled(part) else b"")
        for position, part in enumerate(parts_of(path))
    )


def rebuilt_query(query: bytes, verbatim: bool) -> bytes:
    """The query as nuclei sends it, with its `?`. nuclei rebuilds it repeatedly; three passes settle it."""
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


def _query_help(query: bytes, request: ir.HttpRequest) -> str:
    """Suggests the other mode if that sends the query unchanged, and otherwise allowing the warning."""
    verbatim = request.verbatim
    if query and request.cookies and rebuilt_query(query, not verbatim) == b"?" + query:
        return f"if the server tells these apart, {'remove' if verbatim else 'add'} `verbatim: true`"
    return 'if the server reads both alike, as most do, add `allow: ["nuclei-query"]`'
