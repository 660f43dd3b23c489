"""HTTP Archives (HAR 1.2), as browsers and proxies save them."""

import re
from base64 import b64decode
from http import HTTPStatus
from typing import Any

from policyql.evaluator import Answer
from policyql.evaluator.messages import Headers
from policyql.functions.codecs import url_encode
from policyql.traffic.saved import Saved, TrafficError, as_bytes, decoded_answer, saved_request

_FROM_CACHE = "an answer came from the browser's cache, so it is given as 200, and may lack headers"


def read_har(archive: Any) -> list[Saved]:
    """Entries that are no http request, such as `data:` URLs and WebSockets, are left out."""
    entries = archive["log"].get("entries") if isinstance(archive["log"], dict) else None
    if not isinstance(entries, list):
        raise TrafficError("the archive has no list of `entries`")
    found = []
    for number, entry in enumerate(entries, 1):
        try:
            if re.match(r"(?i)https?://", entry["request"]["url"]):
                found.append(_saved(entry))
        except TrafficError as error:
            raise TrafficError(f"entry {number}: {error}") from None
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise TrafficError(f"entry {number} is not a request and a response in HAR's form") from None
    return found


def _saved(entry: Any) -> Saved:
    request, response = entry["request"], entry.get("response") or {}
    method = str.upper(request["method"])
    saved = saved_request(method, request["url"], _headers(request), _posted(request.get("postData") or {}))
    # A request that failed or was blocked has the status 0.
    if int(response.get("status") or 0) <= 0:
        return saved
    content = response.get("content") or {}
    if response["status"] == HTTPStatus.NOT_MODIFIED and _is_conditional(_headers(request)):
        # A rule has no cache, so it would have got the page that the browser had kept.
        if not content.get("text"):
            return saved
        answer = _answer({**response, "status": HTTPStatus.OK.value}, content, entry.get("timings") or {})
        return saved._replace(answer=answer, caveats=(_FROM_CACHE,))
    lacks_body = "text" not in content and (content.get("size") or 0) > 0
    caveats = ("the archive was saved without the body of an answer",) if lacks_body else ()
    return saved._replace(answer=_answer(response, content, entry.get("timings") or {}), caveats=caveats)


def _is_conditional(headers: Headers) -> bool:
    return any(name.lower() in ("if-none-match", "if-modified-since") for name, _ in headers)


def _answer(response: Any, content: Any, timings: Any) -> Answer:
    text = content.get("text") or ""
    body = b64decode(text) if content.get("encoding") == "base64" else as_bytes(text)
    delay = max(int(timings.get("wait") or 0), 0)
    return decoded_answer(int(response["status"]), _headers(response), body, delay)


def _headers(message: Any) -> Headers:
    """Without HTTP/2's pseudo-headers. Some browsers join the values of a name with line breaks."""
    return tuple(
        (header["name"], as_bytes(value))
        for header in message.get("headers") or ()
        if not header["name"].startswith(":")
        for value in header["value"].split("\n")
    )


def _posted(data: Any) -> bytes:
    if data.get("text"):
        return as_bytes(data["text"])
    pairs = [(each["name"], each.get("value") or "") for each in data.get("params") or ()]
    return b"&".join(url_encode(as_bytes(name)) + b"=" + url_encode(as_bytes(value)) for name, value in pairs)
