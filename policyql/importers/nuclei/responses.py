"""The names that nuclei defines for a response."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import reduce
from typing import ClassVar

from policyql.diagnostics import closest, quoted
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.refusal import RequestKey, unsupported_expression
from policyql.importers.rules.draft import HttpDraft, RuleDraft, TcpDraft
from policyql.importers.values import fallible, terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible
from policyql.importers.values.kinds import OpaqueTerm, Term
from policyql.importers.values.terms import STRING
from policyql.source import Span

_HTTP = {"status_code": "status", "header": "headers", "all_headers": "headers", "duration": "elapsed"}
_CALLBACK_DETAILS = {"interactsh_request": "callback_request", "interactsh_ip": "callback_address"}
_SCANNER_ONLY = frozenset(("request", "matched", "cname", "curl-command", "interactsh_response"))
_TCP_READ_SIZE = 1024
_PARTS = ("body", "header", "all_headers", "status_code", "response", "content_length", "duration", "all")
_COMMON_HEADERS = frozenset(
    (
        "accept_ranges", "age", "allow", "alt_svc", "authorization", "cache_control", "connection", "date",
        "dav", "etag", "expires", "last_modified", "link", "location", "permissions_policy", "pragma",
        "proxy_authenticate", "referrer_policy", "refresh", "retry_after", "server", "set_cookie",
        "strict_transport_security", "transfer_encoding", "upgrade", "vary", "via", "www_authenticate",
    )
)  # fmt: skip
_STANDARD_FAMILIES = ("content_", "access_control_", "cross_origin_", "sec_", "cf_")
_HEADER_FAMILIES = ("x_", *_STANDARD_FAMILIES)
# It can be compared, but has no spelling of its own.
CALLBACK_PROTOCOL = "interactsh_protocol"


class ResponseParts(ABC):
    """The variables that nuclei defines for one step's response. Each protocol has its own."""

    # The name of the capture that holds a body cut at `limit`.
    _CUT_BODY: ClassVar[str]

    def __init__(self, step: int, limit: int) -> None:
        self.step = step
        # How many bytes of the body nuclei reads; 0 for all.
        self.limit = max(limit, 0)
        # Whether nuclei judges this response again when a callback arrives.
        self.awaits_callback = False
        self.payload_names: Collection[str] = ()
        self.redirected = False
        # Its request, if that follows redirects only to prepare for others, so that a rule can do without.
        self.droppable_redirects: RequestKey | None = None

    def read(self, name: str, span: Span) -> Fallible | None:
        """The value of a variable that every response of this protocol has; None for any other name."""
        if name in (CALLBACK_PROTOCOL, *_CALLBACK_DETAILS):
            if not self.awaits_callback:
                return FAILED_TEXT
            function = _CALLBACK_DETAILS.get(name)
            detail = terms.callback_detail(function, span) if function else OpaqueTerm(name, (), STRING, span)
            return Fallible(detail, terms.called_back(None, span))
        if name in _SCANNER_ONLY:
            raise unsupported_expression(span, f"`{name}` cannot be imported")
        term = self._variable(name, span)
        return Fallible(term) if term else None

    def json_field(self, path: bytes, span: Span) -> Fallible | None:
        """A field of a response that nuclei presents as JSON; None if this protocol has no such form."""
        return None

    def body(self, span: Span) -> Term:
        body = terms.response("body", self.step, span)
        if not self.limit:
            return body
        start = terms.call("substr", span, body, terms.number(0, span), terms.number(self.limit, span))
        return terms.capture(self._CUT_BODY, start, self.step, span)

    @abstractmethod
    def variables_of_part(self, part: str) -> tuple[str, ...]:
        """The variables that, end to end, make up the `part` of a matcher or an extractor."""

    @abstractmethod
    def read_other(self, name: str, span: Span, draft: RuleDraft | None) -> Fallible:
        """The value of a name that `read` does not know. Doubts about it go to `draft`, if there is one."""

    @abstractmethod
    def _variable(self, name: str, span: Span) -> Term | None: ...


class HttpParts(ResponseParts):
    _CUT_BODY = "body_start"

    def __init__(self, block: RequestBlock, step: int, request: HttpDraft) -> None:
        super().__init__(step, block.written.integer("max-size"))
        self.method = request.method
        self.redirected = request.follows_redirects

    def variables_of_part(self, part: str) -> tuple[str, ...]:
        return ("body", "header") if part == "all" else (part,)

    def read_other(self, name: str, span: Span, draft: RuleDraft | None) -> Fallible:
        """Each header is a variable: `x_powered_by`. So is each cookie, unless a header has its name."""
        is_possible = re.fullmatch("[a-z0-9_.-]+", name)
        # nuclei writes `_` for each `-` in a header's name, but not in a cookie's.
        is_only_cookie = "-" in name
        is_usual_header = not is_only_cookie and (
            name in _COMMON_HEADERS or name.startswith(_HEADER_FAMILIES)
        )
        if draft and draft.auditing and not (is_possible and is_usual_header):
            _warn_of_unknown_part(name, span, _help_for_unknown_header(name), draft)
        if not is_possible:
            return FAILED_TEXT
        if draft and "_" in name and name not in _COMMON_HEADERS and not name.startswith(_STANDARD_FAMILIES):
            message = f"{quoted(name)} is read as the header with `-` for each `_`"
            draft.note_risk(span, message, "if the server writes that header's name with `_`")
        header = fallible.header(name.replace("_", "-").encode(), self.step, span)
        if is_usual_header:
            return header
        cookies = terms.response("header_values", self.step, span, b"Set-Cookie")
        pattern = terms.text(rb'(?i)(?:^|[\s,])%s="?([^;"\s]*)' % name.replace(".", r"\.").encode(), span)
        cookie = terms.call("extract", span, cookies, pattern)
        either = cookie if is_only_cookie else terms.or_else(header.term, cookie, span)
        value = terms.capture(name, either, self.step, span)
        return Fallible(value, terms.is_filled(value))

    def _variable(self, name: str, span: Span) -> Term | None:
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


class TcpParts(ResponseParts):
    _CUT_BODY = "reply"

    def __init__(self, block: RequestBlock, step: int, request: TcpDraft) -> None:
        written = block.written
        limit = 0 if written.flag("read-all") else written.integer("read-size") or _TCP_READ_SIZE
        super().__init__(step, limit)
        self.taken = request.taken
        self.reads_between_inputs = any(entry.integer("read") > 0 for entry in written.mappings("inputs"))

    def variables_of_part(self, part: str) -> tuple[str, ...]:
        return ("data",) if part in ("body", "all") else (part,)

    def read_other(self, name: str, span: Span, draft: RuleDraft | None) -> Fallible:
        if draft and draft.auditing:
            _warn_of_unknown_part(
                name, span, "a tcp reply is `data` (the last read) or `raw` (all reads)", draft
            )
        return FAILED_TEXT

    def _variable(self, name: str, span: Span) -> Term | None:
        if (named := dict(self.taken).get(name)) and name:
            return named
        if name == "raw" and self.reads_between_inputs:
            return terms.response("body", self.step, span)
        if name == "data" and self.reads_between_inputs:
            return self._last_read(span)
        if name in ("data", "raw"):
            return self.body(span)
        return terms.call("target_host", span) if name == "host" else None

    def _last_read(self, span: Span) -> Term:
        """All that the peer sent, but for what the inputs' reads took."""
        if not self.taken:
            raise unsupported_expression(span, "this use of the last of several tcp reads cannot be imported")
        body = terms.response("body", self.step, span)
        sizes = [terms.call("length", span, text) for _, text in self.taken]
        start = reduce(lambda total, size: terms.arithmetic("+", total, size, span), sizes)
        size = terms.number(self.limit, span) if self.limit else terms.call("length", span, body)
        return terms.capture("last_reply", terms.call("substr", span, body, start, size), self.step, span)


def _help_for_unknown_header(name: str) -> str:
    if guess := closest(name.replace("-", "_"), (*_PARTS, "content_type", *sorted(_COMMON_HEADERS))):
        return f"did you mean `{guess}`?"
    return "it is set only by a header or cookie of that name, in lower case and with `_` for `-`"


def _warn_of_unknown_part(name: str, span: Span, help: str, draft: RuleDraft) -> None:
    draft.report.warning("unknown-part", span, f"{quoted(name)} is not a part of a response", help)
