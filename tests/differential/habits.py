"""What each published habit may change. Only that is set aside, and only if the rule drew its diagnostic."""

import re
from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import patch
from urllib.parse import unquote_to_bytes

from policyql import ir
from policyql.backends.nuclei.requests.http import is_unsafe
from policyql.evaluator import Answer, HttpMessage, TcpMessage
from policyql.evaluator.http.receiving import RefusedAnswerError, check_location, receive
from policyql.evaluator.messages import first_header, without_headers
from policyql.evaluator.responses import may_have_body
from policyql.functions.codecs import _murmur3, base64
from policyql.functions.paths import encode_request_target
from policyql.functions.patterns import valid_text
from policyql.functions.table import BUILTINS
from policyql.ir import build
from policyql.ir.rewrite import map_step, map_steps, rewrite
from policyql.ir.walk import constant_text

# The method of a request that a habit adds only to change what the evaluator does.
IMAGINED = "IMAGINED"
# Stands in an answer for the reset that ended it.
_RESET = b"<reset>"
_HEADER_READERS = ("header", "has_header", "header_all", "header_values")


def _same(value):
    return value


class Habit(NamedTuple):
    """Changes to the rule or the server, after which the evaluator acts as the scanner does."""

    rule: Callable = _same
    server: Callable = _same
    # Changes each scripted answer of the steps that drew the diagnostic.
    answer: Callable = _same
    # Like `server`, but only for those steps.
    steps_server: Callable = _same
    # Gives one form to all the HTTP requests that the habit makes alike.
    http: Callable = _same

    def request(self, message):
        return self.http(message) if isinstance(message, HttpMessage) else message


def _in_target(change):
    return lambda message: message._replace(target=change(message.target))


def _unframed_if_empty(message):
    return (
        message
        if message.body
        else message._replace(headers=without_headers(message.headers, "transfer-encoding"))
    )


def _without_empty_agent(message):
    if first_header(message.headers, "User-Agent"):
        return message
    return message._replace(headers=without_headers(message.headers, "user-agent"))


def _query_as_parameters(target):
    """nuclei takes a verbatim target to end at the first white space, and sends the rest as it is."""
    head = re.match(r"\S*", target.decode(errors="surrogateescape"))[0].encode(errors="surrogateescape")
    address, mark, fragment = head.partition(b"#")
    path, _, query = address.partition(b"?")
    query = re.sub(rb"%[89A-Fa-f][0-9A-Fa-f]", lambda escape: unquote_to_bytes(escape[0]), query)
    query = valid_text(query).encode()
    values = {}
    for key, _, value in (pair.partition(b"=") for pair in query.split(b"&")):
        if key or value:
            values.setdefault(key, []).append(value)
    pairs = b"&".join(key + b"=" + value for key, each in values.items() for value in each)
    return path + b"?" * bool(pairs) + pairs + mark * bool(fragment) + fragment + target[len(head) :]


def _fully_decoded(target):
    return target if (decoded := unquote_to_bytes(target)) == target else _fully_decoded(decoded)


def _slash_before_query(target):
    return re.sub(rb"^([^?]*[^?/])\?", rb"\1/?", target)


def _reset_as_empty(answer):
    return Answer() if answer is None or answer.reset else answer


def _marking_a_last_reset(server):
    def answer(message):
        given = server(message)
        ends_dialogue = isinstance(message, TcpMessage) and message.turn > 1 and message.until == "close"
        return Answer(body=_RESET) if given is None and ends_dialogue else given

    return answer


def _failing_on_a_marked_reset(rule):
    def in_step(step):
        if not (isinstance(step.request, ir.TcpRequest) and step.request.reads):
            return step
        body, mark = build.call("body", [], step.span), build.text(_RESET, step.span)
        is_whole = build.negation(build.search("endswith", body, mark, step.span), step.span)
        return step.replace(clauses=(ir.Match(is_whole, step.span), *step.clauses))

    return _each_step(rule, in_step)


def _not_verbatim(answer):
    """What Go's client leaves of an answer."""
    try:
        answer = answer and receive(answer, "GET")
        if answer:
            check_location(answer)
    except RefusedAnswerError:
        return None
    return answer


def _with_close_first(rule):
    """The servers close the connection, unless an answer has a Connection header and its end is plain."""

    def changed(node, bodiless_statuses):
        def read(function, *arguments):
            return build.call(function, [build.text(each, node.span) for each in arguments], node.span)

        function = node.function if isinstance(node, ir.Call) else ""
        reads_header = (
            function in _HEADER_READERS and constant_text(node.arguments[0]).lower() == b"connection"
        )
        if not (reads_header or function == "headers"):
            return node
        bodiless = [ir.Constant(status, ir.Type.INT, node.span) for status in bodiless_statuses]
        ends = [
            *([build.member(read("status"), bodiless, node.span)] if bodiless else []),
            read("has_header", b"Transfer-Encoding"),
            read("has_header", b"Content-Length"),
        ]
        is_as_sent = build.logic(
            "and", [read("has_header", b"Connection"), build.logic("or", ends, node.span)], node.span
        )
        arguments = (build.text(function.encode(), node.span), node, is_as_sent)
        return ir.Call("close first", arguments, node.type, node.span)

    def in_step(step):
        if not isinstance(step.request, ir.HttpRequest):
            return step
        # Only Go's own client takes these statuses for a length of 0, and it does not after HEAD.
        statuses = () if step.request.method == "HEAD" or is_unsafe(step.request) else (204, 304)
        return map_step(step, lambda root: rewrite(root, lambda node: changed(node, statuses)))

    with habit_functions_declared():
        return _each_step(rule, in_step)


def _close_first(function, value, is_as_sent):
    if is_as_sent:
        return value
    match function:
        case b"has_header":
            return True
        case b"header":
            return b"close"
        case b"headers":
            closed = value.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
            return value if b"\nConnection: close\r" in value else closed
        case b"header_all":
            return value if value == (b"close",) else (b"close", *value)
    return value if value == b"close" else b"\n".join(filter(None, [b"close", value]))


def _with_trimmed_headers(server):
    def trimmed(value):
        return value.decode(errors="surrogateescape").strip().encode(errors="surrogateescape")

    def answer(message):
        given = server(message)
        return given and given._replace(
            headers=tuple((name, trimmed(value)) for name, value in given.headers)
        )

    return answer


def _losing_gzip_bodies(server):
    """nuclei's raw client unpacks a body twice, and gives up on an answer that has none to unpack."""

    def answer(message):
        given = server(message)
        if given is None or first_header(given.headers, "Content-Encoding") != b"gzip":
            return given
        return given._replace(body=b"") if may_have_body(message.method, given.status) else None

    return answer


def _each_step(rule, change):
    return rule.replace(
        condition=map_steps(rule.condition, change), cleanups=tuple(map(change, rule.cleanups))
    )


def _following_with(**fields):
    def changed(step):
        follows = getattr(step.request, "redirects", "none") != "none"
        return step.replace(request=step.request.replace(**fields)) if follows else step

    return lambda rule: _each_step(rule, changed)


def _with_slash_before_query(rule):
    def changed(step):
        path = getattr(step.request, "path", None)
        if not (constant_text(path) or b"").startswith(b"?"):
            return step
        return step.replace(request=step.request.replace(path=path.replace(value=b"/" + path.value)))

    return _each_step(rule, changed)


def habit_functions_declared():
    """The language has no function for xray's regexes and icon hash, nor for the encoding of a path."""
    lossy = BUILTINS["trim"]._replace(compute=lambda data: valid_text(data).encode())
    icon_hash = BUILTINS["favicon_hash"]._replace(compute=_xray_icon_hash)
    encoded = BUILTINS["trim"]._replace(compute=encode_request_target)
    closed = BUILTINS["trim"]._replace(compute=_close_first)
    return patch.dict(
        BUILTINS,
        {"lossy text": lossy, "xray icon hash": icon_hash, "encoded path": encoded, "close first": closed},
    )


def _cookieless_as_verbatim(rule):
    """Only the answer is then read differently: the path is still encoded."""

    def changed(step):
        request = step.request
        if not isinstance(request, ir.HttpRequest) or request.cookies or request.verbatim:
            return step
        path = ir.Call("encoded path", (request.path,), request.path.type, request.path.span)
        return step.replace(request=request.replace(path=path, verbatim=True))

    return _each_step(rule, changed)


def _with_first_request(rule):
    """Something is then always sent, so the clean-ups always run. `IMAGINED` is left out of comparisons."""
    span = rule.span
    request = ir.HttpRequest(IMAGINED, build.text(b"/", span), cookies=False)
    step = rule.steps[0].replace(name="imagined", request=request, loop=None, clauses=(), findings=())
    condition = ir.Branch("and", (ir.Run(step, False, span), rule.condition), span)
    return rule.replace(condition=condition)


def _answering_the_imagined(server):
    return lambda message: Answer() if is_imagined(message) else server(message)


def is_imagined(message):
    return isinstance(message, HttpMessage) and message.method == IMAGINED


def _xray_icon_hash(data):
    return _murmur3(re.sub(rb".{76}", rb"\g<0>\n", base64(data)) + b"\n")


def _with_xray_icon_hash(rule):
    def changed(node):
        is_hash = isinstance(node, ir.Call) and node.function == "favicon_hash"
        return node.replace(function="xray icon hash") if is_hash else node

    return _rewritten(rule, changed)


def _with_lossy_regexes(rule):
    def wrapped(node):
        by_regex = isinstance(node, ir.Call) and node.function in ("extract", "title", "trim")
        return ir.Call("lossy text", (node,), node.type, node.span) if by_regex else node

    return _rewritten(rule, wrapped)


def _rewritten(rule, change):
    with habit_functions_declared():
        lets = tuple(let.replace(value=rewrite(let.value, change)) for let in rule.lets)
        return _each_step(
            rule.replace(lets=lets), lambda step: map_step(step, lambda root: rewrite(root, change))
        )


HABITS = {
    "nuclei-cookieless-answer": Habit(rule=_cookieless_as_verbatim),
    "nuclei-decompression": Habit(steps_server=_losing_gzip_bodies),
    "nuclei-empty-body": Habit(http=_unframed_if_empty),
    "nuclei-needless-cleanup": Habit(rule=_with_first_request, server=_answering_the_imagined),
    "nuclei-query": Habit(http=_in_target(_query_as_parameters)),
    "nuclei-query-value": Habit(http=_in_target(_query_as_parameters)),
    "nuclei-request-header": Habit(http=_without_empty_agent),
    "nuclei-response-header": Habit(rule=_with_close_first),
    "nuclei-tcp-lost-text": Habit(answer=_reset_as_empty),
    "nuclei-tcp-reset": Habit(answer=_reset_as_empty),
    "nuclei-verbatim-header": Habit(steps_server=_with_trimmed_headers),
    "xray-favicon-hash": Habit(rule=_with_xray_icon_hash),
    "xray-invalid-utf8": Habit(rule=_with_lossy_regexes),
    "xray-path-value": Habit(http=_in_target(_fully_decoded)),
    "xray-per-directory": Habit(rule=_with_slash_before_query, http=_in_target(_slash_before_query)),
    "xray-redirect-host": Habit(rule=_following_with(redirects="any")),
    "xray-redirect-limit": Habit(rule=_following_with(max_redirects=5)),
    "xray-tcp-reset": Habit(rule=_failing_on_a_marked_reset, server=_marking_a_last_reset),
    "xray-verbatim-answer": Habit(answer=_not_verbatim),
}
