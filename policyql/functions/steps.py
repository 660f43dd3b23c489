"""The kinds of step, declared once. The checker, the editor, the manual and the targets read these rows."""

from collections.abc import Mapping
from typing import NamedTuple


class StepKind(NamedTuple):
    # The keyword that starts such a step, and that follows `on` in a test's reply.
    name: str
    # How a message speaks of it.
    phrase: str
    help: str
    # Each field with its meaning.
    fields: Mapping[str, str]
    # The built-ins of the response group that its clauses can read.
    response_names: tuple[str, ...]
    # The fields of a test's reply to it.
    reply_fields: tuple[str, ...]
    # Its name in a target's tables.
    construct: str


_TIMEOUT = "The time allowed for the answer."

HTTP = StepKind(
    name="http",
    phrase="an http step",
    help="One HTTP request, and what must hold of its response.",
    fields={
        "body": "The request body, sent byte for byte.",
        "redirects": "`true` or `same_host` follows redirects and judges only the last response.",
        "max_redirects": "How many redirects to follow; 10 by default.",
        "root": "`true` ignores the target's base path.",
        "verbatim": "`true` sends the path with no encoding; the step then uses no cookies.",
        "timeout": _TIMEOUT,
        "wait": "A pause before sending.",
    },
    response_names=(
        "status", "body", "title", "content_type", "elapsed", "headers", "header", "header_values",
        "has_header", "json",
    ),
    reply_fields=("status", "body", "delay", "drop", "callback"),
    construct="http",
)  # fmt: skip
TCP = StepKind(
    name="tcp",
    phrase="a tcp step",
    help="One TCP connection, and what must hold of all that the peer sends.",
    fields={
        "port": "The port, used when the target names none.",
        "tls": "`true` connects with TLS.",
        "send": "Bytes to send. Repeatable.",
        "timeout": _TIMEOUT,
        "wait": "A pause before connecting.",
    },
    response_names=("body",),
    reply_fields=("body", "delay", "drop", "callback"),
    construct="tcp",
)

STEP_KINDS: Mapping[str, StepKind] = {kind.name: kind for kind in (HTTP, TCP)}
