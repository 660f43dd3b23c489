"""Runs one rule for `policyql try`, on a live server or on saved traffic."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from policyql import ir
from policyql.diagnostics import either
from policyql.evaluator import Outcome, Scan, evaluate
from policyql.evaluator.http.urls import Url
from policyql.evaluator.messages import Headers
from policyql.evaluator.scan import missing_inputs
from policyql.ir.walk import calls_to, rule_expressions
from policyql.testing.records.input_hiding import InputHider

if TYPE_CHECKING:
    from policyql.engines.live.route import Proxy
    from policyql.engines.live.server import LiveServer
    from policyql.traffic.replay import ReplayServer
    from policyql.traffic.saved import Saved

_NO_CALLBACKS = "callbacks cannot be observed here, so `called_back()` is false whatever the server does"
_STATUS_LINE = (
    "here `headers` starts with HTTP/1.1 and the usual reason phrase; nuclei sees the server's own status "
    "line, which differs"
)
_TARGETS_NAMED = 5
# A shorter word of a header's value is taken for an ordinary one, such as `Bearer` or `en`.
_SECRET_LENGTH = 8
_PUBLIC_HEADERS = ("accept", "accept-language", "content-type", "host", "origin", "referer", "user-agent")


class Setup(NamedTuple):
    """What the command line says about every run."""

    # None if the saved traffic is to tell.
    target: Url | None
    inputs: Mapping[str, bytes]
    allows_intrusive: bool
    seconds: float
    headers: Headers = ()
    proxy: "Proxy | None" = None
    # With it, nothing is contacted.
    traffic: "Sequence[Saved] | None" = None


class NotRunError(Exception):
    """The text says why the rule cannot run, and what would let it."""


class Run(NamedTuple):
    scan: Scan
    # It holds the inputs as they are, but no secret of a header from the command line.
    outcome: Outcome
    # Why answers are missing or changed.
    notices: list[str]
    # What else may make the verdict differ from a scanner's.
    warnings: list[str]


def run_rule(rule: ir.Rule, setup: Setup, *, for_recording: bool = False) -> Run:
    """Raises `NotRunError` and `EvaluationError`."""
    inputs = {each.name: setup.inputs[each.name] for each in rule.inputs if each.name in setup.inputs}
    _require_leave(rule, setup, inputs)
    target = _target_for(rule, setup, inputs)
    # With the seed of tests, a recording replays even where a random value cannot be traced to its name.
    seed = Scan().seed if for_recording else int.from_bytes(os.urandom(8))
    scan = Scan(target.origin + target.target.decode(), inputs, seed)
    with closing(_server_for(rule, scan, target, setup)) as server:
        outcome = evaluate(rule, server, scan)
    notices = list(map(InputHider(rule, outcome, scan).line, server.notices))
    if secrets := _secrets_of(setup.headers):
        hider = InputHider(rule, outcome, scan._replace(inputs=secrets))
        outcome, notices = hider.outcome(outcome), list(map(hider.line, notices))
    warnings = [_NO_CALLBACKS] if calls_to(("called_back",), *rule_expressions(rule)) else []
    if server.unusual_status_line and calls_to(("headers",), *rule_expressions(rule)):
        warnings.append(_STATUS_LINE)
    return Run(scan, outcome, notices, warnings)


def _require_leave(rule: ir.Rule, setup: Setup, inputs: dict[str, bytes]) -> None:
    if rule.info.intrusive and not setup.allows_intrusive and setup.traffic is None:
        raise NotRunError("the rule is intrusive: it may change the server. `--allow-intrusive` runs it")
    if missing := missing_inputs(rule, Scan(inputs=inputs)):
        raise NotRunError(f"the rule needs {' '.join(f'--input {name}=VALUE' for name in missing)}")


def _target_for(rule: ir.Rule, setup: Setup, inputs: dict[str, bytes]) -> Url:
    target = setup.target or _saved_target(rule, setup.traffic or (), inputs)
    if not target.is_http and any(isinstance(step.request, ir.HttpRequest) for step in rule.all_steps):
        raise NotRunError("the rule has an `http` step, so the URL must start with http:// or https://")
    return target if target.is_http else target._replace(scheme="http")


def _saved_target(rule: ir.Rule, traffic: "Sequence[Saved]", inputs: dict[str, bytes]) -> Url:
    from policyql.traffic.replay import likely_targets

    targets = likely_targets(traffic, rule, inputs)
    if not targets:
        raise NotRunError("the file holds no answer to the rule's first request")
    if len(targets) > 1:
        named = [each.origin + each.target.decode() for each in targets[:_TARGETS_NAMED]]
        raise NotRunError(
            f"the file has answers from {len(targets)} targets: give one, such as {either(named)}"
        )
    return targets[0]


def _server_for(rule: ir.Rule, scan: Scan, target: Url, setup: Setup) -> "LiveServer | ReplayServer":
    if setup.traffic is not None:
        from policyql.traffic.replay import ReplayServer

        return ReplayServer(setup.traffic, rule, scan)
    from policyql.engines.live.server import LiveServer

    return LiveServer(target, setup.seconds, headers=setup.headers, proxy=setup.proxy)


def _secrets_of(headers: Headers) -> dict[str, bytes]:
    """The long words of the headers' values, which a server may repeat. No rule's input has such a name."""
    values = b" ".join(value for name, value in headers if name.lower() not in _PUBLIC_HEADERS)
    words = values.replace(b";", b" ").replace(b"=", b" ").split()
    return {f"-H {number}": word for number, word in enumerate(words) if len(word) >= _SECRET_LENGTH}
