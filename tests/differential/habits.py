"""What each published habit may change. Only that is set aside, and only if the rule drew its warning."""

import re
from collections.abc import Callable
from typing import NamedTuple
from unittest.mock import patch
from urllib.parse import unquote_to_bytes

from policyql import ir
from policyql.evaluator import Answer, HttpMessage, TcpMessage
from policyql.functions.patterns import valid_text
from policyql.functions.table import BUILTINS
from policyql.ir.rewrite import map_step, rewrite


def _same(value):
    return value


class Habit(NamedTuple):
    """Changes to the rule or the server, after which the evaluator acts as the scanner does."""

    rule: Callable = _same
    server: Callable = _same
    # Gives one form to all the requests that the habit makes alike.
    request: Callable = _same


def _in_urls(change):
    """A request's target comes back in the Referer of a redirect."""

    def changed(message):
        if not isinstance(message, HttpMessage):
            return message
        headers = tuple(
            (name, change(value) if name == "Referer" else value) for name, value in message.headers
        )
        return message._replace(target=change(message.target), headers=headers)

    return changed


def _query_as_parameters(target):
    path, _, query = target.partition(b"?")
    query = re.sub(rb"%[89A-Fa-f][0-9A-Fa-f]", lambda escape: unquote_to_bytes(escape[0]), query)
    query, mark, fragment = query.partition(b"#")
    values = {}
    for key, _, value in (pair.partition(b"=") for pair in query.split(b"&")):
        if key or value:
            values.setdefault(key, []).append(value)
    pairs = b"&".join(key + b"=" + value for key, each in values.items() for value in each)
    return path + b"?" * bool(pairs) + pairs + mark + fragment


def _fully_decoded(target):
    return target if (decoded := unquote_to_bytes(target)) == target else _fully_decoded(decoded)


def _reset_as_empty(server):
    return lambda message: server(message) or (Answer() if isinstance(message, TcpMessage) else None)


def _each_step(rule, change):
    def changed(condition):
        if isinstance(condition, ir.Branch):
            return condition.replace(operands=tuple(map(changed, condition.operands)))
        return condition.replace(step=change(condition.step))

    return rule.replace(condition=changed(rule.condition))


def _following_with(**fields):
    def changed(step):
        follows = getattr(step.request, "redirects", "none") != "none"
        return step.replace(request=step.request.replace(**fields)) if follows else step

    return lambda rule: _each_step(rule, changed)


def lossy_text_declared():
    """The language has no function for what xray's regexes do to invalid UTF-8."""
    lossy = BUILTINS["trim"]._replace(compute=lambda data: valid_text(data).encode())
    return patch.dict(BUILTINS, {"lossy text": lossy})


def _with_lossy_regexes(rule):
    def wrapped(node):
        by_regex = isinstance(node, ir.Call) and node.function in ("extract", "title", "trim")
        return ir.Call("lossy text", (node,), node.type, node.span) if by_regex else node

    with lossy_text_declared():
        lets = tuple(let.replace(value=rewrite(let.value, wrapped)) for let in rule.lets)
        return _each_step(
            rule.replace(lets=lets), lambda step: map_step(step, lambda root: rewrite(root, wrapped))
        )


HABITS = {
    "nuclei-query": Habit(request=_in_urls(_query_as_parameters)),
    "nuclei-tcp-reset": Habit(server=_reset_as_empty),
    "xray-invalid-utf8": Habit(rule=_with_lossy_regexes),
    "xray-path-value": Habit(request=_in_urls(_fully_decoded)),
    "xray-per-directory": Habit(
        request=_in_urls(lambda target: re.sub(rb"^([^?]*[^?/])\?", rb"\1/?", target))
    ),
    "xray-redirect-host": Habit(rule=_following_with(redirects="any")),
    "xray-redirect-limit": Habit(rule=_following_with(max_redirects=5)),
}
