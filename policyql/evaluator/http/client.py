"""Sends an http step as a scanner does: base path, encoding, cookies, redirects and the time limit."""

import re
from base64 import b64encode
from typing import NamedTuple

from policyql import ir, limits
from policyql.evaluator.http.cookies import CookieJar, SetCookie, cookies_set_by
from policyql.evaluator.http.receiving import RefusedAnswerError, check_location, receive
from policyql.evaluator.http.urls import Url, parse_url, resolve
from policyql.evaluator.messages import (
    Headers,
    HttpMessage,
    Server,
    first_header,
    without_headers,
)
from policyql.evaluator.responses import LATENCY, NO_ANSWER, Fetched, Response
from policyql.evaluator.trace import Exchange
from policyql.evaluator.values import Environment, EvaluationError
from policyql.functions.http import REDIRECT_STATUSES, percent_decode
from policyql.functions.locations import split_reference
from policyql.functions.paths import encode_request_target
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS, DEFAULT_TIMEOUT

_ABOUT_THE_BODY = (
    "content-encoding",
    "content-language",
    "content-length",
    "content-location",
    "content-type",
)
_CREDENTIALS = (
    "authorization",
    "cookie",
    "cookie2",
    "proxy-authenticate",
    "proxy-authorization",
    "www-authenticate",
)


class HttpClient:
    """Lives for one scan, because cookies carry from step to step."""

    def __init__(self, ask: Server, target: Url) -> None:
        self._ask = ask
        self._target = target
        self._jar = CookieJar()

    def fetch(self, request: ir.HttpRequest, values: Environment, exchanges: list[Exchange]) -> Fetched:
        """Adds each request that goes out to `exchanges`."""
        headers = tuple([(each.name, values.value(each.value).strip(b" \t")) for each in request.headers])
        for name, value in headers:
            if re.search(HEADER_CONTROLS, value):
                return f"not sent, because the header {name} holds a control character"
        target = request_target(self._target.path, values.value(request.path), request)
        body = b"" if request.body is None else values.value(request.body)
        try:
            return self._follow(
                request, _Hop(request.method, self._target._replace(target=target), headers, body), exchanges
            )
        except RefusedAnswerError as refusal:
            return f"a scanner discards this answer, because {refusal}"

    def _follow(self, request: ir.HttpRequest, first: "_Hop", exchanges: list[Exchange]) -> Fetched:
        timeout = request.timeout or DEFAULT_TIMEOUT
        hops_allowed = DEFAULT_MAX_REDIRECTS if request.max_redirects is None else request.max_redirects
        if request.redirects == "none":
            hops_allowed = 0
        hop, elapsed = first, 0
        while True:
            cookies = self._jar.pairs_for(hop.addressee) if request.cookies and not request.verbatim else []
            message = hop.message(cookies, timeout - elapsed, 0 if exchanges else request.wait)
            sent = self._ask(message)
            if sent is None or (elapsed := elapsed + sent.delay + LATENCY) > timeout:
                exchanges.append(Exchange(message, None))
                return NO_ANSWER if sent is None else f"no answer within the timeout of {timeout / 1000:g}s"
            # If the client refuses the answer, the trace shows it as it was sent.
            exchanges.append(Exchange(message, sent))
            answer = receive(sent, hop.method, request.verbatim)
            exchanges[-1] = Exchange(message, answer)
            if request.verbatim:
                break
            if received := cookies_set_by(answer.headers) if request.cookies else []:
                self._jar.store(hop.addressee, received)
            check_location(answer)
            location = first_header(answer.headers, "Location")
            if answer.status not in REDIRECT_STATUSES or not location or len(exchanges) > hops_allowed:
                break
            if len(location) > limits.MIB:
                raise EvaluationError("a redirect's Location grows past 1 MiB", request.span)
            destination = _destination(hop.url, location)
            stays = destination is not None and destination.site == first.addressee.site
            if request.redirects == "same_host" and not stays:
                break
            if destination is None or not destination.is_http:
                return "the redirect does not lead to an HTTP server"
            hop = hop.redirected(answer.status, location, destination, received, first.url)
        return Response(answer, elapsed)


def _destination(current: Url, location: bytes) -> Url | None:
    """None for a Location that Go parses but that names no server, as with a port past 65535."""
    try:
        return resolve(current, location)
    except ValueError:
        return None


def request_target(base: bytes, path: bytes, request: ir.HttpRequest) -> bytes:
    """The path and query on the wire. Whatever `path` holds, it cannot change the host."""
    base = b"" if request.root else base
    if path:
        base = base.removesuffix(b"/")
    target = base + (path if path[:1] in (b"", b"/", b"?") else b"/" + path)
    if not target.startswith(b"/"):
        target = b"/" + target
    return target if request.verbatim else encode_request_target(target)


class _Hop(NamedTuple):
    """A request before the client adds Host, Referer and the jar's cookies."""

    method: str
    url: Url
    headers: Headers
    body: bytes
    referer: bytes = b""
    # The `user:password` of the Location that led here, which Go sends as Basic authorization.
    user: bytes | None = None

    @property
    def addressee(self) -> Url:
        """The URL that cookies and `same_host` go by: a Host header overrides the host."""
        if host := first_header(self.headers, "Host"):
            try:
                return parse_url(f"{self.url.scheme}://{host.decode()}")._replace(target=self.url.target)
            except ValueError:
                pass
        return self.url

    def message(self, cookies: list[bytes], timeout: int, wait: int) -> HttpMessage:
        headers = self.headers
        if not first_header(headers, "Host"):
            headers = (("Host", self.url.host.encode()), *without_headers(headers, "host"))
        if self.referer and not first_header(headers, "Referer"):
            headers = (*without_headers(headers, "referer"), ("Referer", self.referer))
        if self.user is not None and not first_header(headers, "Authorization"):
            name, _, password = self.user.partition(b":")
            basic = b"Basic " + b64encode(percent_decode(name) + b":" + percent_decode(password))
            headers = (*without_headers(headers, "authorization"), ("Authorization", basic))
        if cookies:
            pairs = filter(None, [first_header(headers, "Cookie"), *cookies])
            headers = (*without_headers(headers, "cookie"), ("Cookie", b"; ".join(pairs)))
        return HttpMessage(self.method, self.url.target, headers, self.body, self.url.origin, timeout, wait)

    def redirected(
        self, status: int, location: bytes, to: Url, received: list[SetCookie], start: Url
    ) -> "_Hop":
        method, headers, body = self.method, _without_cookies(self.headers, received), self.body
        if status < 307:
            method = "HEAD" if method == "HEAD" else "GET"
            headers, body = without_headers(headers, *_ABOUT_THE_BODY), b""
        if re.match(rb"[A-Za-z][A-Za-z0-9+.-]*:", location):
            headers = without_headers(headers, "host")
        if not f".{to.hostname}".endswith(f".{start.hostname}"):
            headers = without_headers(headers, *_CREDENTIALS)
        downgraded = (self.url.scheme, to.scheme) == ("https", "http")
        referer = b"" if downgraded else self.url.origin.encode() + self.url.target
        return _Hop(method, to, headers, body, referer, self._user_after(location))

    def _user_after(self, location: bytes) -> bytes | None:
        authority = split_reference(location).authority
        if not authority:
            return self.user
        user, at_sign, _ = authority.rpartition(b"@")
        return user if at_sign else None


def _without_cookies(headers: Headers, received: list[SetCookie]) -> Headers:
    """A cookie that a redirect sets replaces the one of that name in the rule's own Cookie header."""
    names = {cookie.name for cookie in received}
    own = [pair.strip() for pair in first_header(headers, "Cookie").split(b";")]
    kept = [pair for pair in own if pair.partition(b"=")[0] not in names]
    if len(kept) == len(own):
        return headers
    rest = without_headers(headers, "cookie")
    return (*rest, ("Cookie", b"; ".join(sorted(kept)))) if kept else rest
