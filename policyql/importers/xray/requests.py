"""The `request` of one rule of a PoC."""

import re
from collections.abc import Container
from typing import assert_never

from policyql.importers.refusal import unsupported_request
from policyql.importers.rules.draft import DraftRequest, HttpDraft, TcpDraft, http_method
from policyql.importers.values import terms
from policyql.importers.values.kinds import Term, TextTerm, TruthTerm
from policyql.importers.values.terms import BOOL, DURATION
from policyql.importers.xray.cel import CelEnvironment
from policyql.importers.yaml.document import Scalar, YamlMapping, to_bytes
from policyql.source import Span

_HTTP_KEYS = ("method", "path", "headers", "body", "follow_redirects", "cache", "read_timeout", "no_cookie")
_TCP_KEYS = ("content", "cache", "read_timeout", "connection_id")


def read_request(written: YamlMapping, environment: CelEnvironment) -> DraftRequest:
    """A request in the v2 format, with its timeout."""
    request: DraftRequest
    match environment.transport:
        case "http":
            written.allow_only(_HTTP_KEYS)
            request = read_http(written, environment, follows_on=("GET", "HEAD"))
        case "tcp":
            request = _tcp(written, environment)
        case _:
            assert_never(environment.transport)
    fields = list(request.fields)
    if timeout := written.scalar("read_timeout"):
        seconds = environment.render(timeout).known_text
        if seconds is None or not re.fullmatch(rb"\d{1,9}", seconds):
            raise unsupported_request(timeout.span, "`read_timeout` is not a constant number of seconds")
        if int(seconds):
            fields.append(("timeout", terms.number(int(seconds) * 1000, timeout.span, DURATION)))
    return request._replace(fields=tuple(fields))


def _tcp(written: YamlMapping, environment: CelEnvironment) -> TcpDraft:
    written.allow_only(_TCP_KEYS)
    content = written.scalar("content")
    fields = (("send", environment.render(content)),) if content and content.text else ()
    return TcpDraft(fields, written.span_of("content"))


def read_http(
    written: YamlMapping, environment: CelEnvironment, follows_on: Container[str] = ()
) -> HttpDraft:
    """`follows_on` has the methods with which redirects are followed by default."""
    method = http_method(written.text("method", "GET").strip().upper(), written.span_of("method"))
    target = written.scalar("path") or Scalar("", False, written.span_of("method"), "")
    from_root = target.text.startswith("^")
    path = environment.render(Scalar(target.text.removeprefix("^"), False, target.span, target.source))
    lead = terms.parts_of(path)[0]
    if isinstance(lead, TextTerm) and lead.value[:1] not in (b"", b"/", b"?"):
        path = terms.concat([terms.text(b"/", target.span), path], target.span)
    fields: list[tuple[str, Term]] = []
    if (body := written.scalar("body")) and body.text:
        fields.append(("body", environment.render(body)))
    if written.flag("follow_redirects", default=method in follows_on):
        fields.append(("redirects", terms.switch(written.span_of("follow_redirects"))))
    if from_root:
        fields.append(("root", terms.switch(target.span)))
    if written.flag("no_cookie") and environment.draft.step_count:
        span = written.span_of("no_cookie")
        message = "this request also stores no cookie, which xray's manual leaves open"
        environment.draft.note_risk(span, message, "if a later request needs one from it")
        fields.append(no_cookies(span))
    headers = []
    for name, value in written.mapping("headers").entries():
        if name.text.lower() in ("content-length", "transfer-encoding"):
            environment.draft.note(
                name.span, f"`{name.text}` is left out: the scanner frames the body itself"
            )
        else:
            headers.append((terms.text(to_bytes(name.text), name.span), environment.render(value)))
    return HttpDraft(method, path, tuple(headers), tuple(fields), target.span)


def no_cookies(span: Span) -> tuple[str, Term]:
    return "cookies", TruthTerm(False, (), BOOL, span)
