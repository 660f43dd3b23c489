"""Keeps a template that a model wrote on the loopback server that it is given.

nuclei goes wherever a template says, so only what is known to stay on the target is run.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from policyql.evaluator import Answer, Message, Server
from policyql.evaluator.messages import first_header
from policyql.llm.review import MOST_CHARACTERS

_SECTIONS = {"id", "info", "variables", "constants", "flow", "http", "requests", "tcp", "network"}
_TARGET_NAMES = {"baseurl", "rooturl", "hostname", "host", "port", "scheme"}
_FORBIDDEN_KEYS = {"self-contained", "fuzzing", "signature", "race", "pipeline", "analyzer", "<<"}
_CONNECTING = r"(?i)\b(?:resolve|jarm|public_?ip)\s*\("
_FLOW = r"(?:(?:http|tcp)\((?:[0-9]*|\"[\w-]+\")\)|[\s&|!();])+"
_ON_TARGET = r"\{\{(?:BaseURL|RootURL)\}\}(?:[/?]|\Z)"
_RAW_ON_TARGET = r"\s*(?:@timeout: \w+\s+)?[A-Z-]+ [/?]"


def escape_route(text: str) -> str | None:
    """Why the template is not run, worded for its author."""
    if len(text) > MOST_CHARACTERS:
        return "the template is too long"
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
            return "YAML aliases are not allowed"
        template = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        return f"the YAML does not parse: {' '.join(str(error).split())}"
    if not isinstance(template, dict):
        return "a template is a YAML mapping"
    if re.search(r"(?i)#\s*!include|!!binary", text):
        return "includes and binary tags are not allowed"
    if unknown := sorted(template.keys() - _SECTIONS):
        return f"the section `{unknown[0]}` is not allowed"
    if not re.fullmatch(_FLOW, str(template.get("flow", " "))):
        return "`flow` may only join http(n) or tcp(n) with &&, || and !"
    behaviour = {key: value for key, value in template.items() if key not in ("id", "info")}
    return next(_routes(behaviour, ""), None)


def _routes(value: Any, parent: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _routes(item, parent)
    elif isinstance(value, dict):
        for key, item in value.items():
            defines = parent in ("variables", "constants", "payloads")
            if key in _FORBIDDEN_KEYS:
                yield f"`{key}` is not allowed"
            # An extractor's or an input's name defines a variable too.
            if str(key if defines else item if key == "name" else "").lower() in _TARGET_NAMES:
                yield "the target's own variables cannot be redefined"
            if parent == "payloads" and not isinstance(item, list):
                yield "payloads must be listed in the template"
            yield from _routes(item, "value" if defines or parent == "headers" else key)
    elif re.search(_CONNECTING, value):
        yield "functions that make connections of their own are not allowed"
    elif parent == "path" and not re.match(_ON_TARGET, value):
        yield "each path must start with {{BaseURL}}/"
    elif parent == "raw" and (not re.match(_RAW_ON_TARGET, value) or re.search(r"(?i)@host", value)):
        yield "each raw request must start with a method and a path that starts with /"
    elif parent == "host" and value not in ("{{Hostname}}", "tls://{{Hostname}}"):
        yield "each host must be {{Hostname}}"


def fenced_in(server: Server, template: str) -> Server:
    """If the template may follow redirects, one to another host goes unanswered, as a dead host would."""
    loaded = yaml.load(template, yaml.BaseLoader)
    blocks = [
        block for name in ("http", "requests") for block in loaded.get(name, ()) if isinstance(block, dict)
    ]
    follows = any("redirects" in key and value != "false" for block in blocks for key, value in block.items())

    def serve(message: Message) -> Answer | None:
        answer = server(message)
        location = first_header(answer.headers, "Location") if answer else b""
        return None if follows and not re.fullmatch(rb"|/(?![/\\])[^\r\n]*", location) else answer

    return serve
