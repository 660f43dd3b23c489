"""A server that is a table of requests and answers."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from policyql.evaluator import Answer, HttpMessage, Message, Server, TcpMessage, TlsMessage
from policyql.evaluator.messages import header_values
from policyql.functions.http import percent_decode
from policyql.testing.solver.callback_names import without_callback_names

NOT_FOUND = Answer(404)


class PlaybookLine(NamedTuple):
    request: Message
    answer: Answer


class Playbook(NamedTuple):
    lines: Sequence[PlaybookLine] = ()
    otherwise: Answer = NOT_FOUND

    @property
    def answers(self) -> list[Answer]:
        return [*(line.answer for line in self.lines), self.otherwise]

    def server(self) -> Server:
        """A request that is in the table several times gets the answer that is next in line."""
        by_key: dict[Hashable, list[int]] = {}
        for index, line in enumerate(self.lines):
            by_key.setdefault(request_key(line.request), []).append(index)
        served = -1

        def serve(message: Message) -> Answer:
            nonlocal served
            best = by_key.get(request_key(message), [])
            if len(best) > 1:
                misfits = [_misfit(self.lines[index].request, message) for index in best]
                least = min(misfits)
                best = [index for index, misfit in zip(best, misfits, strict=True) if misfit == least]
            if not best:
                return self.otherwise
            served = next((index for index in best if index > served), best[-1])
            return self.lines[served].answer

        return serve


def redirects_away(answer: Answer) -> bool:
    """Only a plain path is sure to stay on the server."""
    locations = header_values(answer.headers, "Location")
    stays = rb"(?:/(?![/\\])|[\w.?-](?![^/?]*:))[!-~][ -~]*|/|"
    return answer.status // 100 == 3 and not all(re.fullmatch(stays, location) for location in locations)


def request_key(message: Message) -> tuple[object, ...]:
    """Loose, since scanners respell a query. The requests themselves are compared strictly afterwards."""
    message = without_callback_names(message)
    if isinstance(message, TcpMessage):
        return (message.data,)
    if isinstance(message, TlsMessage):
        return message.min_version, message.max_version
    path, _, query = percent_decode(message.target).replace(b"+", b" ").partition(b"?")
    words = tuple(sorted(filter(None, re.split(rb"[&=]", query))))
    return message.method, path, words, message.body.strip()


def _misfit(planned: Message, received: Message) -> tuple[int, int]:
    """Fewest missing headers first, and then the most that are there."""
    planned, received = without_callback_names(planned), without_callback_names(received)
    if isinstance(planned, TcpMessage) and isinstance(received, TcpMessage):
        return abs(planned.turn - received.turn), 0
    if not (isinstance(planned, HttpMessage) and isinstance(received, HttpMessage)):
        return 0, 0
    wanted, present = (
        {(name.lower(), value) for name, value in each.headers} for each in (planned, received)
    )
    return len(wanted - present), -len(wanted)
