"""Decides from the original alone whether all that it sends goes to the server that it is given."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from policyql.comparison.words import blocks_of, listed

_SECTIONS = {
    *("id", "info", "variables", "constants", "flow", "stop-at-first-match"),
    *("http", "requests", "tcp", "network"),
    *("name", "manual", "transport", "set", "payloads", "rules", "expression", "detail", "binding"),
}  # fmt: skip
_TARGET_NAMES = {"BaseURL", "RootURL", "Hostname", "Host", "Port", "Scheme"}
_CONNECTING = r"(?i)\b(?:resolve|jarm|public_?ip)\("
# A host after `//` that is neither the target nor the callback host.
_OTHER_HOST = r"(?i)(?:(?:https?|ftp|ldap|rmi|gopher):|[=@])[/\\]{2,}(?:[\w-]+\.)+[a-z0-9]+\b(?![/.]*\.\.)"
_ON_TARGET = r"\s*\{\{(?:BaseURL\}\}|RootURL\}\}(?:[/?]|\Z))"
_TARGET = r"\{\{Host(?:name)?\}\}|\{\{Host\}\}:\{\{Port\}\}"


def why_not_run(document: dict[str, Any]) -> str | None:
    return next(_reasons(document), None)


def needs_base_path(document: dict[str, Any]) -> bool:
    """Without one, a value right after `{{BaseURL}}` would run on into the port."""
    paths = [path.strip() for block in blocks_of(document) for path in listed(block.get("path"))]
    return any(re.match(r"\{\{BaseURL\}\}[^/?]", path) for path in paths)


def _reasons(document: dict[str, Any]) -> Iterator[str]:
    if document.keys() - _SECTIONS:
        yield "has a section that may act by itself"
    if re.search(
        _CONNECTING, repr([value for key, value in document.items() if key not in ("info", "detail")])
    ):
        yield "calls a function that makes connections"
    values = {
        **(document.get("variables") or {}),
        **(document.get("constants") or {}),
        **document.get("set", {}),
    }
    for rule in document.get("rules", {}).values():
        request = rule.get("request", {})
        yield from _request(request.get("path", ""), request.get("headers") or {}, values)
    for block in blocks_of(document):
        known = values | (block.get("payloads") or {})
        named = [part.get("name") for key in ("extractors", "inputs") for part in block.get(key) or ()]
        if _TARGET_NAMES.intersection([*known, *named]):
            yield "redefines the target"
        if any(host.removeprefix("tls://") != "{{Hostname}}" for host in listed(block.get("host"))):
            yield "names another host or port in `host`"
        for path in listed(block.get("path")):
            if not re.match(_ON_TARGET, path):
                yield "has a URL that may not be on the target"
            yield from _request(path, block.get("headers") or {}, known)
        for raw in listed(block.get("raw")):
            yield from _raw_request(raw, known)


def _raw_request(raw: str, values: dict[str, Any]) -> Iterator[str]:
    if re.search(r"(?im)^\s*@host", raw):
        yield "has an `@Host` line"
    head = re.split(r"\n\r?\n", re.sub(r"(?m)\A(?:\s*@.*)*", "", raw).strip())[0]
    first, *lines = head.split("\n")
    if not re.match(r"\S+ +(?:[/?*]|\{\{|HTTP/)", first):
        yield "has a URL that may not be on the target"
    fields = [line.partition(":") for line in lines]
    yield from _request(first, {}, values)
    for name, _, value in fields:
        yield from _request("", {name: value}, values)


def _request(url: str, headers: dict[str, str], values: dict[str, Any]) -> Iterator[str]:
    inserted = [text for name in re.findall(r"[\w-]+", url) for text in listed(values.get(name))]
    if any(re.search(_OTHER_HOST, unquote(unquote(text))) for text in (url, *inserted)):
        yield "names another host in a URL"
    for name, value in headers.items():
        if name.strip().lower() == "host" and not re.fullmatch(_TARGET, value.strip()):
            yield "names another host in a `Host` header"
