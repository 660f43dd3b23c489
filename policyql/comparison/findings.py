"""What a finding says, in one form for the evaluator and for nuclei, and how two sets of findings differ."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from policyql import ir
from policyql.backends.nuclei.info import lower_info
from policyql.evaluator import Found
from policyql.functions.patterns import valid_text

# Metadata about the template, which the compiler writes by itself.
_BOOKKEEPING = ("max-request", "policyql-rule")
# nuclei draws the first label of a callback host anew for each request.
_CALLBACK_ID = re.compile(r"[a-z0-9]{33}\.(?:127\.0\.0\.1(?::[0-9]+)?|oob\.test)")
_LONGEST_SHOWN = 200
NOTHING = "(none)"
META = "meta"


class Printed(NamedTuple):
    """One line of nuclei's JSONL. The values are sorted, since nuclei gives them in no fixed order."""

    # The evaluator has only one kind of name, which stands here.
    matcher_name: str = ""
    extractor_name: str = ""
    values: tuple[str, ...] = ()
    severity: str = ""
    # Each entry as `key: value`.
    classification: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    # The row of payloads that matched, or what `report meta` names.
    meta: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.matcher_name or self.extractor_name


def from_jsonl(line: Mapping[str, Any]) -> Printed:
    info = line["info"]
    extracted = [_CALLBACK_ID.sub("<callback>", text) for text in line.get("extracted-results") or () if text]
    return Printed(
        line.get("matcher-name", ""),
        line.get("extractor-name", ""),
        tuple(sorted(set(extracted))),
        info.get("severity", ""),
        _entries(info.get("classification")),
        _entries(info.get("metadata")),
        _meta(line.get("meta") or {}),
    )


def from_evaluator(found: Found, rule: ir.Rule) -> Printed:
    info = lower_info(rule, rule.info, False)
    return Printed(
        found.name or "",
        "",
        tuple(sorted(set(map(valid_text, found.evidence)))),
        found.severity,
        _entries(info.get("classification")),
        _entries(info.get("metadata")),
        _meta({key: valid_text(text) for key, text in found.meta.items()}),
    )


def finding_differences(old: Sequence[Printed], new: Sequence[Printed]) -> Iterator[tuple[str, str, str]]:
    """Each thing that differs, with what only the old findings have of it, and what only the new have."""
    if sorted(old) == sorted(new):
        return
    if len(old) != len(new):
        yield "number of findings", str(len(old)), str(len(new))
    gathered = {field: (_gathered(field, old), _gathered(field, new)) for field in Printed._fields}
    differing = {field: sides for field, sides in gathered.items() if sides[0] != sides[1]}
    for field, (before, after) in differing.items():
        yield field.replace("_", "-"), _listed(before - after), _listed(after - before)
    if len(old) == len(new) and not differing:
        before, after = ({_summary(each) for each in side} for side in (old, new))
        yield "values", _listed(before - after), _listed(after - before)


def _summary(finding: Printed) -> str:
    return " ".join(filter(None, [finding.name, f"({finding.severity})", *finding.values, *finding.meta]))


def _gathered(field: str, findings: Sequence[Printed]) -> set[str]:
    """All that the findings have in that field."""
    values = [getattr(finding, field) for finding in findings]
    return {item for value in values for item in (value if isinstance(value, tuple) else [value]) if item}


def _listed(texts: set[str]) -> str:
    text = ", ".join(sorted(texts)) or NOTHING
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"


def _entries(mapping: Mapping[str, Any] | None) -> tuple[str, ...]:
    kept = [item for item in (mapping or {}).items() if item[0] not in _BOOKKEEPING and item[1] is not None]
    return tuple(sorted(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in kept))


def _meta(entries: Mapping[str, Any]) -> tuple[str, ...]:
    """nuclei may print a value that is not set as an empty one, so those are left out."""
    texts = [
        f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in entries.items() if value != ""
    ]
    return tuple(sorted(_CALLBACK_ID.sub("<callback>", text) for text in texts))
