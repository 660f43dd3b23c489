"""Reads the one request that a model wants sent. It is a step, such as `http probe { GET "/" }`."""

import re

from policyql import ir
from policyql.diagnostics import Report
from policyql.formatter import string_literal
from policyql.llm import feedback
from policyql.llm.extraction import fenced
from policyql.llm.review import UnfitError, analyse_untrusted, bounded
from policyql.source import Source
from policyql.syntax import nodes, parse

_FORM = 'Write one step and nothing else, such as `http probe { GET "/path" }` or `tcp probe { send: "…" }`.'
_HEADING = 'rule probe { name: "probe" severity: info '
_RAW_REQUEST = re.compile(r"([A-Z][A-Z-]*) +([^\s\"`]\S*)(?: +HTTP/[0-9.]+)?")
_MOST_CHARACTERS = 16 * 1024


def probe_rule(text: str) -> ir.Rule:
    """A rule that sends the request. Raises `UnfitError`."""
    if len(text) > _MOST_CHARACTERS:
        raise UnfitError(f"The request is longer than {_MOST_CHARACTERS:,} characters.")
    text = text.encode(errors="replace").decode()
    whole = f"{_HEADING}{_as_step((fenced(text) or text).strip())}\n}}"
    with bounded():
        analysis = analyse_untrusted(whole, (), ())
        errors = [found for found in analysis.diagnostics if found.severity == "error"]
        if errors:
            listed = feedback.listed([feedback.diagnostic(found).replace(_HEADING, "") for found in errors])
            raise UnfitError(f"{_FORM}\n{listed}")
        if not _is_one_step(whole):
            raise UnfitError(_FORM)
    return analysis.rules[0]


def _is_one_step(whole: str) -> bool:
    source = Source(whole)
    match parse(source, Report(source)).items:
        case [nodes.Rule(items=(_, _, nodes.Step(loop=None)))]:
            return True
    return False


def _as_step(text: str) -> str:
    """Models also write a step's items alone, or a request as it is on the wire."""
    head, _, body = text.replace("\r\n", "\n").partition("\n\n")
    first, *fields = head.split("\n")
    if raw := _RAW_REQUEST.fullmatch(first.strip()):
        items = [f"{raw[1]} {_literal(raw[2])}"]
        for name, _, value in (field.partition(":") for field in fields):
            items.append(f"header {_literal(name.strip())}: {_literal(value.strip())}")
        text = "\n".join([*items, f"body: {_literal(body)}"] if body else items)
    if re.match(r"[A-Z][A-Z-]* ", text):
        return f"http probe {{ {text}\n}}"
    return f"tcp probe {{ {text}\n}}" if re.match(r"send:|read |tls:|port:", text) else text


def _literal(text: str) -> str:
    return string_literal(text.encode())
