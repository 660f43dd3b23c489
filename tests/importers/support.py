"""Small YAML files to import, and servers on which to compare them with their imports."""

from textwrap import dedent
from typing import NamedTuple

from policyql.diagnostics import has_errors
from policyql.evaluator.messages import Answer, TcpMessage
from policyql.formatter import format_tree
from policyql.pipeline import analyse
from tests.support import typed_rule

NUCLEI_HEAD = "id: sample\ninfo: {name: Sample, author: tester, severity: info}\n"
XRAY_HEAD = "name: poc-yaml-sample\n"


def template(text):
    return NUCLEI_HEAD + dedent(text).lstrip("\n")


def poc(text):
    return XRAY_HEAD + dedent(text).lstrip("\n")


def with_dsl(*expressions, more=""):
    """One GET, judged by a matcher with these expressions."""
    items = "".join(f"          - |-\n            {expression}\n" for expression in expressions)
    return template(
        'http:\n  - path: ["{{BaseURL}}/a"]\n    matchers:\n      - type: dsl\n        dsl:\n' + items + more
    )


def with_cel(expression, more=""):
    request = "request: {method: GET, path: /a, follow_redirects: false}"
    return poc(
        f"{more}rules:\n  r0:\n    {request}\n    expression: |-\n      {expression}\nexpression: r0()\n"
    )


def imported_text(text, **options):
    analysis = analyse(text, "sample.yaml", **options)
    assert not has_errors(analysis.diagnostics), "\n".join(map(str, analysis.diagnostics))
    return format_tree(analysis.tree)


def imported_rule(text):
    """By way of the formatted text, which is what users get."""
    return typed_rule(imported_text(text))


def steps_text(text, **options):
    """The formatted rule from its first definition on, with each run of white space as one space."""
    lines = imported_text(text, **options).split("\n")
    first = next(
        i for i, line in enumerate(lines) if line.startswith(("  let ", "  input ", "  http ", "  tcp "))
    )
    return " ".join(" ".join(lines[first:-2]).split())


def findings(text, severity, **options):
    """The code, the underlined text and the message of each diagnostic of that severity."""
    analysis = analyse(text, "sample.yaml", **options)
    source = analysis.source
    return [
        (
            d.code,
            source.text[source.offset(d.line, d.column) : source.offset(d.end_line, d.end_column)],
            d.message,
        )
        for d in analysis.diagnostics
        if d.severity == severity
    ]


def page(body="", status=200, **headers):
    """A header's value may be a list, to repeat it."""
    lines = [
        (name.replace("_", "-"), each.encode())
        for name, value in headers.items()
        for each in (value if isinstance(value, list) else [value])
    ]
    return Answer(status, tuple(lines), body if isinstance(body, bytes) else body.encode())


def site(routes):
    """Maps a path (with its query or without) or "*" to a body, an answer or a function of the request."""

    def answer(message):
        keys = ["*"]
        if not isinstance(message, TcpMessage):
            target = message.target.decode()
            keys = [target, target.partition("?")[0], "*"]
        reply = next((routes[key] for key in keys if key in routes), page(status=404))
        reply = reply(message) if callable(reply) else reply
        return reply if isinstance(reply, Answer) else page(reply)

    return answer


class Case(NamedTuple):
    """A file, with servers on which it fires and servers on which it is silent."""

    text: str
    fires: list
    silent: list
    # Whether the original's requests must be the import's, in order, on the first server where it fires.
    same_requests: bool = True
    base: str = ""
    inputs: tuple = ()

    @property
    def trials(self):
        return [(site(routes), True) for routes in self.fires] + [
            (site(routes), False) for routes in self.silent
        ]


def on_the_wire(message):
    """Leaves out the headers that a client adds by itself."""
    if isinstance(message, TcpMessage):
        return message.data
    chosen = ("x-", "content-type", "cookie", "authorization")
    headers = sorted(
        (name.lower(), value) for name, value in message.headers if name.lower().startswith(chosen)
    )
    return message.method, message.target, headers, message.body
