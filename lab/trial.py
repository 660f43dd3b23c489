"""Tries one product: starts its instances, scans them, judges the findings and makes the recordings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from lab import isolation
from lab.address import Address, is_listening
from lab.declaration import Instance, Product
from lab.errors import LabError
from lab.judging import Fault, faults_of
from lab.library import PATHS, analysis_of
from lab.proofs import Recorded, declared
from lab.recording import test_block
from lab.sandbox import Sandbox
from lab.scanning import Result, sweep
from policyql.testing.narration import narrate


class Running(NamedTuple):
    instance: Instance
    sandbox: Sandbox
    address: Address


@dataclass
class Trial:
    # By the instance's state.
    faults: dict[str, list[Fault]] = field(default_factory=lambda: defaultdict(list))
    # The test blocks for each rule.
    recordings: dict[str, dict[Recorded, str]] = field(default_factory=lambda: defaultdict(dict))
    traces: dict[tuple[str, str], list[str]] = field(default_factory=dict)


@contextmanager
def running(product: Product) -> Iterator[list[Running]]:
    """All instances run at once, so that one scan covers them."""

    def start(instance: Instance, sandbox: Sandbox) -> Running:
        try:
            return Running(instance, sandbox, (instance.start or product.start)(sandbox))
        except LabError as error:
            raise LabError(f"{instance.state}: {error}") from None

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        sandboxes = [
            stack.enter_context(
                closing(Sandbox([product.source_of(each), *product.needs], each.state, bool(each.fires)))
            )
            for each in product.instances
        ]
        yield list(pool.map(start, product.instances, sandboxes))


def try_product(product: Product, rules: Sequence[str], is_isolated: bool) -> Trial:
    if unknown := [
        rule for each in product.instances for rule in product.verdicts(each) if rule not in PATHS
    ]:
        raise LabError(f"the library has no rule {unknown[0]}")
    if not is_isolated and (product.listens_everywhere or any(each.overlays() for each in product.sources)):
        raise LabError("it runs only in namespaces of its own, which this machine does not allow")
    trial = Trial()
    with running(product) as instances:
        if is_isolated and not product.listens_everywhere and (ports := isolation.ports_beyond_loopback()):
            raise LabError(f"it listens beyond loopback, on {ports}; bind it, or say `listens_everywhere`")
        results = sweep([each.address for each in instances], rules, product.rules)
        for each in instances:
            if not is_listening(each.address.port):
                # The silence of a dead server proves nothing.
                raise LabError(f"{each.instance.state}: it ended in the scan:{each.sandbox.last_output()}")
            for rule, result in results[each.address].items():
                _judge_and_record(product, each, rule, result, trial)
    return trial


def _judge_and_record(product: Product, running: Running, rule: str, result: Result, trial: Trial) -> None:
    instance, sandbox, address = running
    faults = faults_of(product, instance, address, rule, result)
    fires = product.verdicts(instance).get(rule)
    if fires is not None and not faults:
        head = declared(product, instance, fires)
        try:
            trial.recordings[rule][head] = test_block(rule, result.outcome, address, sandbox.folder, head)
        except LabError as error:
            faults.append(Fault("not recorded", rule, str(error)))
    if faults or fires is not None:
        trial.traces[instance.state, rule] = narrate(result.outcome, analysis_of(rule).sources)
    trial.faults[instance.state] += faults
