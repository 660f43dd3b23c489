"""Keeps a real scanner from following a test's redirect to a host that is not ours.

Say a test answers `/a` with `Location: http://elsewhere/`. If the evaluator met that very redirect and
stayed, as it does under `redirects: same_host`, the scanner gets it too. If only the scanner runs into it,
nothing says that it would stay: the connection is dropped, and the fence counts as crossed.
"""

import re
from collections.abc import Callable, Hashable
from operator import attrgetter

from policyql import ir
from policyql.engines.loopback.endpoint import HOST, Endpoint
from policyql.evaluator import Answer, HttpMessage, Message, Outcome, Server
from policyql.evaluator.http.receiving import RefusedAnswerError, check_location, receive
from policyql.evaluator.messages import first_header
from policyql.functions.http import REDIRECT_STATUSES


class RedirectFence:
    """A `Server` that withholds such a redirect, unless the scanner is known to stop at it."""

    def __init__(
        self,
        server: Server,
        follows_redirects: bool,
        predicted: Outcome,
        endpoint: Endpoint,
        identify: Callable[[HttpMessage], Hashable] = attrgetter("target"),
    ) -> None:
        """`identify` gives the same value for a predicted request and for the scanner's version of it."""
        self._server = server
        self._identify = identify
        self._own_url = re.compile(
            rb"(?:https?:)?//%b(?:[/?#]|\Z)" % re.escape(f"{HOST}:{endpoint.port}").encode()
        )
        self._follows_redirects = follows_redirects
        self._foreseen = {self._way_out(*exchange) for exchange in predicted.exchanges}
        origins = {message.origin for message in predicted.requests if isinstance(message, HttpMessage)}
        # Once this is true, the scan says nothing about the rule.
        self.crossed = bool(origins - {endpoint.url(), endpoint.url(scheme="https")})

    def __call__(self, message: Message) -> Answer | None:
        answer = self._server(message)
        way_out = self._way_out(message, answer)
        is_known_to_stay = way_out in self._foreseen and not self.crossed
        if way_out and self._follows_redirects and not is_known_to_stay:
            self.crossed = True
            return None
        return answer

    def _way_out(self, message: Message, answer: Answer | None) -> tuple[Hashable, bytes] | None:
        """The request and the Location, if the answer is a redirect to another host."""
        if answer is None or not isinstance(message, HttpMessage) or answer.status not in REDIRECT_STATUSES:
            return None
        try:
            # A line break in another header's value can bring a Location too.
            answer = receive(answer, message.method)
            check_location(answer)
        except RefusedAnswerError:
            return None
        location = first_header(answer.headers, "Location")
        is_relative = not re.match(rb"//|[^/?#]*:", location)
        return None if is_relative or self._own_url.match(location) else (self._identify(message), location)


class Fence(RedirectFence):
    """The fence for a compiled rule."""

    def __init__(
        self,
        server: Server,
        rule: ir.Rule,
        predicted: Outcome,
        endpoint: Endpoint,
        identify: Callable[[HttpMessage], Hashable] = attrgetter("target"),
    ) -> None:
        follows_redirects = any(
            isinstance(step.request, ir.HttpRequest) and step.request.redirects != "none"
            for step in rule.all_steps
        )
        super().__init__(server, follows_redirects, predicted, endpoint, identify)
