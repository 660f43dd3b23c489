r"""Writes a saved request as the lines of an http step. Secrets become inputs, and the host the target.

POST /login?token=a1b2 HTTP/1.1             POST "/login?token=\(url_encode(token))"
Host: app.example                      →    header "Origin": "\(target_scheme)://\(target_host)"
Origin: https://app.example                 form: { "user": "ann", "password": password }
"""

import json
import re
from typing import Any

from policyql.evaluator import HttpMessage
from policyql.evaluator.http.urls import Url
from policyql.evaluator.messages import first_header
from policyql.formatter.escapes import escape_quoted, string_literal
from policyql.functions.codecs import url_decode
from policyql.importers.rules.naming import Names, legal_name
from policyql.testing.records.secret_forms import SECRET_FORMS, SECRETS_IN_TEXT, holds_secret
from policyql.traffic.saved import as_bytes

# What a client or a scanner adds by itself.
_INCIDENTAL = (
    r"host|connection|keep-alive|content-length|transfer-encoding|accept-encoding|accept-language|user-agent"
    r"|cache-control|pragma|priority|dnt|te|upgrade-insecure-requests|sec-.*|if-.*|proxy-.*"
)
_BROWSERS_ACCEPT = rb"\*/\*|text/html,.*"
_PART = rb'form-data; name="([^"]*)"\r?\n\r?\n([^\r\n]+)'
_DEEPEST_JSON = 16
_SMALLEST_PIN = 1000


class RequestWriter:
    def __init__(self, origin: Url) -> None:
        self._origin = origin
        self._names = Names()
        # The name of the input that stands for each secret, in the order of the request.
        self.inputs: list[str] = []

    def lines(self, request: HttpMessage) -> list[str]:
        lines = [f"{request.method} {self._path(request.target)}"]
        content_type = first_header(request.headers, "Content-Type").lower()
        headers = [
            f"header {string_literal(name.encode())}: {self._header(name, value)}"
            for name, value in request.headers
            if not _is_incidental(name, value)
        ]
        if not request.body:
            return lines + headers
        body = self._body(request.body, content_type)
        implied = {"form": b"application/x-www-form-urlencoded", "json": b"application/json"}
        if implied.get(body.partition(":")[0]) == content_type:
            headers = [line for line in headers if not line.lower().startswith('header "content-type"')]
        return [*lines, *headers, body]

    def _input(self, name: str) -> str:
        self.inputs.append(self._names.claim(legal_name(name, "secret")))
        return self.inputs[-1]

    def _path(self, target: bytes) -> str:
        path, mark, query = target.partition(b"?")
        path = without_session_id(path)
        pairs = []
        for name, equals, value in (pair.partition(b"=") for pair in query.split(b"&")):
            key = name.decode(errors="replace")
            is_secret = _is_secret(key, url_decode(value))
            written = f"\\(url_encode({self._input(key)}))" if is_secret else escape_quoted(value)
            pairs.append(escape_quoted(name + equals) + written)
        return f'"{escape_quoted(path + mark)}{"&".join(pairs)}"'

    def _header(self, name: str, value: bytes) -> str:
        return self._input(name.lower().removeprefix("x-")) if _is_secret(name, value) else self._text(value)

    def _text(self, text: bytes) -> str:
        """A literal in which the saved host has become the target."""
        before, *after = text.split(self._origin.origin.encode())
        origin = r"\(target_scheme)://\(target_host)"
        return f'"{origin.join(map(escape_quoted, [before, *after]))}"' if after else string_literal(text)

    def _field(self, name: str, value: bytes) -> str:
        return self._input(name) if _is_secret(name, value) else self._text(value)

    def _body(self, body: bytes, content_type: bytes) -> str:
        if document := _json_document(body):
            return f"json: {self._json(document, '')}"
        pairs = [pair.replace(b"+", b" ").partition(b"=") for pair in body.split(b"&")]
        names = [url_decode(name) for name, _, _ in pairs]
        is_form = b"x-www-form-urlencoded" in content_type and all(
            name and equals for name, equals, _ in pairs
        )
        if is_form:
            return f"form: {self._fields(names, [url_decode(value) for _, _, value in pairs])}"
        pieces, position = [], 0
        for start, end in _secret_spans(body):
            if start >= position:
                pieces += [string_literal(body[position:start]), self._input("secret")]
                position = end
        return f"body: {' + '.join([*pieces, string_literal(body[position:])])}"

    def _fields(self, names: list[bytes], values: list[bytes]) -> str:
        """A name that repeats gets a list."""
        fields: dict[bytes, list[str]] = {}
        for name, value in zip(names, values, strict=True):
            fields.setdefault(name, []).append(self._field(name.decode(errors="replace"), value))
        entries = (
            f"{string_literal(name)}: {each[0] if len(each) == 1 else '[' + ', '.join(each) + ']'}"
            for name, each in fields.items()
        )
        return f"{{ {', '.join(entries)} }}"

    def _json(self, value: Any, key: str) -> str:
        if isinstance(value, dict):
            entries = (
                f"{string_literal(as_bytes(name))}: {self._json(each, name)}" for name, each in value.items()
            )
            return f"{{ {', '.join(entries)} }}"
        if isinstance(value, list):
            return f"[{', '.join(self._json(each, key) for each in value)}]"
        if type(value) is int and value >= _SMALLEST_PIN and holds_secret(key):
            return f"int({self._input(key)})"
        return self._field(key, as_bytes(value)) if isinstance(value, str) else json.dumps(value)


def without_session_id(path: bytes) -> bytes:
    """Java puts a session's id into the path."""
    return re.sub(rb"(?i);jsessionid=[^/]*", b"", path)


def _is_secret(name: str, value: bytes) -> bool:
    """By its name, or because it holds one of a well-known form, such as a JWT or a URL with a login."""
    return bool(value) and (holds_secret(name) or any(re.search(form, value) for form in SECRET_FORMS))


def _is_incidental(name: str, value: bytes) -> bool:
    if name.lower() == "accept":
        return bool(re.fullmatch(_BROWSERS_ACCEPT, value))
    # A Referer names whatever page came before, with any secret in its query.
    return bool(re.fullmatch(_INCIDENTAL, name.lower())) or (name.lower() == "referer" and b"?" in value)


def _secret_spans(body: bytes) -> list[tuple[int, int]]:
    """Where a body of any form holds a secret, in order. They may overlap."""
    found = [each for pattern in SECRETS_IN_TEXT for each in re.finditer(pattern, body)]
    found += [part for part in re.finditer(_PART, body) if holds_secret(part[1].decode(errors="replace"))]
    return sorted(each.span(each.lastindex or 0) for each in found)


def _json_document(body: bytes) -> Any:
    """The object or array that `body` holds, if `json:` can spell it. Otherwise None."""
    try:
        document = json.loads(body, parse_float=_plain(float), parse_int=_plain(int), parse_constant=int)
    except (RecursionError, ValueError):
        return None
    return document if isinstance(document, dict | list) and _depth(document) <= _DEEPEST_JSON else None


def _plain(kind: type) -> Any:
    """Reads a number, unless it would not be written back as it was."""

    def read(text: str) -> Any:
        if not re.fullmatch(r"-?[0-9]{1,15}(?:\.[0-9]{1,6})?", text) or str(kind(text)) != text:
            raise ValueError(text)
        return kind(text)

    return read


def _depth(document: Any) -> int:
    level, depth = [document], 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [child for each in level for child in (each.values() if isinstance(each, dict) else each)]
        depth += 1
    return depth
