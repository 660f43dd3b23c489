"""Reads what the user tells `policyql try` about the target."""

import os
import re
from collections.abc import Sequence

import click

from policyql import ir
from policyql.diagnostics import either, quoted
from policyql.evaluator import Scan
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.scan import missing_inputs
from policyql.functions.paths import encode_path

# Endings of lists, logs and rules. None is a top-level domain.
_FILE_ENDINGS = (
    "cfg", "conf", "csv", "gnmap", "gz", "har", "htm", "html", "ini", "json", "jsonl", "list", "log", "lst",
    "ndjson", "nmap", "out", "pcap", "pql", "sarif", "toml", "tsv", "txt", "xml", "yaml", "yml",
)  # fmt: skip
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*://"


def target_of(text: str, rule: ir.Rule) -> Url:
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
    if not url.is_http and any(isinstance(step.request, ir.HttpRequest) for step in rule.all_steps):
        raise click.UsageError("the rule has an `http` step, so the URL must start with http:// or https://")
    return url._replace(scheme=url.scheme if url.is_http else "http", target=encode_path(url.path))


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


def inputs_of(assignments: Sequence[str], rule: ir.Rule) -> dict[str, bytes]:
    declared = [each.name for each in rule.inputs]
    inputs = {}
    for name, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise click.UsageError("`--input` takes NAME=VALUE")
        if name not in declared:
            known = f"its inputs are {either(declared, 'and')}" if declared else "it has none"
            raise click.UsageError(f"the rule has no input {quoted(name)}: {known}")
        inputs[name] = os.fsencode(value)
    if missing := missing_inputs(rule, Scan(inputs=inputs)):
        raise click.UsageError(f"the rule needs {' '.join(f'--input {name}=VALUE' for name in missing)}")
    return inputs
