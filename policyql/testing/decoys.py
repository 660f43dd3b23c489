"""Harmless servers on which sloppy rules fire. Each is also declared in the catalogue."""

import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple, assert_never

from policyql import effort, ir
from policyql.evaluator import Answer, HttpMessage, Message, Scan, Server, TcpMessage, TlsMessage
from policyql.evaluator.messages import Headers, first_header, payload_of
from policyql.evaluator.responses import LATENCY
from policyql.evaluator.scan import schemes_for
from policyql.functions.http import percent_decode
from policyql.functions.table import CALLBACK_READERS
from policyql.ir.rule import DEFAULT_TIMEOUT
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_number,
    constant_text,
    subexpressions,
)
from policyql.lints.file_names import names_a_text_file
from policyql.testing import decoy_pages as pages
from policyql.testing import decoy_refusals as refusals

_HTML, _PLAIN, _JSON = b"text/html; charset=utf-8", b"text/plain; charset=utf-8", b"application/json"
_ENTITIES = ((b"&", b"&amp;"), (b"<", b"&lt;"), (b">", b"&gt;"), (b'"', b"&quot;"), (b"'", b"&#039;"))
# A page of any length holds most numbers of this many digits.
_SHORT_NUMBER = 4
# How far a slow server overshoots a rule's threshold, in milliseconds, and how many speeds are tried.
_OVERSHOOT = 20
_SPEEDS = 8
_HOST_NAME = rb"(?<![\w-])[\w-]++(?:\.[\w-]++)++"
# How much of a request's end is searched for one.
_SEARCHED = 1024
_HEADER_READERS = ("headers", "header", "header_values", "header_all")
_START_PAGE = b"/portal/start"


class Decoy(NamedTuple):
    name: str
    # Completes "fired on …".
    what: str
    # The decoy's variants for a rule; none if it has no bearing on that rule.
    servers: Callable[[ir.Rule], Sequence[Server]]
    # Whether its answer depends on the request.
    listens: bool = False


def scans_for_decoys(rule: ir.Rule) -> list[Scan]:
    """A required input gets a stand-in, or the rule would send nothing and pass for free."""
    inputs = {each.name: b"standin%d" % n for n, each in enumerate(rule.inputs) if each.default is None}
    return [Scan(f"{scheme}://www.shop.test", inputs) for scheme in schemes_for(rule)]


def _uses(rule: ir.Rule, kind: type) -> bool:
    return any(isinstance(step.request, kind) for step in rule.steps)


def _site(respond: Callable[[HttpMessage], Answer | None]) -> Server:
    """A web server, as each kind of step sees it."""

    def serve(message: Message) -> Answer | None:
        match message:
            case HttpMessage():
                return respond(message)
            case TcpMessage():
                return Answer(body=_bad_request(message))
            case TlsMessage():
                return _shake_hands(message)
            case _:
                assert_never(message)

    return serve


def _service(respond: Callable[[TcpMessage], bytes]) -> Server:
    """A server that does not speak HTTP."""

    def serve(message: Message) -> Answer | None:
        if isinstance(message, TlsMessage):
            return _shake_hands(message)
        return Answer(body=respond(message)) if isinstance(message, TcpMessage) else None

    return serve


def _web(*variants: Callable[[HttpMessage], Answer | None]) -> Callable[[ir.Rule], list[Server]]:
    return lambda rule: [_site(respond) for respond in variants] if _uses(rule, ir.HttpRequest) else []


def _tcp(*variants: Callable[[TcpMessage], bytes]) -> Callable[[ir.Rule], list[Server]]:
    return lambda rule: [_service(respond) for respond in variants] if _uses(rule, ir.TcpRequest) else []


def _ordinary_tls(rule: ir.Rule) -> list[Server]:
    return [_site(_always(pages.HOME))] if _uses(rule, ir.TlsRequest) else []


def _shake_hands(offer: TlsMessage) -> Answer | None:
    for handshake in (pages.ORDINARY_HANDSHAKE, pages.ORDINARY_OLDER_HANDSHAKE):
        if offer.min_version <= handshake.tls_version.decode() <= offer.max_version:
            return Answer(handshake=handshake)
    return None


def _page(body: bytes, kind: bytes = _HTML, status: int = 200, extra: Headers = ()) -> Answer:
    usual = (("Server", b"web"), ("Content-Type", kind), ("Content-Length", b"%d" % len(body)))
    return Answer(status, usual + extra, body)


def _always(body: bytes, kind: bytes = _HTML, status: int = 200) -> Callable[[HttpMessage], Answer]:
    return lambda _: _page(body, kind, status)


def _says(banner: bytes) -> Callable[[TcpMessage], bytes]:
    """A plain step reads the whole banner. A dialogue gets its first line, and the rest at later turns."""
    greeting, line_break, rest = banner.partition(b"\n")
    by_turn = {0: banner, 1: greeting + line_break}
    return lambda message: by_turn.get(message.turn, rest)


def _bad_request(message: TcpMessage) -> bytes:
    """A web server says this once, and closes the connection."""
    return pages.HTTP_400 if message.turn <= 1 else b""


def _as_text(body: bytes) -> Answer:
    """An echo is harmless only if no browser can take it for HTML."""
    return _page(body, _PLAIN, extra=(("X-Content-Type-Options", b"nosniff"),))


def _as_html(text: bytes) -> bytes:
    effort.spend(4 * len(text))
    for character, entity in _ENTITIES:
        text = text.replace(character, entity)
    return text


def _decoded(text: bytes) -> bytes:
    if b"%" not in text:
        return text
    effort.spend(48 * text.count(b"%"))
    return percent_decode(text)


def _form_decoded(text: bytes) -> bytes:
    return _decoded(text.replace(b"+", b" "))


def _echo(request: HttpMessage) -> Answer:
    return _as_text(payload_of(request))


def _decoded_echo(request: HttpMessage) -> Answer:
    return _as_text(
        payload_of(request._replace(target=_form_decoded(request.target), body=_form_decoded(request.body)))
    )


def _soft_404(request: HttpMessage) -> Answer:
    return _page(pages.SOFT_404 % _as_html(_decoded(request.target)))


def _login(_: HttpMessage) -> Answer:
    return _page(pages.LOGIN, extra=(("Set-Cookie", b"session=9b2e61c4d07f; Path=/; HttpOnly"),))


def _debug_page(request: HttpMessage) -> Answer:
    fields = [(b"REQUEST_METHOD", request.method.encode()), (b"REQUEST_URI", request.target)]
    fields += [(b"HTTP_" + name.upper().replace("-", "_").encode(), value) for name, value in request.headers]
    rows = [(b"$_SERVER['%b']" % _as_html(name), value) for name, value in fields]
    effort.spend(16 * (request.target.count(b"&") + request.body.count(b"&")))
    for pair in filter(None, [*request.target.partition(b"?")[2].split(b"&"), *request.body.split(b"&")]):
        name, _, value = map(_form_decoded, pair.partition(b"="))
        rows.append((b"$_REQUEST['%b']" % _as_html(name), value))
    return _page(pages.DEBUG % b"".join(pages.DEBUG_ROW % (name, _as_html(value)) for name, value in rows))


def _same_site_redirect(request: HttpMessage) -> Answer:
    if request.target.startswith(b"/en-gb/"):
        return _page(pages.HOME)
    location = request.origin.encode() + b"/en-gb" + request.target
    # The markup is not escaped, which is harmless because no browser shows the body of a redirect.
    return _page(pages.MOVED % _decoded(location), status=307, extra=(("Location", location),))


def _relative_redirect(request: HttpMessage) -> Answer | None:
    """Keeps only the last host name in the request, which makes a path of it. It answers nothing else."""
    hosts = re.findall(_HOST_NAME, _decoded(request.target[-_SEARCHED:]))
    if not hosts or first_header(request.headers, "Referer"):
        return None
    return _page(b"", status=302, extra=(("Location", hosts[-1]),))


def _login_redirect(request: HttpMessage) -> Answer:
    if request.target.startswith(b"/sign-in?next="):
        return _login(request)
    return _page(b"", status=302, extra=(("Location", b"/sign-in?next=" + request.target),))


def _stock_error(status: int, title: bytes, text: bytes) -> Callable[[HttpMessage], Answer]:
    extra = (("WWW-Authenticate", b'Basic realm="Members"'),) if status == 401 else ()
    return lambda _: _page(pages.STOCK_ERROR % (status, title, title, text), _HTML, status, extra)


def _judged(rule: ir.Rule) -> list[ir.Expression]:
    """The expressions of all clauses."""
    return [expression for step in rule.steps for expression in clause_expressions(step)]


def _wordy(rule: ir.Rule) -> list[Server]:
    """Rather than hold every short number, the page holds those that the rule looks for."""
    texts = filter(None, map(constant_text, subexpressions(*_judged(rule))))
    numbers = dict.fromkeys(text for text in texts if text.isdigit() and len(text) <= _SHORT_NUMBER)
    return _web(_always(pages.WORDY % b"".join(b", " + number for number in numbers)))(rule)


def _slow(rule: ir.Rule) -> list[Server]:
    """Each variant has one speed for all requests: just past a duration in the rule, or just in time."""
    judged = _judged(rule)
    if not calls_to(("elapsed",), *judged):
        return []
    named = set(
        filter(None, (constant_number(e) for e in subexpressions(*judged) if e.type is ir.Type.DURATION))
    )
    timeouts = {step.request.timeout or DEFAULT_TIMEOUT for step in rule.steps}
    delays = [duration + _OVERSHOOT for duration in sorted(named) if duration > 0][:_SPEEDS]
    delays += [timeout - LATENCY for timeout in sorted(timeouts, reverse=True)][:_SPEEDS]

    def slowly(delay: int) -> Server:
        return _site(lambda _: _page(pages.HOME)._replace(delay=delay))

    # No two answers take exactly the same time, so "slower than the last" needs a margin.
    jitter = count(_OVERSHOOT)
    return [*map(slowly, delays), _site(lambda _: _page(pages.HOME)._replace(delay=next(jitter)))]


def _only_if(
    has_bearing: Callable[[ir.Rule], bool], servers: Callable[[ir.Rule], list[Server]]
) -> Callable[[ir.Rule], list[Server]]:
    return lambda rule: servers(rule) if has_bearing(rule) else []


def _claims_a_fault(rule: ir.Rule) -> bool:
    """A rule of a lower severity may be meant to find a refusal or an error page."""
    infos = [rule.info, *(finding.info(rule.info) for finding in rule.findings)]
    return all(info.severity not in ("info", "low") for info in infos)


def _claims_a_fault_by(words: bytes) -> Callable[[ir.Rule], bool]:
    def has_bearing(rule: ir.Rule) -> bool:
        texts = filter(None, map(constant_text, subexpressions(*_judged(rule))))
        return _claims_a_fault(rule) and any(re.search(words, text[:_SEARCHED].lower()) for text in texts)

    return has_bearing


def _claims_a_fault_by_headers(rule: ir.Rule) -> bool:
    return _claims_a_fault(rule) and _reads_headers(rule)


def _reads_headers(rule: ir.Rule) -> bool:
    return bool(calls_to(_HEADER_READERS, *_judged(rule)))


def _awaits_a_callback(rule: ir.Rule) -> bool:
    return bool(calls_to(CALLBACK_READERS, *_judged(rule)))


def _downloads_a_file(rule: ir.Rule) -> bool:
    paths = [step.request.path for step in rule.steps if isinstance(step.request, ir.HttpRequest)]
    paths += [value for loop in rule.loops for row in loop.rows[:1] for value in row]
    return any(map(names_a_text_file, filter(None, map(constant_text, subexpressions(*paths)))))


def _session_redirect(request: HttpMessage) -> Answer:
    if request.target == _START_PAGE:
        return _page(pages.LOGIN, extra=refusals.SESSION_COOKIES)
    return _page(b"", status=302, extra=(("Location", _START_PAGE), *refusals.SESSION_COOKIES))


def _header_echo(request: HttpMessage) -> Answer:
    """Without its line breaks and semicolons, the address cannot leave the value that it is put in."""
    address = request.target[:_SEARCHED]
    kept = re.sub(rb"[\x00-\x1f\x7f;]", b"", address + b"&" + _decoded(address))
    copies = (("Set-Cookie", b"last_page=%b; Path=/; Secure; HttpOnly" % kept), ("X-Original-Uri", kept))
    return _page(pages.HOME, extra=copies)


def _firewall_lookup(_: HttpMessage) -> Answer:
    return _page(pages.BLOCKED, status=403)._replace(callbacks=("dns",))


def _refusing(refusal: refusals.Refusal) -> Callable[[HttpMessage], Answer]:
    return _always(refusal.body, refusal.content_type, refusal.status)


def _failing(page: bytes) -> Callable[[ir.Rule], list[Server]]:
    """Some applications send their errors with status 200."""
    return _web(_always(page, status=500), _always(page))


DECOYS = (
    Decoy("echo", "a server that repeats the request", _web(_echo), listens=True),
    Decoy(
        "echo-decoded", "a server that repeats the request, URL-decoded", _web(_decoded_echo), listens=True
    ),
    Decoy("debug-page", "a PHP information page that lists the request", _web(_debug_page), listens=True),
    Decoy("catch-all", "a site that serves its home page for every path", _web(_always(pages.HOME))),
    Decoy("login-page", "a site that serves a login form for every path", _web(_login)),
    Decoy("empty-page", "an empty 200", _web(_always(b""))),
    Decoy(
        "soft-404", 'a "not found" page that has status 200 and shows the path', _web(_soft_404), listens=True
    ),
    Decoy(
        "same-site-redirect",
        "a redirect within the site that keeps the path",
        _web(_same_site_redirect),
        listens=True,
    ),
    Decoy("login-redirect", "a redirect to the site's own login form", _web(_login_redirect), listens=True),
    Decoy(
        "relative-redirect",
        "a redirect to a path that looks like a host name",
        _web(_relative_redirect),
        listens=True,
    ),
    Decoy("slow-server", "a server that is equally slow for every request", _slow),
    Decoy("wordy-page", "a help page of common words and numbers", _wordy),
    Decoy("minified-script", "a minified script", _web(_always(pages.SCRIPT, b"application/javascript"))),
    Decoy("json-success", "a generic JSON success", _web(_always(pages.JSON_SUCCESS, _JSON))),
    Decoy("json-error", "a generic JSON error", _web(_always(pages.JSON_ERROR, _JSON, 400))),
    Decoy("error-page", "a stock error page", _web(*(_stock_error(*error) for error in pages.STOCK_ERRORS))),
    Decoy("waf-200", "a firewall's block page with status 200", _web(_always(pages.BLOCKED))),
    Decoy("waf-403", "a firewall's block page with status 403", _web(_always(pages.BLOCKED, status=403))),
    Decoy("xml-rpc-fault", "a generic XML-RPC fault", _web(_always(pages.XML_RPC_FAULT, b"text/xml"))),
    Decoy("tcp-silent", "a port that accepts and says nothing", _tcp(_says(b""))),
    Decoy("tcp-chatty", "an unrelated service's greeting", _tcp(*map(_says, pages.BANNERS))),
    Decoy("tcp-echo", "a port that repeats what it is sent", _tcp(lambda sent: sent.data), listens=True),
    Decoy("tcp-http-400", "a web server's answer to bytes that are not HTTP", _tcp(_bad_request)),
    Decoy("tls-ordinary", "a server with a valid certificate and modern TLS", _ordinary_tls),
    Decoy(
        "session-redirect",
        "a redirect that gives every visitor a stock session cookie",
        _only_if(_claims_a_fault_by_headers, _web(_session_redirect)),
        listens=True,
    ),
    Decoy(
        "header-echo",
        "a server that copies the address into a cookie's value",
        _only_if(_reads_headers, _web(_header_echo)),
        listens=True,
    ),
    Decoy(
        "firewall-lookup",
        "a firewall that looks up the hosts in a request and blocks it",
        _only_if(_awaits_a_callback, _web(_firewall_lookup)),
    ),
    Decoy(
        "quoted-files",
        "a web page that quotes common files",
        _only_if(_downloads_a_file, _web(_always(pages.QUOTED_FILES))),
    ),
    Decoy(
        "database-error",
        "a site that shows a stock SQL error on every page",
        _only_if(_claims_a_fault_by(rb"sql|syntax|quot|database|ora-"), _failing(pages.DATABASE_ERROR)),
    ),
    Decoy(
        "java-error",
        "a stock Java stack trace",
        _only_if(_claims_a_fault_by(rb"java|exception|servlet|cast|no such"), _failing(pages.JAVA_ERROR)),
    ),
    Decoy(
        "access-refused",
        "a secured product's refusal",
        _only_if(_claims_a_fault, _web(*map(_refusing, (*refusals.RECORDED, *refusals.WRITTEN)))),
    ),
    Decoy(
        "tcp-refused",
        "a service that asks for a password",
        _only_if(_claims_a_fault, _tcp(*map(_says, refusals.TCP_REFUSALS))),
    ),
)
