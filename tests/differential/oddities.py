"""Answers that real servers give and that an HTTP client refuses, rewrites or has to decode."""

from policyql.evaluator.http.receiving import RefusedAnswerError, receive
from policyql.evaluator.responses import as_received
from tests.differential import material

# In a Location, this stands for the server's own host and port.
HOST = b"<host>"
# Go's client takes these out of the answer, and nuclei writes them back.
FRAMING = ("Connection", "Transfer-Encoding", "Trailer")
# These describe the bytes on the wire, which the evaluator never sees, so no generated rule reads them.
LEFT_TO_THE_SCANNER = ("Content-Encoding", "Content-Length")
# Each leads to `<place>` on the same server, or nowhere.
FOLLOWED_LOCATIONS = [
    b"//<host>/<place>", b"//guest:a%20b@<host>/<place>", b"///<place>", b"<place>/a:b",
    b"/<place>/a b", b"/<place>/\xc3\xa9", b"/<place>\\a", b"/<place>/%2e%2e/%41", b"/<place>?q=%zz",
    b"/<place>/50%", b"/\t/<place>",
]  # fmt: skip
# Pieces of a Location for a step that does not follow it. Many of the results do not parse.
_STARTS = [b"", b"/", b"//", b"///", b"/\\", b"https://", b"http:", b"http:/", b"app://", b":", b"1a:"]
_HOSTS = [b"far.test", b"far.test", b"u:p@far.test", b"[::1]", b"[1.2.3.4]", b"[x", b"f\xc3\xa4r.test", b""]
_TWISTS = [b"", b"", b" ", *b"\\ \\@ @ % %2e %c3 %25 : :8 :8:9 #%".split(), b"\t"]
_HEADERS = [
    [("Pragma", b"no-cache")],
    [("Pragma", b"No-Cache")],
    [("Pragma", b"no-cache"), ("Cache-Control", b"private")],
    [("Connection", b"close")],
    [("Connection", b"Upgrade, Close")],
    [("Connection", b"keep-alive"), ("Connection", b"close")],
    [("Connection", b"keep-alive")],
    [("Connection", b"keep-alive"), ("Transfer-Encoding", b"chunked")],
    [("Transfer-Encoding", b"Chunked")],
    [("Transfer-Encoding", b"chunked"), ("Trailer", b"x-sum, etag")],
    [("Transfer-Encoding", b"chunked"), ("Trailer", b"Content-Length")],
    [("Transfer-Encoding", b"identity")],
    [("Trailer", b"X-Sum")],
    [("Content-Length", b"-1")],
    [("Content-Length", b"")],
    [("Content-Length", b"90000"), ("Content-Length", b"90001")],
    [("X-Token", b"a\x01b")],
    [("X-Token", b"a\rb")],
    [("X-Token", b"a\r\n  folded")],
    [("X-Token", b"a\r\nServer: injected")],
    [("X-Token", b"a\nSet-Cookie: session=injected; Path=/")],
    [("X-Token", b"a\r\nno colon")],
    [("X-Token", b"a\r\nSpaced Name: b")],
    [("X-Token", b"a\r\nOdd(Name): b")],
]


def made_odd(rng, answer, request, avoid):
    """The answer with one oddity. `request` has no method if it is for tcp."""
    if not request.method:
        return answer._replace(reset="after the body") if answer.body else answer
    kinds = [_with_headers] * 3 + [_compressed] * 2 + [_with_odd_location] * 3 * (not request.follows)
    kinds += [_reset_early, _reset_when_complete, _with_odd_status]
    kinds += [_reset_in_the_body] * ("cut body" not in avoid)
    odd = rng.choice(kinds)(rng, answer)
    # nuclei's raw client would leave the chunks' sizes in the body, and the evaluator never sees those.
    is_raw = request.verbatim or "cookies: false" in request.lines
    return answer if is_raw and ("Transfer-Encoding", b"Chunked") in odd.headers else odd


def as_read(answer, request):
    """What the rule's clauses are steered by. If the client refuses the answer, they do not matter."""
    try:
        return receive(answer, request.method, request.verbatim)
    except RefusedAnswerError:
        return as_received(answer, request.method)


def _adding(answer, *headers):
    return answer._replace(headers=(*answer.headers, *headers))


def _with_headers(rng, answer):
    return _adding(answer, *rng.choice(_HEADERS))


def _with_odd_location(rng, answer):
    ending = rng.choice([b"", b"/", b"/" + material.line(rng, 2)])
    location = rng.choice(_STARTS) + rng.choice(_HOSTS) + rng.choice(_TWISTS) + ending
    status = rng.choice([301, 302, 302, 303, 307, 308, 201, 300])
    return _adding(answer, ("Location", location))._replace(status=status)


def _with_odd_status(rng, answer):
    return answer._replace(status=rng.choice([100, 103, 205, 299, 600, 999]))


def _compressed(rng, answer):
    """The server leaves this out unless the request accepts it, and the body is encoded on the wire."""
    return _adding(answer, ("Content-Encoding", rng.choice([b"gzip"] * 4 + [b"deflate", b"br", b"zstd"])))


def _reset_early(rng, answer):
    return answer._replace(reset="in the headers")


def _reset_in_the_body(rng, answer):
    promised = rng.choice([[], [("Content-Length", b"90000")]])
    return _adding(answer, *promised)._replace(reset="after the body")


def _reset_when_complete(rng, answer):
    # On the wire, a length that is too small is put right.
    return _adding(answer, ("Content-Length", b"0"))._replace(reset="after the body")
