"""The names under which a PoC reports: a fingerprint's products, or the `finding` of a compiled rule."""

import re

from policyql.importers.rules.draft import Condition, DraftFinding, DraftStep, RuleDraft
from policyql.importers.values import terms
from policyql.importers.xray.cel import PLACEHOLDER
from policyql.importers.yaml.document import Scalar, YamlMapping, to_bytes


def add_findings(detail: YamlMapping, condition: Condition, draft: RuleDraft) -> bool:
    """Puts the findings in steps by way of which the rule fires. Returns whether it has any."""
    named = _names_and_versions(detail)
    steps = _deciding_steps(condition)
    if named and not steps:
        message = "the finding has no name: the PoC can report although no rule matches"
        draft.note_finding(named[0][0].span, message, "wherever a name is printed")
    for step in steps:
        for name, version in named:
            values = []
            if version:
                text = terms.text(to_bytes(version.text), version.span)
                values.append(terms.capture("release", text, step.number, version.span))
            step.findings.append(DraftFinding(name.text, terms.TRUE, tuple(values), name.span))
    return bool(named and steps)


def _names_and_versions(detail: YamlMapping) -> list[tuple[Scalar, Scalar | None]]:
    """A version that shows a variable is not among them, since the rule reports that variable."""
    if name := _constant(detail, "finding"):
        return [(name, None)]
    fingerprint = detail.values.get("fingerprint")
    # Beside a vulnerability, a fingerprint only describes the target.
    if not isinstance(fingerprint, YamlMapping) or "vulnerability" in detail:
        return []
    products = [each for each in (fingerprint, *fingerprint.listed("infos")) if isinstance(each, YamlMapping)]
    return [(name, _constant(each, "version")) for each in products if (name := _constant(each, "name"))]


def _constant(mapping: YamlMapping, key: str) -> Scalar | None:
    value = mapping.values.get(key)
    if isinstance(value, Scalar) and value.text.strip() and not re.search(PLACEHOLDER, value.text):
        return value
    return None


def _deciding_steps(condition: Condition) -> list[DraftStep]:
    """Steps of which exactly one matches whenever the condition holds. Empty if there are none such."""
    if isinstance(condition, DraftStep):
        return [] if condition.negated else [condition]
    options = [_deciding_steps(operand) for operand in condition.operands]
    if condition.operator == "and":
        return next(filter(None, reversed(options)), [])
    return [step for steps in options for step in steps] if all(options) else []
