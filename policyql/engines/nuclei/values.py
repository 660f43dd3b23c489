"""Reads reported captures back out of a finding, where each stands as `name=text`."""

from collections.abc import Mapping

from policyql import ir
from policyql.engines.nuclei.batch import BatchResult
from policyql.functions.numbers import to_int
from policyql.functions.patterns import valid_text


def as_shown(value: ir.Value) -> str:
    """A value as a scanner's JSON holds it, which cannot tell one invalid UTF-8 byte from another."""
    return valid_text(value) if isinstance(value, bytes) else str(value).lower()


def shown_by(result: BatchResult) -> dict[str, str]:
    return {name: text for name, _, text in (entry.partition("=") for entry in result.extracted)}


def reported_by(result: BatchResult, rule: ir.Rule, predicted: Mapping[str, ir.Value]) -> dict[str, ir.Value]:
    """`predicted` restores the bytes that JSON lost, and only where it shows as what nuclei printed."""
    shown = shown_by(result)
    values: dict[str, ir.Value] = {}
    for variable in rule.reported:
        name, text = variable.name, shown.get(variable.name)
        if name in predicted and as_shown(predicted[name]) == text:
            values[name] = predicted[name]
        elif text is not None:
            values[name] = _read(text, variable.type)
    return values


def _read(text: str, kind: ir.Type) -> ir.Value:
    if kind is ir.Type.BOOL:
        return text == "true"
    return to_int(text.encode()) if kind in (ir.Type.INT, ir.Type.DURATION) else text.encode()
