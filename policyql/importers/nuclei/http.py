"""One entry of `path` or `raw`, as a request."""

import re
from collections.abc import Callable
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.functions.http import is_token
from policyql.importers.nuclei import urls
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.placeholders import render, without_left_overs
from policyql.importers.nuclei.raw import RawRequest, parse_raw
from policyql.importers.nuclei.scope import TemplateScope
from policyql.importers.refusal import unsupported_request
from policyql.importers.rules.draft import DraftLoop, DraftRequest, HttpDraft, http_method
from policyql.importers.values import terms
from policyql.importers.values.shapes import may_hold
from policyql.importers.values.terms import (
    DURATION,
    STRING,
    CaptureTerm,
    InputTerm,
    LoopTerm,
    Term,
    WordTerm,
    all_of,
)
from policyql.importers.yaml.document import Scalar, to_bytes, to_text
from policyql.source import Span

_TIME = rb"(\d{1,9}(?:\.\d+)?)(ms|s|m|h)"
_MILLISECONDS = {b"ms": 1, b"s": 1000, b"m": 60_000, b"h": 3_600_000}


class PreparedRequest(NamedTuple):
    request: DraftRequest
    # What must hold for every placeholder to have a value.
    ok: Term
    loop: DraftLoop | None = None
    # With `@once`, the request is sent only with the first payload.
    once: bool = False


def prepare_http(
    block: RequestBlock, entry: Scalar, scope: TemplateScope, loop: DraftLoop | None
) -> PreparedRequest:
    written, guards = block.written, list[Term]()

    def fill(scalar: Scalar, several_lines: bool = False) -> Term:
        # nuclei turns LF into CRLF, unless the text has a CRLF of its own.
        value = render(scalar, scope, "\r\n" if several_lines and "\r\n" not in scalar.text else "\n")
        if not scope.lenient:
            guards.append(without_left_overs(value.term, scalar, scope))
        guards.append(value.ok)
        return value.term

    unsafe = block.is_raw and written.flag("unsafe")
    if block.is_raw:
        raw = parse_raw(fill(entry, several_lines=True), entry, unsafe)
    else:
        method = terms.text(to_bytes(written.text("method").strip().upper() or "GET"), entry.span)
        raw = RawRequest([], method, fill(entry), [], terms.EMPTY)
    headers = raw.headers
    headers += [(_name(key), fill(value)) for key, value in written.mapping("headers").entries()]
    body = (
        fill(scalar, several_lines=True) if (scalar := written.scalar("body")) and scalar.text else raw.body
    )
    if unsafe:
        body = _framed_body(headers, body, entry.span)
    route = _checked_route if scope.template.variables.inputs else _route
    path, root, loop = _over_rows(raw.target, loop, lambda target: route(target, block, unsafe))
    if block.is_raw and not unsafe:
        _note_spaces(path, scope)
    fields = [] if body.known == b"" else [("body", body)]
    fields += _redirect_fields(block, unsafe)
    fields += [("root", terms.switch(entry.span))] if root else []
    fields += [("verbatim", terms.switch(written.span_of("unsafe")))] if unsafe else []
    fields += _annotation_fields(raw, scope)
    span = entry.span
    if block.is_raw:
        span = raw.method.span if raw.target.span == entry.span else raw.target.span
    verb = http_method(to_text(raw.method.known_text or b""), raw.method.span)
    request = HttpDraft(verb, path, _headers(headers, unsafe), tuple(fields), span)
    return PreparedRequest(request, all_of(guards), loop, any(name == "@once" for name, _ in raw.annotations))


def _name(key: Scalar) -> Term:
    return terms.text(to_bytes(key.text), key.span)


def _note_spaces(path: Term, scope: TemplateScope) -> None:
    for part in terms.parts_of(path):
        if isinstance(part, CaptureTerm) and may_hold(part, b" "):
            message = "a space in this value is encoded, where nuclei cuts the request line at it"
            scope.draft.note_risk(part.span, message, "if the server puts a space there")


def _checked_route(target: Term, block: RequestBlock, unsafe: bool) -> tuple[Term, bool]:
    """Only constant text can be encoded as nuclei does it, so an input's default must not need that."""
    path, root = _route(target, block, unsafe)
    if any(isinstance(part, InputTerm) and part.args for part in terms.subterms(target)):
        expected, _ = _route(terms.with_defaults(target), block, unsafe)
        if _folded(expected) != _folded(terms.with_defaults(path)):
            raise unsupported_request(target.span, "a rule would encode this path in another way")
    return path, root


def _folded(text: Term) -> Term:
    parts = terms.parts_of(text)
    return terms.concat(
        [part if part.known_text is None else terms.text(part.known_text, part.span) for part in parts],
        text.span,
    )


def _route(target: Term, block: RequestBlock, unsafe: bool) -> tuple[Term, bool]:
    if not block.is_raw:
        path, root = urls.split_url(target)
        return urls.as_sent(path, raw=False), root
    path, root = urls.raw_path(target, unsafe), block.written.flag("disable-path-automerge")
    if path.known == b"/" and not root:
        # nuclei sends the target's own path for this, with no slash added.
        return terms.text(b"", path.span), False
    return (path if unsafe else urls.as_sent(path, raw=True)), root


def _over_rows(
    target: Term, loop: DraftLoop | None, route: Callable[[Term], tuple[Term, bool]]
) -> tuple[Term, bool, DraftLoop | None]:
    """Where a payload needs encoding, or holds the start of the URL, the finished paths become a column."""
    if loop is None or loop.variables[0].last_step not in target.direct:
        return *route(target), loop
    values = [dict(zip(loop.variables, row, strict=True)) for row in loop.rows]
    routes = [route(terms.substitute(target, row)) for row in values]
    if len({root for _, root in routes}) > 1:
        raise unsupported_request(target.span, "the payloads mix `{{BaseURL}}` and `{{RootURL}}`")
    if not isinstance(terms.parts_of(target)[0], LoopTerm):
        path, root = route(target)
        if all(terms.substitute(path, row) == sent for row, (sent, _) in zip(values, routes, strict=True)):
            return path, root, loop
    name = "sent_path" if any(variable.value == "path" for variable in loop.variables) else "path"
    column = terms.loop_variable(name, loop.variables[0].last_step, target.span)
    rows = [(*row, sent) for row, (sent, _) in zip(loop.rows, routes, strict=True)]
    return column, routes[0][1], DraftLoop((*loop.variables, column), rows, loop.span)


def _headers(headers: list[tuple[Term, Term]], unsafe: bool) -> tuple[tuple[Term, Term], ...]:
    kept: dict[object, tuple[Term, Term]] = {}
    for index, (name, value) in enumerate(headers):
        if name.known_text is None:
            raise unsupported_request(name.span, "a header's name is not constant")
        if not is_token(name.known_text):
            raise unsupported_request(
                name.span, f"a rule cannot send a header named {quoted(name.known_text)}"
            )
        lowered = name.known_text.lower()
        if lowered == b"transfer-encoding":
            raise unsupported_request(name.span, "a rule cannot choose how its body is framed")
        if lowered != b"content-length" and not (lowered == b"host" and value.is_call("target_host")):
            # Unless the request is unsafe, the last of several headers with one name wins.
            kept[index if unsafe else name.known_text] = terms.text(name.known_text, name.span), value
    return tuple(kept.values())


def _framed_body(headers: list[tuple[Term, Term]], body: Term, span: Span) -> Term:
    """An unsafe request goes out as written, so the server takes only what its Content-Length covers."""
    lengths = [
        value.known_text for name, value in headers if (name.known_text or b"").lower() == b"content-length"
    ]
    if body.known_text is not None and len(lengths) < 2:
        declared = lengths[0] if lengths else b"0"
        size = int(declared) if declared and re.fullmatch(rb"\d{1,9}", declared) else None
        if size is not None and size <= len(body.known_text) and not body.known_text[size:].strip(b"\r\n"):
            return terms.text(body.known_text[:size], body.span)
    raise unsupported_request(span, "the body of an unsafe request may not agree with its Content-Length")


def _redirect_fields(block: RequestBlock, unsafe: bool) -> list[tuple[str, Term]]:
    written = block.written
    key = "host-redirects" if written.flag("host-redirects") else "redirects"
    # An unsafe request heeds only `redirects`.
    if not written.flag("redirects" if unsafe else key):
        return []
    span = written.span_of(key)
    if unsafe:
        raise unsupported_request(span, "an unsafe request cannot follow redirects")
    fields = [
        (
            "redirects",
            terms.switch(span) if key == "redirects" else WordTerm("same_host", (), STRING, span),
        )
    ]
    if limit := written.integer("max-redirects"):
        fields.append(("max_redirects", terms.number(limit, written.span_of("max-redirects"))))
    return fields


def _annotation_fields(raw: RawRequest, scope: TemplateScope) -> list[tuple[str, Term]]:
    fields = {}
    for name, value in raw.annotations:
        if name == "@timeout":
            if value.known_text is None and terms.with_defaults(value).known_text is not None:
                raise unsupported_request(value.span, "a rule's timeout is a constant")
            if re.fullmatch(b"(?:%s)+" % _TIME, written := value.known_text or b""):
                total = sum(float(count) * _MILLISECONDS[unit] for count, unit in re.findall(_TIME, written))
                fields["timeout"] = terms.number(round(total), value.span, DURATION)
            else:
                message = "this `@timeout` is left out: it is not a number with a unit"
                scope.draft.note_risk(value.span, message, "on a slow server, if nuclei can read it")
        elif name == "@Host":
            if not urls.is_target(value):
                raise urls.other_host(value.span, "`@Host`")
        elif name == "@tls-sni":
            raise unsupported_request(value.span, "a rule cannot choose the TLS server name")
        elif name != "@once":
            scope.draft.note(value.span, f"the annotation {quoted(name)} is left out: nuclei ignores it")
    return list(fields.items())
