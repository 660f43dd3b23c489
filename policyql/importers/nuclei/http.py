"""One entry of `path` or `raw`, as a request."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.functions.http import is_token
from policyql.importers.nuclei import urls
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.placeholders import render, without_left_overs
from policyql.importers.nuclei.raw import RawRequest, parse_raw
from policyql.importers.nuclei.scope import TemplateScope
from policyql.importers.refusal import RefusalError, unsupported_request
from policyql.importers.rules.draft import DraftLoop, DraftRequest, HttpDraft, http_method
from policyql.importers.rules.naming import Names
from policyql.importers.values import terms
from policyql.importers.values.kinds import CaptureTerm, InputTerm, LoopTerm, Term, WordTerm
from policyql.importers.values.shapes import may_hold
from policyql.importers.values.terms import DURATION, STRING, all_of
from policyql.importers.yaml.document import Scalar, to_bytes, to_text
from policyql.source import Span

_TIME = rb"(\d{1,9}(?:\.\d+)?)(ms|s|m|h)"
_PAUSE = r"\{\{ *wait_?for\( *([0-9]{1,4}) *\) *\}\}"
_MILLISECONDS = {b"ms": 1, b"s": 1000, b"m": 60_000, b"h": 3_600_000}
# Gives the path that nuclei sends for a request's target, and whether it starts at the root.
_Router = Callable[[Term], tuple[Term, bool]]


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
    """`loop` has the rows of payloads, if the step or its group is to loop over them."""
    written = block.written
    unsafe = block.is_raw and written.flag("unsafe")
    pauses = re.findall(_PAUSE, entry.text)
    if pauses:
        # The function sleeps while the request is written, and gives `true`.
        entry = Scalar(re.sub(_PAUSE, "true", entry.text), False, entry.span, entry.source)
    parts, is_filled_in = _filled_in(block, entry, scope, unsafe)
    body = _framed_body(parts.headers, parts.body, entry.span) if unsafe else parts.body
    if unsafe and body.known != parts.body.known:
        message = "the line breaks after the body are not sent, since its Content-Length leaves them out"
        scope.draft.note(entry.span, message, "a server that heeds the length gets the same request")
    route = _checked_route if scope.template.variables.inputs else _route
    path, from_root, loop = _over_rows(
        parts.target, loop, lambda target: route(target, block, unsafe), unsafe
    )
    if block.is_raw and not unsafe:
        _note_spaces(path, scope)
    if not from_root:
        _note_slashes(block, entry, path, loop, scope)
    fields = [] if body.known == b"" else [("body", body)]
    fields += _redirect_fields(block, unsafe)
    if from_root:
        fields.append(("root", terms.switch(entry.span)))
    if unsafe:
        fields.append(("verbatim", terms.switch(written.span_of("unsafe"))))
    fields += _annotation_fields(parts, scope)
    if seconds := sum(map(int, pauses)):
        fields.append(("wait", terms.number(seconds * 1000, entry.span, DURATION)))
    span = entry.span
    if block.is_raw:
        span = parts.method.span if parts.target.span == entry.span else parts.target.span
    # A method that is not constant is refused like an empty one.
    method = http_method(to_text(parts.method.known_text or b""), parts.method.span)
    request = HttpDraft(method, path, _headers(parts.headers, unsafe), tuple(fields), span)
    once = any(name == "@once" for name, _ in parts.annotations)
    return PreparedRequest(request, is_filled_in, loop, once)


def _filled_in(
    block: RequestBlock, entry: Scalar, scope: TemplateScope, unsafe: bool
) -> tuple[RawRequest, Term]:
    """The entry with its block's headers and body, and what must hold for each placeholder to be filled."""
    written = block.written
    guards: list[Term] = []

    def fill(scalar: Scalar, several_lines: bool = False) -> Term:
        # nuclei turns LF into CRLF, unless the text has a CRLF of its own.
        value = render(scalar, scope, "\r\n" if several_lines and "\r\n" not in scalar.text else "\n")
        if not scope.lenient:
            guards.append(without_left_overs(value.term, scalar, scope))
        guards.append(value.ok)
        return value.term

    if block.is_raw:
        parts = parse_raw(fill(entry, several_lines=True), entry, unsafe)
    else:
        method = terms.text(to_bytes(written.text("method").strip().upper() or "GET"), entry.span)
        parts = RawRequest([], method, fill(entry), [], terms.EMPTY)
    for name, value in written.mapping("headers").entries():
        parts.headers.append((terms.text(to_bytes(name.text), name.span), fill(value)))
    if (body := written.scalar("body")) and body.text:
        parts = parts._replace(body=fill(body, several_lines=True))
    return parts, all_of(guards)


def _note_spaces(path: Term, scope: TemplateScope) -> None:
    for part in terms.parts_of(path):
        if isinstance(part, CaptureTerm) and may_hold(part, b" "):
            message = "a space in this value is encoded, where nuclei cuts the request line at it"
            scope.draft.note_risk(part.span, message, "if the server puts a space there")


def _note_slashes(
    block: RequestBlock, entry: Scalar, path: Term, loop: DraftLoop | None, scope: TemplateScope
) -> None:
    """A rule drops the target's final slash before a path's own. nuclei does not always do just that."""
    if block.is_raw:
        start, message = b"//", "this path keeps its `//`, where nuclei drops one slash"
    elif re.match(r"\{\{[A-Za-z]+\}\}/", entry.text):
        return
    else:
        start, message = b"/", "this path follows the target with one slash, where nuclei sends two"
    first = terms.leaves_of(terms.with_defaults(path))[:2]
    rows = [dict(zip(loop.variables, row, strict=True)) for row in loop.rows] if loop else []
    for row in rows if any(isinstance(part, LoopTerm) for part in first) else [{}]:
        begins = terms.leaves_of(terms.with_defaults(terms.with_row(terms.concat(first, path.span), row)))[0]
        may_begin_so = begins.known_text is None and not block.is_raw and may_hold(begins, b"/")
        if may_begin_so or (begins.known_text or b"").startswith(start):
            scope.draft.note_risk(entry.span, message, "on a target that ends in `/`")
            return


def _checked_route(target: Term, block: RequestBlock, unsafe: bool) -> tuple[Term, bool]:
    """Only constant text can be encoded as nuclei does it, so an input's default must not need that."""
    path, root = _route(target, block, unsafe)
    if any(isinstance(part, InputTerm) and part.args for part in terms.subterms(target)):
        expected, _ = _route(terms.with_defaults(target), block, unsafe)
        if urls.folded(expected) != urls.folded(terms.with_defaults(path)):
            raise unsupported_request(target.span, "a rule would encode this path in another way")
    return path, root


def _route(target: Term, block: RequestBlock, unsafe: bool) -> tuple[Term, bool]:
    """The path that nuclei sends for a URL or a request line's target, and whether it starts at the root."""
    if not block.is_raw:
        path, root = urls.split_url(target)
        return urls.as_sent(path, raw=False), root
    path, root = urls.raw_path(target, unsafe), block.written.flag("disable-path-automerge")
    if path.known == b"/" and not root:
        # nuclei sends the target's own path for this, with no slash added.
        return terms.text(b"", path.span), False
    return (path if unsafe else urls.as_sent(path, raw=True)), root


def _over_rows(
    target: Term, loop: DraftLoop | None, route: _Router, unsafe: bool
) -> tuple[Term, bool, DraftLoop | None]:
    """Where no expression gives the path that nuclei sends for each row, those paths become a column."""
    if loop is None or set(loop.variables).isdisjoint(terms.subterms(target)):
        return *route(target), loop
    values = [dict(zip(loop.variables, row, strict=True)) for row in loop.rows]
    routes = [route(terms.with_row(target, row)) for row in values]
    if len({root for _, root in routes}) > 1:
        raise unsupported_request(target.span, "the payloads mix `{{BaseURL}}` and `{{RootURL}}`")
    sent, root = [path for path, _ in routes], routes[0][1]
    for path in _general_paths(target, route, unsafe):
        filled = (terms.with_row(path, row) for row in values)
        if all(urls.is_sent_alike(one, other, unsafe) for one, other in zip(filled, sent, strict=True)):
            return path, root, loop
    names = Names()
    for variable in loop.variables:
        names.claim(terms.name_of(variable))
    column = LoopTerm(names.claim("path", "sent_path"), (), STRING, target.span, loop.variables[0].reads)
    return column, root, loop.with_column(column, sent)


def _general_paths(target: Term, route: _Router, unsafe: bool) -> Iterator[Term]:
    """Paths over a loop's variables, simplest first, one of which may give what nuclei sends for each row."""
    try:
        path, _ = route(target)
    except RefusalError:
        # The payloads hold the start of the URL.
        return
    yield path
    if unsafe:
        return
    span = path.span
    yield terms.concat([terms.text(b"/", span), path], span)
    yield terms.call("extract", span, path, terms.text(b"^[^#]*", span))
    yield terms.call("replace", span, path, terms.text(b" ", span), terms.text(b"+", span))


def _headers(headers: list[tuple[Term, Term]], unsafe: bool) -> tuple[tuple[Term, Term], ...]:
    """The headers that a step has to state. Refuses those that it cannot."""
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
        is_automatic = lowered == b"content-length" or (lowered == b"host" and value.is_call("target_host"))
        if not is_automatic:
            # Unless the request is unsafe, the last of several headers with one name wins.
            kept[index if unsafe else name.known_text] = terms.text(name.known_text, name.span), value
    return tuple(kept.values())


def _framed_body(headers: list[tuple[Term, Term]], body: Term, span: Span) -> Term:
    """An unsafe request goes out as written, so the server takes only what its Content-Length covers."""
    lengths = [
        value.known_text
        for name, value in headers
        if name.known_text and name.known_text.lower() == b"content-length"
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
    which = terms.switch(span) if key == "redirects" else WordTerm("same_host", (), STRING, span)
    fields = [("redirects", which)]
    if limit := written.integer("max-redirects"):
        fields.append(("max_redirects", terms.number(limit, written.span_of("max-redirects"))))
    return fields


def _annotation_fields(raw: RawRequest, scope: TemplateScope) -> list[tuple[str, Term]]:
    """The fields for the `@name: value` lines above a raw request."""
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
