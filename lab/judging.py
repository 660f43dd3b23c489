"""Compares what the scanners found on an instance with what its declaration expects."""

import re
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from typing import Literal, NamedTuple

from lab.address import Address
from lab.cross_checks import all_cross_checks
from lab.declaration import Instance, Product
from lab.scanning import Finding, Result


class Fault(NamedTuple):
    kind: Literal["wrong finding", "missed", "wrong evidence", "scanners differ", "not recorded"]
    rule: str
    detail: str


def faults_of(
    product: Product, instance: Instance, address: Address, rule: str, result: Result
) -> list[Fault]:
    findings = sorted({*result.on_evaluator, *result.on_nuclei})
    must_fire = product.verdicts(instance).get(rule)
    faults = []
    # Evidence is not compared, since it may hold a random value or a counter.
    if _names(result.on_evaluator) != _names(result.on_nuclei):
        both = f"the evaluator gave {_shown(result.on_evaluator)}, and nuclei {_shown(result.on_nuclei)}"
        faults.append(Fault("scanners differ", rule, both))
    if must_fire and not findings:
        faults.append(Fault("missed", rule, "it should fire"))
    elif must_fire:
        faults += _evidence_faults(instance, rule, findings)
    elif must_fire is False or rule not in instance.also:
        # A rule that the instance is declared to be secured against gets no second opinion.
        wrong = [each for each in findings if must_fire is False or not _is_confirmed(address, rule, each)]
        faults += [Fault("wrong finding", rule, _shown(wrong))] if wrong else []
    return faults


def _evidence_faults(instance: Instance, rule: str, findings: list[Finding]) -> Iterator[Fault]:
    pattern = instance.fires[rule] if isinstance(instance.fires, Mapping) else ".*"
    if unfit := [each for each in findings if not re.fullmatch(pattern, each.evidence, re.DOTALL)]:
        yield Fault("wrong evidence", rule, f"{_shown(unfit)} does not match `{pattern}`")


def _is_confirmed(address: Address, rule: str, finding: Finding) -> bool:
    check = all_cross_checks().get(rule)
    try:
        return bool(check and check.holds(address, finding.name))
    except (OSError, HTTPException, ValueError, LookupError):
        return False


def _names(findings: list[Finding]) -> list[str]:
    return sorted(finding.name for finding in findings)


def _shown(findings: list[Finding]) -> str:
    return "; ".join(" ".join(each).strip() or "a finding" for each in findings) or "nothing"
