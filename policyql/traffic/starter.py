"""A first rule from a saved request. It sends that request, passes its tests, and holds no secret of it."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from policyql.diagnostics import Report, has_errors
from policyql.evaluator import Answer, HttpMessage
from policyql.evaluator.messages import first_header
from policyql.formatter import format_source, string_literal
from policyql.pipeline import analyse
from policyql.source import Source
from policyql.traffic.actions import suspected_change
from policyql.traffic.request_lines import RequestWriter, without_session_id
from policyql.traffic.saved import Saved, TrafficError, as_bytes

_ASSET = rb"(?i)\.(?:css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|otf|eot|mp[34]|webm)"
_PLACEHOLDER = b"TEXT THAT ONLY THE AFFECTED SERVER SENDS"
_MARKERS = 2
_RULE = """\
rule {id} {{
  name: {name}
  severity: unknown
{info}
{inputs}
  http page {{
{request}
    # {advice}
    match status == {status} and body contains {markers}
  }}

  test "affected" fires {{
{test_inputs}
    on {route} {{ {status_line} body: {body} }}
  }}
  test "something else answers" silent {{
{test_inputs}
    on {route} {{ {status_line} body: "Please sign in." }}
  }}
}}
"""
_CHECK_MARKERS = "This text is from the saved answer. Make sure that only an affected server sends it."
_FILL_IN = "Put in what only an affected server sends, here and in the first test."


class Starter(NamedTuple):
    text: str
    # They stand for the request's secrets.
    inputs: list[str]


def telling_entries(traffic: Sequence[Saved]) -> list[int]:
    """The positions of the http requests that a browser did not make by itself, if any, or else of all."""
    requests = {
        position: saved.request
        for position, saved in enumerate(traffic)
        if isinstance(saved.request, HttpMessage)
    }
    return [position for position, request in requests.items() if not _is_incidental(request)] or [*requests]


def _is_incidental(request: HttpMessage) -> bool:
    """For a page's images, styles and scripts, or the question that precedes a request to another origin."""
    is_preflight = request.method == "OPTIONS" and first_header(
        request.headers, "Access-Control-Request-Method"
    )
    return bool(is_preflight or re.search(_ASSET + rb"\Z", request.target.partition(b"?")[0]))


def starter_rule(rule_id: str, saved: Saved, author: str | None) -> Starter:
    """Raises `TrafficError` for a request that no rule can send."""
    request = saved.request
    if not isinstance(request, HttpMessage):
        raise TrafficError("only an http request can start a rule")
    if not re.fullmatch("[A-Z]+", request.method):
        raise TrafficError("the request's method is not a word in capitals")
    writer = RequestWriter(saved.origin)
    lines = writer.lines(request)
    info = [f"author: {string_literal(author.encode())}"] if author else []
    text = _rule_text(rule_id, request, saved.answer, lines, writer.inputs, info)
    diagnostics = analyse(text).diagnostics
    if has_errors(diagnostics):
        code = next(found.code for found in diagnostics if found.severity == "error")
        raise TrafficError(f"no rule can send this request; see `policyql explain {code}`")
    if suspected_change(request):
        text = _rule_text(rule_id, request, saved.answer, lines, writer.inputs, ["intrusive: true", *info])
    return Starter(format_source(Source(text), Report(Source(text))) or text, writer.inputs)


def _rule_text(
    rule_id: str,
    request: HttpMessage,
    answer: Answer | None,
    lines: list[str],
    inputs: list[str],
    info: list[str],
) -> str:
    path = without_session_id(request.target.partition(b"?")[0])
    # A marker that the request holds would be found on any page that repeats the request.
    markers = [each for each in _markers(answer) if each.strip(b'"') not in request.target + request.body]
    status = answer.status if answer and markers else 200
    literals = [string_literal(marker) for marker in markers[:_MARKERS] or [_PLACEHOLDER]]
    return _RULE.format(
        id=rule_id,
        name=string_literal(re.sub("[-_]+", " ", rule_id).capitalize().encode()),
        info="".join(f"{line}\n" for line in info),
        inputs="".join(f"input {name}\n" for name in inputs),
        request="\n".join(lines),
        advice=_CHECK_MARKERS if markers else _FILL_IN,
        status=status,
        markers=literals[0] if len(literals) == 1 else f"all [{', '.join(literals)}]",
        test_inputs="\n".join(f'input {name} = "made-up"' for name in inputs),
        route=f"{request.method} {string_literal(path)}",
        status_line="" if status == 200 else f"status: {status}",
        body=string_literal(b" ".join(markers[:_MARKERS]) or _PLACEHOLDER),
    )


def _markers(answer: Answer | None) -> list[bytes]:
    """Parts of an answer that describe it and hold no data: a page's title, or the longest names in it."""
    body = answer.body if answer else b""
    if title := re.search(rb"(?i)<title>[^<\r\n]{4,80}</title>", body):
        return [title[0]]
    try:
        document = json.loads(body)
    except (RecursionError, ValueError):
        names = re.findall(rb"(?m)^[ \t]*([A-Za-z][\w.-]{5,40})[ \t]*[=:]", body[:65536])
        return sorted(dict.fromkeys(names), key=len, reverse=True)
    first = document[0] if isinstance(document, list) and document else document
    keys = (
        [key for key in first if re.fullmatch(r"[A-Za-z_][A-Za-z_.-]*", key)]
        if isinstance(first, dict)
        else []
    )
    return [b'"%b"' % as_bytes(key) for key in sorted(keys, key=len, reverse=True)]
