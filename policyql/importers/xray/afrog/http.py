"""An http request as afrog sends it."""

import re

from policyql.diagnostics import quoted
from policyql.importers.refusal import unsupported_request
from policyql.importers.rules.draft import HttpDraft
from policyql.importers.values import terms
from policyql.importers.values.kinds import Term, TextTerm
from policyql.importers.values.shapes import may_hold
from policyql.importers.xray import dialect
from policyql.importers.xray.cel import CelEnvironment
from policyql.importers.xray.dialect import BLANKS, only, reworded, trimmed
from policyql.importers.xray.requests import read_http
from policyql.importers.yaml.document import Scalar, YamlMapping

_NEEDS_ENCODING = rb"[^-A-Za-z0-9._~!$&'()*+,;=:@/?%]|%(?![0-9A-Fa-f]{2})"


def read_request(written: YamlMapping, environment: CelEnvironment) -> HttpDraft:
    headers = YamlMapping(written.span)
    for name, value in written.mapping("headers").entries():
        dialect.put(headers, name, trimmed(value))
    texts = {key: trimmed(text) for key in ("path", "body") if (text := written.scalar(key))}
    request = read_http(only(written, ("method", "follow_redirects"), headers=headers, **texts), environment)
    path = request.path
    if path.known == b"" or (terms.parts_of(path)[0].known_text or b"").startswith(b"?"):
        path = terms.concat([terms.text(b"/", request.span), path], request.span)
    request = request._replace(path=_replaced(path, b"#", b"%23", only_constants=True))
    request = dialect.without_host(request, environment.draft)
    if (host := written.scalar("host")) and host.text.strip():
        request = dialect.with_header(request, b"Host", environment.render(trimmed(host)))
    request = _as_sent(request, is_multipart=headers.text("Content-Type").lower().startswith("multipart/"))
    return dialect.as_form_by_default(request) if request.method == "POST" else request


def read_raw(raw: Scalar, environment: CelEnvironment) -> HttpDraft:
    """It is sent as written, to the root of the target."""
    head, *rest = re.split(r"\n[ \t\r]*\n", raw.text.strip(BLANKS), maxsplit=1)
    first, *lines = (line.strip(BLANKS) for line in head.split("\n"))
    if not (start := re.fullmatch(r"(\S+) ((?:/|\{\{)(?:\{\{[^{}]*\}\}|\S)*+) HTTP/\S+", first)) or not lines:
        raise unsupported_request(raw.span, "the request does not start with a method, a path and a version")
    headers = YamlMapping(raw.span)
    for line in lines:
        name, colon, value = line.partition(":")
        if not colon or name in headers:
            problem = "repeats a header" if colon else "is not a header"
            raise unsupported_request(raw.locate_text(line), f"{quoted(line)} {problem}")
        if name.lower() == "transfer-encoding":
            raise unsupported_request(raw.locate_text(line), "a rule cannot choose how its body is framed")
        dialect.put(headers, _piece(raw, name), _piece(raw, value.strip(BLANKS)))
    parts = {"method": start[1], "path": f"^{start[2]}", "body": "".join(rest)}
    written = only(headers, (), headers=headers, **{key: _piece(raw, text) for key, text in parts.items()})
    request = dialect.without_host(read_http(written, environment), environment.draft)
    request = _as_sent(request, "multipart/" in headers.text("Content-Type").lower())
    if any(re.search(_NEEDS_ENCODING, part.known_text or b"") for part in terms.parts_of(request.path)):
        return request._replace(fields=(*request.fields, ("verbatim", terms.switch(raw.span))))
    return request


def _piece(raw: Scalar, text: str) -> Scalar:
    piece = reworded(raw, text)
    piece.span = raw.locate_text(text.removeprefix("^").partition("\n")[0])
    return piece


def _as_sent(request: HttpDraft, is_multipart: bool) -> HttpDraft:
    fields = [
        (name, _body(value, is_multipart) if name == "body" else value) for name, value in request.fields
    ]
    return request._replace(fields=tuple(fields))


def _body(body: Term, is_multipart: bool) -> Term:
    """It is trimmed again once filled in. A multipart body with only LF gets CRLF, and ends in one."""
    if body.known_text is not None and (inner := body.known_text.strip()) != body.known_text:
        body = terms.text(inner, body.span)
    known = [part.known_text or b"" for part in terms.leaves_of(body)]
    if not is_multipart or any(b"\r\n" in text for text in known) or not any(b"\n" in text for text in known):
        return body
    return terms.concat([_replaced(body, b"\n", b"\r\n"), terms.text(b"\r\n", body.span)], body.span)


def _replaced(text: Term, old: bytes, new: bytes, only_constants: bool = False) -> Term:
    parts = []
    for part in terms.parts_of(text):
        if isinstance(part, TextTerm):
            parts.append(terms.text(part.value.replace(old, new), part.span))
        elif may_hold(part, old) and not only_constants:
            parts.append(
                terms.call("replace", part.span, part, terms.text(old, part.span), terms.text(new, part.span))
            )
        else:
            parts.append(part)
    return terms.concat(parts, text.span)
