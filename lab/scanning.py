"""Runs the whole library on instances, with the evaluator and with nuclei."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from lab.address import HOST, HOST_NAME, Address
from lab.errors import LabError
from lab.library import analysis_of, rule_named, step_kinds
from lab.relay import impatient_relay
from policyql.engines.live.server import LiveServer
from policyql.engines.nuclei.process import run_offline
from policyql.evaluator import EvaluationError, Outcome, Scan, evaluate
from policyql.evaluator.http.urls import parse_url

_SECONDS_PER_RULE = 120
# A small web server drops connections if it gets many at once. Relayed rules spend their time waiting.
_AT_ONCE_DIRECTLY, _AT_ONCE_BY_RELAY = 6, 64


class Finding(NamedTuple):
    # Empty unless it comes from a `finding` block.
    name: str
    # Such as `path=/info.php release=8.2.1`, in alphabetical order.
    evidence: str


class Result(NamedTuple):
    """One rule on one instance."""

    outcome: Outcome
    on_nuclei: list[Finding]

    @property
    def on_evaluator(self) -> list[Finding]:
        return [
            _finding(found.name, [text.decode(errors="replace") for text in found.evidence])
            for found in self.outcome.findings
        ]


Results: TypeAlias = dict[Address, dict[str, Result]]


def nuclei_program() -> Path:
    built = Path.home() / ".cache" / "policyql" / "bin" / "nuclei"
    if found := shutil.which(built) or shutil.which("nuclei"):
        return Path(found)
    raise LabError("nuclei is missing: run tests/engines/install, which needs Go")


def sweep(addresses: Sequence[Address], rules: Sequence[str], own: Collection[str]) -> Results:
    """Scans in three rounds, so that the rules which can only wait neither take long nor disturb the others.

    1. Directly: the product's `own` rules, and the http and tls rules if it speaks those.
    2. Through a relay that soon hangs up: other products' tcp rules, if it is a tcp service.
    3. Through one that hangs up sooner: the rules for protocols that it does not speak.
    """
    results: Results = {address: {} for address in addresses}
    for protocol in dict.fromkeys(address.protocol for address in addresses):
        alike = [address for address in addresses if address.protocol == protocol]
        fitting = [rule for rule in rules if step_kinds(rule) & alike[0].step_kinds]
        direct = [rule for rule in fitting if rule in own or "tcp" not in step_kinds(rule)]
        _scan({address: address for address in alike}, direct, _AT_ONCE_DIRECTLY, results)
        _scan_by_relay(alike, [rule for rule in fitting if rule not in direct], 1.5, results)
        _scan_by_relay(alike, [rule for rule in rules if rule not in fitting], 0.5, results)
    return results


def _scan_by_relay(
    addresses: Sequence[Address], rules: Sequence[str], seconds: float, results: Results
) -> None:
    with ExitStack() as relays:
        routes = {
            address: address._replace(port=relays.enter_context(impatient_relay(address.port, seconds)))
            for address in addresses
        }
        _scan(routes, rules, _AT_ONCE_BY_RELAY, results)


def _scan(routes: Mapping[Address, Address], rules: Sequence[str], at_once: int, results: Results) -> None:
    """`routes` says by which address each instance is reached."""
    if not rules:
        return
    with ThreadPoolExecutor(1 + at_once * len(routes)) as pool:
        on_nuclei = pool.submit(_run_nuclei, list(routes.values()), rules, at_once)
        outcomes = {
            (address, rule): pool.submit(_evaluate, rule, route)
            for rule in rules
            for address, route in routes.items()
        }
    for (address, rule), outcome in outcomes.items():
        results[address][rule] = Result(outcome.result(), on_nuclei.result()[routes[address].port, rule])


def _evaluate(rule: str, address: Address) -> Outcome:
    try:
        with closing(LiveServer(parse_url(address.url), _SECONDS_PER_RULE, HOST)) as server:
            return evaluate(rule_named(rule), server, Scan(address.url))
    except EvaluationError as error:
        raise LabError(f"{rule}: {error}") from None


def _run_nuclei(
    addresses: Sequence[Address], rules: Sequence[str], at_once: int
) -> dict[tuple[int, str], list[Finding]]:
    """One ordinary scan, as a user would run it. Gives the findings by port and rule."""
    outputs = {
        f"{rule}.{number}.yaml": output
        for rule in rules
        for number, output in enumerate(analysis_of(rule).outputs)
    }
    files = {name: output.text for name, output in outputs.items()}
    # nuclei's own default of one retry: without it, a busy machine now and then loses a finding.
    options = ["-t", ",".join(files), "-c", str(at_once), "-pc", "1", "-retries", "1"]
    targets = [address.url for address in addresses]
    lines, log = run_offline(nuclei_program(), files, targets, options, alias=HOST_NAME)
    if f"Templates loaded for current scan: {len(files)}\n" not in log:
        raise LabError(f"nuclei did not load all {len(files)} templates:\n{log[:2000]}")
    findings = defaultdict(list)
    for line in lines:
        rule = outputs[Path(line["template-path"]).name].rule_id
        findings[int(line["port"]), rule].append(
            _finding(_name_in(line, rule), line.get("extracted-results"))
        )
    return findings


def _name_in(line: Mapping[str, Any], rule: str) -> str | None:
    names = (line.get("matcher-name"), line.get("extractor-name"))
    return next((each.name for each in rule_named(rule).findings if each.name in names), None)


def _finding(name: str | None, evidence: Sequence[str] | None) -> Finding:
    return Finding(name or "", " ".join(sorted(evidence or [])))
