"""The names that nuclei defines for the target and for a response."""

import re
from typing import NamedTuple

from policyql.diagnostics import closest, quoted
from policyql.importers.refusal import unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import fallible, terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible
from policyql.importers.values.terms import STRING, OpaqueTerm, Term
from policyql.source import Span

_TARGET = {
    "BaseURL": "target_url",
    "Input": "target_url",
    "Hostname": "target_host",
    "Host": "target_hostname",
    "FQDN": "target_hostname",
    "Scheme": "target_scheme",
    "Port": "target_port",
    "interactsh-url": "callback_host",
}
_OTHER_TARGET_NAMES = frozenset(("Path", "File", "Query", "RDN", "DN", "SD", "TLD"))
_HTTP = {"status_code": "status", "header": "headers", "all_headers": "headers", "duration": "elapsed"}
_SCANNER_ONLY = frozenset(
    (
        "request",
        "matched",
        "cname",
        "curl-command",
        "interactsh_request",
        "interactsh_response",
        "interactsh_ip",
    )
)
_PARTS = ("body", "header", "all_headers", "status_code", "response", "content_length", "duration", "all")
_COMMON_HEADERS = frozenset(
    (
        *("accept_ranges", "age", "allow", "alt_svc", "authorization", "cache_control", "connection"),
        *("date", "dav", "etag", "expires", "last_modified", "link", "location", "permissions_policy"),
        *(
            "pragma",
            "proxy_authenticate",
            "referrer_policy",
            "refresh",
            "retry_after",
            "server",
            "set_cookie",
        ),
        *("strict_transport_security", "transfer_encoding", "upgrade", "vary", "via", "www_authenticate"),
    )
)
_STANDARD_FAMILIES = ("content_", "access_control_", "cross_origin_", "sec_", "cf_")
_HEADER_FAMILIES = ("x_", *_STANDARD_FAMILIES)
# Values that can be compared, but have no spelling of their own.
CALLBACK_PROTOCOL, DIALLED_ADDRESS = "interactsh_protocol", "ip"


def target_value(name: str, span: Span) -> Term | None:
    if name in _TARGET:
        return terms.as_text(terms.call(_TARGET[name], span))
    if name == "RootURL":
        scheme, host = terms.call("target_scheme", span), terms.call("target_host", span)
        return terms.concat([scheme, terms.text(b"://", span), host], span)
    if name == DIALLED_ADDRESS:
        return OpaqueTerm(name, (), STRING, span)
    if name in _OTHER_TARGET_NAMES:
        raise unsupported_expression(span, f"a rule has no name for the target's `{name}`")
    return None


class ResponseParts(NamedTuple):
    step: int
    protocol: str
    method: str = ""
    # How many bytes of the body nuclei reads; 0 for all.
    limit: int = 0
    # Whether nuclei judges this response again when a callback arrives.
    awaits_callback: bool = False
    # For tcp: whether some of the reply is read between the inputs, and the names given to those pieces.
    reads_between: bool = False
    read_names: tuple[str, ...] = ()
    redirected: bool = False
    payload_names: tuple[str, ...] = ()

    def read(self, name: str, span: Span) -> Fallible | None:
        if name == CALLBACK_PROTOCOL:
            if not self.awaits_callback:
                return FAILED_TEXT
            return Fallible(OpaqueTerm(name, (), STRING, span), terms.called_back(None, span))
        if name in _SCANNER_ONLY:
            raise unsupported_expression(span, f"a rule has no name for `{name}`")
        term = self._read_tcp(name, span) if self.protocol == "tcp" else self._read_http(name, span)
        return Fallible(term) if term else None

    def body(self, span: Span) -> Term:
        body = terms.response("body", self.step, span)
        if not self.limit:
            return body
        start = terms.call("substr", span, body, terms.number(0, span), terms.number(self.limit, span))
        return terms.capture("reply" if self.protocol == "tcp" else "body_start", start, self.step, span)

    def _read_http(self, name: str, span: Span) -> Term | None:
        if name == "body":
            return self.body(span)
        if name in _HTTP:
            return terms.response(_HTTP[name], self.step, span)
        if name == "response":
            return terms.concat([terms.response("headers", self.step, span), self.body(span)], span)
        if name == "content_length":
            length = terms.call("length", span, self.body(span))
            if self.method != "HEAD" and not self.limit:
                return length
            declared = terms.response("header", self.step, span, b"Content-Length")
            return terms.call("int", span, terms.or_else(declared, terms.as_text(length), span))
        return terms.call("target_url", span) if name == "host" else None

    def _read_tcp(self, name: str, span: Span) -> Term | None:
        if name == "raw" and self.reads_between:
            return terms.response("body", self.step, span)
        if name in self.read_names or (name == "data" and self.reads_between):
            message = "the matcher sees one of several reads, and a rule sees a tcp reply only as a whole"
            raise unsupported_expression(span, message)
        if name in ("data", "raw"):
            return self.body(span)
        return terms.call("target_host", span) if name == "host" else None


def read_header(response: ResponseParts, name: str, span: Span, draft: RuleDraft | None) -> Fallible:
    """Each header is a variable: `x_powered_by`. So is each cookie, unless a header has its name."""
    possible = response.protocol == "http" and re.fullmatch("[a-z0-9_.-]+", name)
    usual = name in _COMMON_HEADERS or name.startswith(_HEADER_FAMILIES)
    if draft and draft.auditing and not (possible and usual and "-" not in name):
        _lint_unknown(name, span, response, draft)
    if not possible:
        return FAILED_TEXT
    if draft and "_" in name and name not in _COMMON_HEADERS and not name.startswith(_STANDARD_FAMILIES):
        message = f"{quoted(name)} is read as the header with `-` for each `_`"
        draft.note_risk(span, message, "if the server writes that header's name with `_`")
    header = fallible.header(name.replace("_", "-").encode(), response.step, span)
    if usual and "-" not in name:
        return header
    cookies = terms.response("header_values", response.step, span, b"Set-Cookie")
    pattern = terms.text(rb'(?i)(?:^|[\s,])%s="?([^;"\s]*)' % name.replace(".", r"\.").encode(), span)
    cookie = terms.call("extract", span, cookies, pattern)
    either = cookie if "-" in name else terms.or_else(header.term, cookie, span)
    value = terms.capture(name, either, response.step, span)
    return Fallible(value, terms.is_filled(value))


def _lint_unknown(name: str, span: Span, response: ResponseParts, draft: RuleDraft) -> None:
    if response.protocol == "tcp":
        help = "a tcp reply is `data` (the last read) or `raw` (all reads)"
    elif guess := closest(name.replace("-", "_"), (*_PARTS, "content_type", *sorted(_COMMON_HEADERS))):
        help = f"did you mean `{guess}`?"
    else:
        help = "it is set only by a header or cookie of that name, in lower case and with `_` for `-`"
    draft.report.warning("unknown-part", span, f"{quoted(name)} is not a part of a response", help)
