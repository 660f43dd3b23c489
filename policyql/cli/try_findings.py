"""How `policyql try` shows its findings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import Found
from policyql.testing.spelling import escaped, show

_REPORTED_BYTES = 4096


class ShownFinding(NamedTuple):
    """Its fields are those of the JSON output."""

    name: str | None
    title: str
    severity: str
    reported: dict[str, str | list[str]]


def shown_finding(found: Found, rule: ir.Rule) -> ShownFinding:
    # Two findings may each have a capture of one name, but only a duration's text depends on its type.
    own = [variable for each in rule.findings if each.name == found.name for variable in each.reported]
    durations = {variable.name for variable in (*rule.reported, *own) if variable.type is ir.Type.DURATION}
    reported = {name: _text(value, name in durations) for name, value in found.reported.items()}
    return ShownFinding(found.name, found.title, found.severity, reported)


def finding_lines(findings: Sequence[ShownFinding]) -> Iterator[str]:
    """A lone finding with no name is the rule's own, and needs no heading."""
    for finding in findings:
        has_heading = finding.name is not None or len(findings) > 1
        if has_heading:
            yield f"  {finding.name or 'finding'} ({finding.severity})"
        indent = "    " if has_heading else "  "
        for name, value in finding.reported.items():
            yield from (f"{indent}{name}: {text}" for text in (value if isinstance(value, list) else [value]))


def _text(value: ir.Value, is_duration: bool) -> str | list[str]:
    if isinstance(value, tuple):
        return [escaped(item, _REPORTED_BYTES) for item in value]
    if isinstance(value, bytes):
        return escaped(value, _REPORTED_BYTES)
    return show(value, ir.Type.DURATION if is_duration else None)
