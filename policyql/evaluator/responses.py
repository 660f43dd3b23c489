"""What `status`, `body`, `header` and the other response names read."""

from typing import NamedTuple, TypeAlias

from policyql import ir
from policyql.evaluator.messages import Answer, first_header, header_values
from policyql.functions.json_field import json_all, json_field
from policyql.functions.text import title_of

# Even an instant answer takes some milliseconds, so `elapsed > 6s` holds after `delay: 6s`.
LATENCY = 1
NO_ANSWER = "no answer"
# Only a simulated server calls back, and on a real socket it has this address.
_SIMULATED_ADDRESS = b"127.0.0.1"


class Response(NamedTuple):
    answer: Answer
    # Milliseconds from the step's first request to the last headers.
    elapsed: int
    # The protocols by which the callback host was contacted.
    callbacks: frozenset[str] = frozenset()
    callback_request: bytes = b""
    # In a dialogue, what each `read` got.
    received: tuple[bytes, ...] = ()
    callback_query: bytes = b""

    def read(self, name: str, argument: bytes) -> ir.Value | None:
        """None for a name that is not about the response."""
        answer = self.answer
        match name:
            case "body":
                return answer.body
            case "status":
                return answer.status
            case "header":
                return first_header(answer.headers, argument.decode("latin-1"))
            case "content_type":
                return first_header(answer.headers, "Content-Type")
            case "header_values":
                return b"\n".join(header_values(answer.headers, argument.decode("latin-1")))
            case "has_header":
                return bool(header_values(answer.headers, argument.decode("latin-1")))
            case "headers":
                return head_of(answer)
            case "title":
                return title_of(answer.body)
            case "json":
                return json_field(answer.body, argument)
            case "elapsed":
                return self.elapsed
            case "called_back":
                return argument.decode() in self.callbacks if argument else bool(self.callbacks)
        return self._read_rarer(name, argument)

    def _read_rarer(self, name: str, argument: bytes) -> ir.Value | None:
        answer = self.answer
        match name:
            case "header_all":
                return tuple(filter(None, header_values(answer.headers, argument.decode("latin-1"))))
            case "json_all":
                return json_all(answer.body, argument)
            case "callback_request":
                return self.callback_request
            case "callback_address":
                return _SIMULATED_ADDRESS if self.callback_request else b""
        value: ir.Value | None = answer.handshake._asdict().get(name) if answer.handshake else None
        return value


# The response to judge, or why there is none.
Fetched: TypeAlias = Response | str


def as_received(answer: Answer, method: str) -> Answer:
    """What any client makes of an answer: header values are trimmed, and some responses have no body."""
    headers = tuple([(name, value.strip(b" \t")) for name, value in answer.headers])
    if not may_have_body(method, answer.status):
        return answer._replace(headers=headers, body=b"")
    return answer if headers == answer.headers else answer._replace(headers=headers)


def may_have_body(method: str, status: int) -> bool:
    return method != "HEAD" and status >= 200 and status not in (204, 304)


def head_of(answer: Answer) -> bytes:
    """The status line and the header lines, with names cased and sorted as Go prints them."""
    named = [(canonical_name(name), value) for name, value in answer.headers]
    named.sort(key=lambda header: header[0])
    lines = b"".join(b"%b: %b\r\n" % (name.encode(), value) for name, value in named)
    return f"HTTP/1.1 {answer.status:03} {reason_phrase(answer.status)}\r\n".encode() + lines + b"\r\n"


def canonical_name(name: str) -> str:
    return "-".join(map(str.capitalize, name.split("-")))


def reason_phrase(status: int) -> str:
    from http import HTTPStatus

    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return "Status"
