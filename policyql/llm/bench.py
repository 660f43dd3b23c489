"""Runs a model's drafts and probes on the operator's servers, within one task's limits.

A run has two halves. The real one gives the verdict and the recording, and is never shown. What the model
sees is the same rule run again on the masked answers.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from policyql import effort, ir
from policyql.engines.live.confined import Allowance, ConfinedServer, reach
from policyql.evaluator import (
    Attempt,
    EvaluationError,
    HttpMessage,
    Outcome,
    Scan,
    TcpMessage,
    TlsMessage,
    evaluate,
)
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.messages import first_header
from policyql.limits import MIB
from policyql.llm import answers
from policyql.llm.review import UnfitError
from policyql.llm.secrets import MaskedRun, Secrets, masked_run
from policyql.llm.servers import NamedServer, ServerError
from policyql.testing.records.rehearsal import attempts_of, course

# For one draft or probe on one server, and for a whole task.
RUN_REQUESTS, RUN_SECONDS, RUN_BYTES = 100, 60, 32 * MIB
TASK_REQUESTS, TASK_SECONDS, TASK_BYTES = 1000, 600, 256 * MIB
# Real pages are larger than those of tests, so this is ten times the ceiling for a text.
EFFORT = 400_000_000
TOO_MUCH_WORK = "The servers' answers take too much work to judge in this way. Use fewer and simpler tests."
# What a gateway says for a service that is down, or that it shields from too many requests.
_OUT_OF_SERVICE = (429, 502, 503, 504)
_REQUESTS_SHOWN = 3
_BODY_ROOM = 3000


class Run(NamedTuple):
    """One rule on one server."""

    server: NamedServer
    scan: Scan
    live: Outcome
    masked: MaskedRun
    # Why a request was not sent, and why the server's silence proves nothing. Neither quotes the server.
    refusal: str | None
    lack_of_answer: str | None

    @property
    def is_changed_by_mask(self) -> bool:
        return not self.masked.is_whole or course(self.masked.outcome) != course(self.live)

    @property
    def banner(self) -> str:
        """The software that the Server header names, if it is plain."""
        named = (
            first_header(answer.headers, "Server") for _, answer in self.masked.outcome.exchanges if answer
        )
        return next(
            (name.decode() for name in named if re.fullmatch(rb"[A-Za-z-]{1,30}/[0-9.]{1,20}", name)), ""
        )


class Bench:
    """Making one contacts every server, and raises `ServerError` if one cannot be reached."""

    def __init__(self, servers: Sequence[NamedServer]) -> None:
        self._addresses = {server: _address_of(server) for server in servers}
        self._allowance = Allowance("this task", TASK_REQUESTS, TASK_SECONDS, TASK_BYTES)
        self.secrets = Secrets()

    def run(self, rule: ir.Rule, may_write: bool) -> list[Run]:
        """On every server. Raises `UnfitError`, and `ServerError` for a server that has gone away."""
        try:
            with effort.ceiling(EFFORT * len(self._addresses)):
                real = [self._run_on(server, rule, may_write) for server in self._addresses]
                # Only now are the secrets of all the servers known.
                return [
                    run._replace(masked=masked_run(rule, run.live, run.scan, self.secrets)) for run in real
                ]
        except effort.EffortError:
            raise UnfitError(TOO_MUCH_WORK) from None
        except EvaluationError:
            raise UnfitError("A value grew too large on the servers' answers. Capture less.") from None

    def _run_on(self, server: NamedServer, rule: ir.Rule, may_write: bool) -> Run:
        holder = f"one draft or probe (at most {RUN_REQUESTS} requests and {RUN_SECONDS}s on a server)"
        allowances = [self._allowance, Allowance(holder, RUN_REQUESTS, RUN_SECONDS, RUN_BYTES)]
        address = self._addresses[server]
        # With the seed of tests, a recording replays, and a cached conversation is found again.
        scan = Scan(server.scan_url)
        with closing(ConfinedServer(server.url, address, allowances, may_write)) as confined:
            live = evaluate(rule, confined, scan)
            outage = None if live.fired else _outage(live, confined, server)
        self.secrets.learn(live.exchanges)
        attempts = list(attempts_of(live))
        is_answered = attempts and all(_is_answered(each, confined.declined_handshake) for each in attempts)
        if not is_answered and not confined.refusal:
            _address_of(server, address)
        nothing_yet = MaskedRun(Outcome([], [], {}), False)
        lack_of_answer = outage if is_answered else confined.failure
        return Run(server, scan, live, nothing_yet, confined.refusal, lack_of_answer)


def observations(runs: Sequence[Run]) -> str:
    """The answers to a few requests: first those on which the servers disagree, and of them the last."""
    groups: dict[object, list[answers.Shown]] = {}
    for run in runs:
        for place, shown in _shown_exchanges(run):
            groups.setdefault(place, []).append(shown)
    every = list(groups.values())
    ranked = sorted(range(len(every)), key=lambda at: (_disagree(every[at], len(runs)), at), reverse=True)
    chosen = sorted(ranked[:_REQUESTS_SHOWN])
    lines = [line for at in chosen for line in answers.compared(every[at], _BODY_ROOM // len(chosen))]
    if len(every) > len(chosen):
        lines.append(f"… and the answers to {len(every) - len(chosen)} more")
    for run in runs:
        if not run.masked.is_whole:
            lines.append(f"Later answers of {run.server.label} are withheld, since they depend on a secret.")
    return "\n".join([answers.HEADING, *lines]) if lines else ""


def _shown_exchanges(run: Run) -> Iterator[tuple[object, answers.Shown]]:
    """Each with its place in the rule, which is the same on every server."""
    rounds: dict[str, int] = {}
    is_cut_short = run.refusal or not run.masked.is_whole
    for step in run.masked.outcome.steps:
        name = step.run.step.name
        for attempt in step.attempts:
            rounds[name] = rounds.get(name, 0) + 1
            for hop, (request, answer) in enumerate(attempt.exchanges):
                if answer or not is_cut_short:
                    yield (name, rounds[name], hop), answers.Shown(run.server, request, answer)


def _disagree(shown: Sequence[answers.Shown], servers: int) -> bool:
    gists = {each.answer and (each.answer.status, each.answer.body) for each in shown}
    return len(gists) > 1 or len(shown) < servers


def _is_answered(attempt: Attempt, declined_handshake: bool) -> bool:
    if not attempt.exchanges:
        return False
    match attempt.exchanges[0].request:
        case TcpMessage():
            # A peer may hang up on what it does not like, but it must have said something.
            return any(answer and answer.body for _, answer in attempt.exchanges)
        case TlsMessage():
            return declined_handshake or not attempt.unanswered
    return not attempt.unanswered


def _outage(live: Outcome, confined: ConfinedServer, server: NamedServer) -> str | None:
    """A fix may give one page such a status too. It is an outage if the front page has it as well."""
    if not any(answer and answer.status in _OUT_OF_SERVICE for _, answer in live.exchanges):
        return None
    url = parse_url(server.scan_url)
    front_page = url.path.removesuffix(b"/") + b"/"
    answer = confined(HttpMessage("GET", front_page, (("Host", url.host.encode()),), origin=url.origin))
    if answer and answer.status in _OUT_OF_SERVICE:
        return f"even its front page has the status {answer.status}, so it is out of service"
    return None


def _address_of(server: NamedServer, known: str | None = None) -> str:
    try:
        return reach(server.url._replace(hostname=known) if known else server.url)
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise ServerError(f"cannot reach the {server.kind} server {server.address}: {cause}") from None
