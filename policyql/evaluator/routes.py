"""Finds the replies of a test that may fit a request, without trying them all."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from typing import NamedTuple, TypeAlias

from policyql import ir
from policyql.evaluator.messages import HttpMessage, Message
from policyql.evaluator.values import Environment
from policyql.functions.paths import encode_request_target
from policyql.ir.walk import calls_to

_REQUEST_READERS = ("request_path", "request_query", "request_body", "request_turn", "request_header")
# A method and a path. None stands for every request.
_Route: TypeAlias = tuple[str, bytes] | None


class _Demand(NamedTuple):
    """A `when` that cannot hold unless `subject`, which reads the request, has one of these values."""

    subject: ir.Expression
    values: set[bytes]


class _Bucket:
    """The positions of the replies for one route, each list in order."""

    def __init__(self) -> None:
        self.undemanding: list[int] = []
        self.by_demand: defaultdict[ir.Expression, dict[bytes, list[int]]] = defaultdict(dict)

    def add(self, position: int, demand: _Demand | None) -> None:
        if demand is None:
            self.undemanding.append(position)
            return
        for value in demand.values:
            self.by_demand[demand.subject].setdefault(value, []).append(position)


class ReplyIndex:
    """Files each reply under its method and path, and then under an equality in its `when`.

    `on GET "/item" when request_query == "id=7"` is filed under ("GET", "/item"), `request_query` and
    "id=7". A request is then matched with a few look-ups, however many such replies there are.
    """

    def __init__(self, replies: Sequence[ir.Reply], base: bytes, opening: Environment) -> None:
        self._buckets: defaultdict[_Route, _Bucket] = defaultdict(_Bucket)
        demands = [_demands(reply.when, opening) for reply in replies]
        popularity = Counter((d.subject, value) for each in demands for d in each for value in d.values)

        def rivals(demand: _Demand) -> int:
            return max(popularity[demand.subject, value] for value in demand.values)

        for position, reply in enumerate(replies):
            # Of several equalities, the one that the fewest replies share tells this reply apart best.
            demand = min(demands[position], key=rivals, default=None)
            for route in _routes(reply, base, opening):
                self._buckets[route].add(position, demand)

    def candidates(self, message: Message, scope: Environment) -> Iterator[int]:
        """In order, the position of every reply that fits, and perhaps of some that do not."""
        routes: set[_Route] = {None}
        if isinstance(message, HttpMessage):
            routes |= {(message.method, message.target), (message.method, message.target.partition(b"?")[0])}
        lists = []
        for bucket in (self._buckets[route] for route in routes if route in self._buckets):
            lists.append(bucket.undemanding)
            lists += [filed.get(scope.value(subject), []) for subject, filed in bucket.by_demand.items()]
        return iter(merge(*lists))


def spellings(written: bytes) -> set[bytes]:
    """The path of an `on` is the whole path that the server sees, as sent or as a step would spell it."""
    path = written if written.startswith(b"/") else b"/" + written
    return {path, encode_request_target(path)}


def _routes(reply: ir.Reply, base: bytes, opening: Environment) -> Iterable[_Route]:
    if reply.method is None or reply.path is None or _reads_request(reply.path):
        return [None]
    return [(reply.method, path) for path in spellings(opening.value(reply.path) or base)]


def _demands(condition: ir.Expression | None, opening: Environment) -> list[_Demand]:
    match condition:
        case ir.Logic("and", operands):
            return [demand for operand in operands for demand in _demands(operand, opening)]
        case ir.Compare("==", left, right):
            return _one_of(left, [right], opening) or _one_of(right, [left], opening)
        case ir.Member(subject, options):
            return _one_of(subject, options, opening)
    return []


def _one_of(subject: ir.Expression, options: Sequence[ir.Expression], opening: Environment) -> list[_Demand]:
    if subject.type is not ir.Type.STRING or not _reads_request(subject) or _reads_request(*options):
        return []
    return [_Demand(subject, {opening.value(option) for option in options})]


def _reads_request(*expressions: ir.Expression) -> bool:
    return bool(calls_to(_REQUEST_READERS, *expressions))
