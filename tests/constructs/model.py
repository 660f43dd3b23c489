"""How a case is written down.

A server is an `Answer` for every request, a dict from path to `Answer` (None drops the connection, any
other path gets a 404), a function, `DEAD`, or `OWN_TEST`. In rules, answers and expectations, `<port>` stands
for the server's port, and `<other>` for a second port on which the same server answers.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from policyql.evaluator import Answer

DEAD = "a port on which nothing listens"
OWN_TEST = "the server that the rule's own test describes"
NOT_ON_XRAY = {"xray": "xray-unsupported"}


class Sent(NamedTuple):
    """A request that must arrive. A value may be a pattern; a header whose value is None must be absent."""

    line: str | bytes | re.Pattern
    headers: Mapping[str, Any] = {}
    body: str | bytes | re.Pattern = b""


class Scene(NamedTuple):
    server: Any
    sent: list[Sent]


class Case(NamedTuple):
    name: str
    source: str
    fires: Scene
    silent: Scene
    reported: Mapping[str, Any] = {}
    # In place of `reported`: the name, severity and evidence of each finding.
    findings: list[tuple] | None = None
    # The meta of each finding, on an engine that shows it apart.
    meta: list[Mapping[str, str]] | None = None
    base: str = ""
    scheme: str = "http"
    inputs: Mapping[str, bytes] = {}
    # By target: the code of the compile error, or of the warning about a habit that changes this case.
    refused: Mapping[str, str] = {}
    habit: Mapping[str, str] = {}
    # By target: the code of a warning about a habit that changes nothing that is checked here.
    harmless: Mapping[str, str] = {}
    # By target: why the situation cannot arise there.
    moot: Mapping[str, str] = {}


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def reply(body="", *headers, status=200, **more):
    """Headers are written as lines: `reply("text", "Server: acme")`."""
    fields = (as_bytes(header).partition(b":") for header in headers)
    return Answer(
        status, tuple((name.decode(), value.strip()) for name, _, value in fields), as_bytes(body), **more
    )


def moved(location, *headers, status=302, body=""):
    return reply(body, f"Location: {location}", *headers, status=status)


def tcp(data, tls=False):
    return Sent("TLS" if tls else "TCP", body=data)


YES, NO = reply("yes"), reply("no")
# The compiler cannot fold this, and yet it is always "v".
VARIES = 'let text = random_string(1, "v")'
IS_YES = 'match body == "yes"'


def rule(name, items, fires, silent, sent, silent_sent=None, before="", **more):
    """A case from a rule's items. Unless `silent_sent` is given, both servers must receive the same."""

    def scene(server, requests):
        return Scene(server, [each if isinstance(each, Sent) else Sent(each) for each in requests])

    named = "" if re.search(r"(?m)^\s*name:", items) else 'name: "A case"'
    source = f"{before}rule {name} {{\n{named} severity: info\n{items}\n}}\n"
    return Case(
        name, source, scene(fires, sent), scene(silent, sent if silent_sent is None else silent_sent), **more
    )


def match(name, condition, fires, silent, **more):
    """One request, judged by `condition`. A server that is only text is a 200 with that body."""
    fires, silent = (reply(each) if isinstance(each, str | bytes) else each for each in (fires, silent))
    return rule(name, f'http page {{ GET "/" match {condition} }}', fires, silent, ["GET /"], **more)


def request(name, lines, sent, before="", **more):
    """One step that must send exactly `sent`."""
    return rule(name, f"{before}\nhttp page {{ {lines}\n{IS_YES} }}", YES, NO, [sent], **more)


def values(name, expression, *rows, **more):
    """A case for each (answer, value) row: the value is reported, and the next row's answer gives another."""
    cases = []
    for index, (answer, value) in enumerate(rows):
        answer, other = (
            reply(each) if isinstance(each, str | bytes) else each
            for each in (answer, next(each for each, gives in [*rows[index:], *rows] if gives != value))
        )
        if isinstance(value, int):
            clauses = f"capture seen = {expression} match seen == {value}"
        else:
            digits = "".join(f"\\x{byte:02x}" for byte in as_bytes(value))
            clauses = f'capture seen? = {expression} match seen == "{digits}"'
        items = f'http page {{ GET "/" {clauses} }} report seen'
        reported = {} if value in ("", b"") else {"seen": value}
        cases.append(rule(f"{name}-{index}", items, answer, other, ["GET /"], reported=reported, **more))
    return cases
