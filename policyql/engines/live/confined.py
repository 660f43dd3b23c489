"""A live server for requests that nobody vouches for, such as a language model's.

`ConfinedServer` judges each message as it is about to leave, so it makes no difference whether a text was
written out, computed, or taken from an answer. Every connection goes to one address, looked up once.
"""

import re
import socket
import time
from dataclasses import dataclass
from typing import assert_never

from policyql.engines.live.server import LiveServer
from policyql.evaluator import Answer, HttpMessage, Message, TcpMessage, TlsMessage, carries_callback
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.messages import payload_of
from policyql.evaluator.scan import Scan
from policyql.functions import tls
from policyql.lints.state_changes import change_in_stream, commands_in
from policyql.traffic.actions import suspected_change

REQUEST_BYTES = 64 * 1024
_CONNECT_SECONDS = 5
# What asks a server to connect onwards: a proxy's requests, Redis's replication, FTP's active mode.
_RELAY = (
    rb"(?m)^(?:connect [^{\s]|[a-z-]{1,20} [a-z][a-z0-9+.-]{0,20}://|(?:slaveof|replicaof|migrate|port|eprt) "
    rb"|cluster meet |sentinel monitor )"
)
_SOCKS_REQUEST = rb"\x04\x01|\x05[\x01-\x09][\x00-\x02]{1,9}\x05\x01"


@dataclass
class Allowance:
    """What may still be used up."""

    # For a message, such as "one draft".
    holder: str
    requests: int
    seconds: float
    answer_bytes: int

    @property
    def lacking(self) -> str | None:
        """What it has run out of."""
        left = {"requests": self.requests, "time": self.seconds, "bytes of answers": self.answer_bytes}
        return next((name for name, amount in left.items() if amount <= 0), None)


def reach(target: Url) -> str:
    """The address at which the target accepts a connection. Raises `OSError`."""
    try:
        with socket.create_connection((target.hostname, target.port), _CONNECT_SECONDS) as connection:
            return str(connection.getpeername()[0])
    except UnicodeError:
        raise OSError("the name is malformed") from None


class ConfinedServer:
    """A `Server` for one run. A message that it refuses is not sent, and goes unanswered."""

    def __init__(self, target: Url, address: str, allowances: list[Allowance], may_write: bool) -> None:
        self._target = target
        self._allowances = allowances
        self._may_write = may_write
        # Up to when the allowances have been charged.
        self._charged_until = time.monotonic()
        self._live = LiveServer(target, min(each.seconds for each in allowances), address)
        # What the open tcp connection has carried.
        self._stream = b""
        # Why the first message was refused. It quotes nothing that a server may have sent.
        self.refusal: str | None = None
        # Whether a handshake failed although the server does shake hands, which is an answer of its own.
        self.declined_handshake = False

    def __call__(self, message: Message) -> Answer | None:
        refusal = self._objection(message)
        self.refusal = self.refusal or refusal
        # A rule that may write must still get to its clean-ups.
        if refusal or (self.refusal and not self._may_write):
            return None
        answer = self._send(message)
        if answer is None and isinstance(message, TlsMessage):
            widest = message._replace(min_version=tls.VERSIONS[0], max_version=tls.VERSIONS[-1])
            self.declined_handshake = self._send(widest) is not None
        return answer

    @property
    def failure(self) -> str:
        """Why a request went unanswered."""
        return next((each for each in self._live.notices if each.startswith("a request")), "no answer came")

    def close(self) -> None:
        self._live.close()

    def _send(self, message: Message) -> Answer | None:
        answer = self._live(message)
        since, self._charged_until = self._charged_until, time.monotonic()
        for allowance in self._allowances:
            allowance.requests -= 1
            allowance.seconds -= self._charged_until - since
            allowance.answer_bytes -= len(answer.body) if answer else 0
        if answer is None:
            self.refusal = self.refusal or self._exhaustion()
        return answer

    def _objection(self, message: Message) -> str | None:
        if not self._is_for_target(message):
            return "it leads to another host or port, and only the named servers are contacted"
        continues = isinstance(message, TcpMessage) and message.turn > 1
        self._stream = (self._stream if continues else b"") + payload_of(message)
        if len(self._stream) > REQUEST_BYTES:
            return f"it is larger than {REQUEST_BYTES // 1024} KiB"
        if carries_callback(message, Scan().callback_host):
            return "it holds the callback address, and no server may be told to call another"
        if self._asks_to_relay(message):
            return "it asks the server to connect to another, and only the named servers are contacted"
        return self._exhaustion() or (None if self._may_write else self._harm(message))

    def _is_for_target(self, message: Message) -> bool:
        match message:
            case HttpMessage():
                url, ours = parse_url(message.origin), self._target
                return (url.hostname.lower(), url.port) == (ours.hostname.lower(), ours.port)
            case TcpMessage() | TlsMessage():
                return message.port == self._target.port
            case _:
                assert_never(message)

    def _asks_to_relay(self, message: Message) -> bool:
        if isinstance(message, HttpMessage):
            # An ordinary body is data, whatever its lines begin with.
            lines = b"%b %b" % (message.method.encode(), message.target)
            is_request = self._may_read_body_as_requests(message)
            return bool(re.search(_RELAY, commands_in(lines + b"\n" + message.body if is_request else lines)))
        return bool(re.search(_RELAY, commands_in(self._stream)) or re.match(_SOCKS_REQUEST, self._stream))

    def _harm(self, message: Message) -> str | None:
        if isinstance(message, HttpMessage):
            change = suspected_change(message)
            if not change and re.search(rb"[\r\n]", message.target):
                return "its path holds a line break, after which a second request could follow"
            if not change and self._may_read_body_as_requests(message):
                change = change_in_stream(message.body)
        else:
            change = change_in_stream(self._stream)
        if not change:
            return None
        # The name of a table may have come from an answer.
        words = re.sub(rb"^(update|sort|site|cluster) .*", rb"\1", change).decode(errors="replace")
        return f"`{words}` can change the server"

    def _may_read_body_as_requests(self, message: HttpMessage) -> bool:
        """A server that speaks no HTTP does. So may any, if the body's length is in doubt."""
        is_reframed = any(name.lower() == "transfer-encoding" for name, _ in message.headers)
        breaks_line = b"\n" in message.target
        return not self._target.is_http or is_reframed or breaks_line or message.method in ("GET", "HEAD")

    def _exhaustion(self) -> str | None:
        spent = (each for each in self._allowances if each.lacking)
        return next((f"{each.holder} has used up its {each.lacking}" for each in spent), None)
