"""What a finding says, in one form for the evaluator and for nuclei, and how two sets of findings differ."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from policyql.importers.rules.naming import legal_name

# Metadata about the template, which the compiler writes by itself.
_BOOKKEEPING = ("max-request", "policyql-rule")


class Printed(NamedTuple):
    """One line of nuclei's JSONL. The values are sorted, since nuclei gives them in no fixed order."""

    matcher_name: str = ""
    extractor_name: str = ""
    values: tuple[str, ...] = ()
    severity: str = ""
    classification: tuple[tuple[str, str], ...] = ()
    metadata: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return self.matcher_name or self.extractor_name


def from_jsonl(line: Mapping[str, Any]) -> Printed:
    """The row of payloads counts as values: nuclei prints it under `meta`, and a rule reports it."""
    info = line["info"]
    row = [f"{legal_name(name)}={value}" for name, value in (line.get("meta") or {}).items() if value != ""]
    return Printed(
        line.get("matcher-name", ""),
        line.get("extractor-name", ""),
        tuple(sorted({*filter(None, line.get("extracted-results") or ()), *row})),
        info.get("severity", ""),
        _fields(info.get("classification") or {}),
        _fields(info.get("metadata") or {}),
    )


def finding_differences(
    old: Sequence[Printed], new: Sequence[Printed]
) -> Iterator[tuple[str, object, object]]:
    """Each thing that differs, with its old and its new value."""
    if sorted(old) == sorted(new):
        return
    if len(old) != len(new):
        yield "number of findings", len(old), len(new)
    differences = list(_field_differences(old, new))
    yield from differences
    if len(old) == len(new) and not differences:
        yield "values", *([(each.name, each.values) for each in sorted(side)] for side in (old, new))


def _field_differences(
    old: Sequence[Printed], new: Sequence[Printed]
) -> Iterator[tuple[str, object, object]]:
    for field in Printed._fields:
        before, after = (_gathered(field, side) for side in (old, new))
        if before != after and field in ("classification", "metadata"):
            yield field, dict(sorted(before - after)), dict(sorted(after - before))
        elif before != after:
            yield field.replace("_", "-"), sorted(before), sorted(after)


def _gathered(field: str, findings: Sequence[Printed]) -> set[Any]:
    """All that the findings have in that field."""
    values = [getattr(finding, field) for finding in findings]
    return {item for value in values for item in (value if isinstance(value, tuple) else [value]) if item}


def _fields(mapping: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """With `repr`, the number 1 and the text "1" stay apart."""
    kept = ((key, value) for key, value in mapping.items() if key not in _BOOKKEEPING and value is not None)
    return tuple(sorted((key, repr(value)) for key, value in kept))
