"""One saved request with its answer, whichever program saved it."""

from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.evaluator import Answer, HttpMessage, TcpMessage
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.messages import Headers, first_header, without_headers


class TrafficError(ValueError):
    """The text says what is wrong with the file. It quotes no value, since any may be a secret."""


class Saved(NamedTuple):
    # The scheme, host and port that the request went to.
    origin: Url
    request: HttpMessage | TcpMessage
    # None if no answer came, or none was saved.
    answer: Answer | None = None
    # How the answer differs from what the server sent.
    caveats: tuple[str, ...] = ()
    # From a scanner: the base path of its target, and the ids by which the rule that fired is known.
    base: bytes | None = None
    rule_ids: tuple[str, ...] = ()


def saved_request(method: str, url: str, headers: Headers, body: bytes) -> Saved:
    """Raises `TrafficError` unless `url` is an http or https URL."""
    parsed = url_in(url)
    if not parsed.is_http:
        raise TrafficError(f"a URL's scheme is {quoted(parsed.scheme)}, and not http or https")
    target = parsed.target if parsed.target.startswith(b"/") else b"/" + parsed.target
    return Saved(parsed._replace(target=b""), HttpMessage(method, target, headers, body, parsed.origin))


def url_in(text: str) -> Url:
    try:
        return parse_url(text)
    except ValueError:
        raise TrafficError("a URL is malformed") from None


def decoded_answer(status: int, headers: Headers, body: bytes, delay: int = 0) -> Answer:
    """For a body that was saved decompressed. A scanner does not see the headers of gzip either."""
    if first_header(headers, "Content-Encoding").lower() == b"gzip":
        headers = without_headers(headers, "content-encoding", "content-length")
    return Answer(status, headers, body, delay)


def as_bytes(text: str) -> bytes:
    """JSON can hold half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace")
