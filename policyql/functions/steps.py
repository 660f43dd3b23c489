"""The kinds of step, declared once. The checker, the editor, the manual and the targets read these rows."""

from collections.abc import Mapping
from typing import NamedTuple

from policyql.functions.tls import Handshake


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
_CLEANUP = "`true` runs the step last, whatever the verdict, once anything was sent."
_PARALLEL = "`true` or a number lets a scanner send that many rows of the step's `for` at once."

HTTP = StepKind(
    name="http",
    phrase="an http step",
    help="One HTTP request, and what must hold of its response.",
    fields={
        "body": "The request body, sent byte for byte.",
        "form": 'A body of form fields, as in `{ "user": name }`, with its Content-Type.',
        "json": "A JSON body, with its Content-Type. Maps and lists may nest.",
        "multipart": "A multipart body, with its Content-Type. A file is a map of `filename`, `content_type`"
        " and `body`.",
        "cookies": "`false` sends no stored cookie, and stores none.",
        "redirects": "`true` or `same_host` follows redirects and judges only the last response.",
        "max_redirects": "How many redirects to follow; 10 by default.",
        "root": "`true` ignores the target's base path.",
        "verbatim": "`true` sends the path with no encoding; the step then uses no cookies.",
        "timeout": _TIMEOUT,
        "wait": "A pause before sending.",
        "cleanup": _CLEANUP,
        "parallel": _PARALLEL,
    },
    response_names=(
        "status", "body", "title", "content_type", "elapsed", "headers", "header", "header_values",
        "header_all", "has_header", "json", "json_all",
    ),
    reply_fields=("status", "body", "delay", "drop", "callback", "callback_body"),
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
        "cleanup": _CLEANUP,
        "parallel": _PARALLEL,
    },
    response_names=("body",),
    reply_fields=("body", "delay", "drop", "callback", "callback_body"),
    construct="tcp",
)
TLS = StepKind(
    name="tls",
    phrase="a tls step",
    help="One TLS handshake, and what must hold of the protocol and the certificate.",
    fields={
        "port": "The port, used when the target names none; 443 by default.",
        "min_version": 'The oldest version to offer: "1.0", which is the default, "1.1", "1.2" or "1.3".',
        "max_version": 'The newest version to offer; "1.3" by default.',
    },
    response_names=Handshake._fields,
    reply_fields=(*Handshake._fields, "drop"),
    # Plain `tls` is the field of a tcp step.
    construct="tls step",
)

STEP_KINDS: Mapping[str, StepKind] = {kind.name: kind for kind in (HTTP, TCP, TLS)}
