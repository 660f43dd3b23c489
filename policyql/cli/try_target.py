"""Reads what the user tells `policyql try` about the target."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from policyql import ir
from policyql.diagnostics import either, quoted
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.messages import Headers
from policyql.functions.codecs import base64
from policyql.functions.http import is_token, percent_decode
from policyql.functions.paths import encode_path
from policyql.functions.text import HEADER_CONTROLS

if TYPE_CHECKING:
    from policyql.engines.live.route import Proxy

# Endings of lists, logs and rules. None is a top-level domain.
_FILE_ENDINGS = (
    "cfg", "conf", "csv", "gnmap", "gz", "har", "htm", "html", "ini", "json", "jsonl", "list", "log", "lst",
    "ndjson", "nmap", "out", "pcap", "pql", "sarif", "toml", "tsv", "txt", "xml", "yaml", "yml",
)  # fmt: skip
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*://"


def target_of(text: str) -> Url:
    """A URL, or a host with an optional port. The text is never quoted back: it may hold a password."""
    if not re.match(_SCHEME, text):
        if _names_a_file(text):
            raise click.UsageError(
                "the target looks like a file, but `try` takes one URL; write http:// before a host"
            )
        text = f"http://{text}"
    if "@" in text.partition("://")[2].partition("/")[0]:
        raise click.UsageError("the URL holds credentials: give them to the rule with `--input NAME=VALUE`")
    try:
        url = parse_url(text)
    except ValueError:
        raise click.UsageError("the URL is malformed: write it as http://host:port/base, in ASCII") from None
    return url._replace(target=encode_path(url.path))


def headers_of(lines: Sequence[str]) -> Headers:
    """No line is quoted back: it may hold a token."""
    headers = []
    for name, colon, value in (os.fsencode(line).partition(b":") for line in lines):
        if not (colon and is_token(name)) or re.search(HEADER_CONTROLS, value):
            raise click.UsageError("`-H` takes one line of the form 'Name: value'")
        headers.append((name.decode(), value.strip(b" \t")))
    return tuple(headers)


def proxy_of(text: str) -> "Proxy":
    from policyql.engines.live.route import Proxy

    text = text if re.match(_SCHEME, text) else f"http://{text}"
    try:
        url = parse_url(text)
    except ValueError:
        raise click.UsageError("the proxy is malformed: write it as http://host:port") from None
    if url.scheme != "http":
        raise click.UsageError("only an HTTP proxy can be used: write it as http://host:port")
    login, at_sign, _ = text.partition("://")[2].partition("/")[0].rpartition("@")
    basic = b"Basic " + base64(percent_decode(os.fsencode(login)))
    return Proxy(url.hostname, url.port, (("Proxy-Authorization", basic),) if at_sign else ())


def ignored_parts(text: str) -> list[str]:
    """A warning for each part of the target that is not its base."""
    address, has_fragment, _ = text.partition("#")
    parts = [name for name, present in (("query", "?" in address), ("fragment", has_fragment)) if present]
    return [
        f"the URL's {part} is no part of the base path and is left out; give a scanner the URL without it"
        for part in parts
    ]


def _names_a_file(text: str) -> bool:
    """`host/page.html` is a URL, unless there is such a file or `host` is a folder."""
    first, slash, _ = text.partition("/")
    if text == "-" or text.startswith(("/", ".", "~")) or "\\" in first or os.path.lexists(text):
        return True
    if not slash:
        return "." in text and text.rpartition(".")[2].lower() in _FILE_ENDINGS
    is_plainly_a_host = "." in first or ":" in first or first == "localhost"
    return os.path.lexists(first) or (
        not is_plainly_a_host and text.rpartition(".")[2].lower() in _FILE_ENDINGS
    )


def inputs_of(assignments: Sequence[str], rules: Sequence[ir.Rule]) -> dict[str, bytes]:
    """Each name must be an input of one of the rules."""
    declared = list(dict.fromkeys(each.name for rule in rules for each in rule.inputs))
    inputs = {}
    for name, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise click.UsageError("`--input` takes NAME=VALUE")
        if name not in declared and len(rules) == 1:
            known = f"its inputs are {either(declared, 'and')}" if declared else "it has none"
            raise click.UsageError(f"the rule has no input {quoted(name)}: {known}")
        if name not in declared:
            raise click.UsageError(f"no rule has an input {quoted(name)}")
        inputs[name] = os.fsencode(value)
    return inputs
