"""A `Server` that answers from saved traffic, and contacts nothing.

A request gets the answer that was saved for the same method, path, query and body. Random values, inputs
and the callback host differ from run to run, so they fit any text. If the rule now sends `/?q=abcd` where
the file has `/?q=wxyz`, it gets that answer, with `abcd` wherever the server repeated `wxyz`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from policyql import ir
from policyql.diagnostics import quoted
from policyql.evaluator import Answer, HttpMessage, Message, Scan, TcpMessage, evaluate
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.scan import opening_scope
from policyql.evaluator.trace import texts_of
from policyql.functions.http import percent_decode
from policyql.functions.table import RANDOM_BUILTINS
from policyql.ir.walk import calls_to
from policyql.traffic.saved import Saved

# A shorter value could stand in a request by chance.
_TELLING_LENGTH = 4
_LONGEST_VALUE = 200


class _Fit(NamedTuple):
    position: int
    # Today's value for each text that stood in its place when the traffic was saved.
    replacements: dict[bytes, bytes]


class ReplayServer:
    def __init__(self, traffic: Sequence[Saved], rule: ir.Rule, scan: Scan) -> None:
        self._traffic = _of_rule(traffic, rule)
        self._host = parse_url(scan.url).hostname.lower()
        self._varying = _varying_values(rule, scan)
        self._used: set[int] = set()
        # Whatever kept an answer from being what the server sent, each in one line.
        self.notices: list[str] = []
        self.unusual_status_line = False

    @property
    def has_answered(self) -> bool:
        return bool(self._used)

    def __call__(self, message: Message) -> Answer | None:
        fit = self._best_fit(message)
        if fit is None:
            self._notice(f"the file holds no answer to {described(message)}")
            return None
        self._used.add(fit.position)
        saved = self._traffic[fit.position]
        if saved.answer is None:
            self._notice(f"the file holds {described(message)}, but no answer to it")
            return None
        for caveat in saved.caveats:
            self._notice(caveat)
        return _with_values(saved.answer, fit.replacements)

    def close(self) -> None:
        """There is no connection to close."""

    def _best_fit(self, message: Message) -> _Fit | None:
        """Equal requests get their answers in turn, and the last one again when those run out."""
        fits = self._fits(message, with_body=True)
        if not fits and isinstance(message, HttpMessage) and (fits := self._fits(message, with_body=False)):
            self._notice(f"the file holds {described(message)} only with another body, whose answer was used")
        # A browser also saves the tries that failed.
        fits = [fit for fit in fits if self._traffic[fit.position].answer] or fits
        unused = [fit for fit in fits if fit.position not in self._used]
        return unused[0] if unused else fits[-1] if fits else None

    def _fits(self, message: Message, *, with_body: bool) -> list[_Fit]:
        is_dialogue = isinstance(message, TcpMessage) and message.turn > 0
        if is_dialogue or not isinstance(message, HttpMessage | TcpMessage):
            return []
        pattern, values = _pattern(_comparable(message, with_body), self._varying)
        fits = []
        for position, saved in enumerate(self._traffic):
            if self._goes_to(message, saved) and (
                found := pattern.fullmatch(_comparable(saved.request, with_body))
            ):
                fits.append(_Fit(position, dict(zip(found.groups(), values, strict=True))))
        return fits

    def _goes_to(self, message: HttpMessage | TcpMessage, saved: Saved) -> bool:
        if isinstance(message, TcpMessage):
            return isinstance(saved.request, TcpMessage) and saved.origin.hostname.lower() == self._host
        return isinstance(saved.request, HttpMessage) and _place(parse_url(message.origin)) == _place(
            saved.origin
        )

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)


def likely_targets(traffic: Sequence[Saved], rule: ir.Rule, inputs: dict[str, bytes]) -> list[Url]:
    """Each host and base path for which the file answers the rule's first request, or else any of them."""
    candidates = dict.fromkeys(
        saved.origin._replace(target=base) for saved in _of_rule(traffic, rule) for base in _bases(saved)
    )
    answering: dict[Url, bool] = {}
    for target in candidates:
        scan = Scan(target.origin + target.target.decode(), inputs)
        server = ReplayServer(traffic, rule, scan)
        outcome = evaluate(rule, server, scan)
        if server.has_answered:
            answering[target] = outcome.exchanges[0].answer is not None
    best = [target for target, is_first in answering.items() if is_first] or list(answering)
    # `GET "/"` fits every folder of a site. The shortest base is the one that is meant.
    return [
        target for target in best if not any(other != target and _lies_below(target, other) for other in best)
    ]


def _of_rule(traffic: Sequence[Saved], rule: ir.Rule) -> Sequence[Saved]:
    """A scanner's file may hold the findings of many rules. This rule's own count, if there are any."""
    return [saved for saved in traffic if rule.id in saved.rule_ids] or traffic


def _bases(saved: Saved) -> list[bytes]:
    """A browser does not say where the application starts, so each folder of the path may be the base."""
    if saved.base is not None or not isinstance(saved.request, HttpMessage):
        bases = [(saved.base or b"").removesuffix(b"/")]
    else:
        path = saved.request.target.partition(b"?")[0]
        bases = [path[: slash.start()] for slash in re.finditer(b"/", path)][:4]
    return [base for base in bases if base.isascii()]


def _lies_below(target: Url, other: Url) -> bool:
    return _place(target) == _place(other) and target.target.startswith(other.target + b"/")


def _place(url: Url) -> tuple[str, int]:
    return url.hostname.lower(), url.port


def _varying_values(rule: ir.Rule, scan: Scan) -> list[bytes]:
    variables = opening_scope(rule, scan).variables
    drawn = [let.name for let in rule.lets if calls_to(RANDOM_BUILTINS, let.value)]
    texts = [text for name in drawn for text in texts_of(variables[name])]
    values = {*texts, *scan.inputs.values(), scan.callback_host}
    return sorted((value for value in values if len(value) >= _TELLING_LENGTH), key=len, reverse=True)


def _comparable(message: HttpMessage | TcpMessage, with_body: bool) -> bytes:
    """Clients differ in what they escape, and in whether an empty parameter keeps its `=`."""
    if isinstance(message, TcpMessage):
        return message.data
    target = percent_decode(re.sub(rb"=(?=&|\Z)", b"", message.target).removesuffix(b"?"))
    return b"%b %b\n%b" % (
        message.method.encode(),
        target,
        percent_decode(message.body) if with_body else b"",
    )


def _pattern(request: bytes, varying: list[bytes]) -> tuple[re.Pattern[bytes], list[bytes]]:
    """Fits the request with any text in place of each varying value, and gives the value of each group."""
    pieces = re.split(b"(%b)" % b"|".join(map(re.escape, varying)), request)
    values: list[bytes] = []
    pattern = b""
    for position, piece in enumerate(pieces):
        if position % 2 == 0:
            pattern += re.escape(piece)
        elif piece in values:
            pattern += rb"(?:\%d)" % (values.index(piece) + 1)
        else:
            values.append(piece)
            pattern += rb"([^\n]{1,%d}?)" % _LONGEST_VALUE
    return re.compile(pattern), values


def _with_values(answer: Answer, replacements: dict[bytes, bytes]) -> Answer:
    def replaced(text: bytes) -> bytes:
        for saved, current in replacements.items():
            text = text.replace(saved, current) if len(saved) >= _TELLING_LENGTH else text
        return text

    headers = tuple((name, replaced(value)) for name, value in answer.headers)
    return answer._replace(headers=headers, body=replaced(answer.body))


def described(message: Message) -> str:
    """Without the query, which may hold a secret."""
    if isinstance(message, HttpMessage):
        path, mark, _ = message.target.partition(b"?")
        return quoted(f"{message.method} ".encode() + path + ("?…".encode() if mark else b""))
    if isinstance(message, TcpMessage):
        return "a dialogue" if message.turn else "a tcp step"
    return "a tls step"
