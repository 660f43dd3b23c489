"""Reads reported values back out of the findings that nuclei printed.

A value stands as `name=text`, or as the text alone if it is bare; a list has one entry for each item. That
loses invalid UTF-8, the order and repeats of a list, and which bare value is which. The evaluator's own
finding restores these, but only where it shows as what nuclei printed. A value of `report meta`
stands apart, under its key.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from policyql import ir
from policyql.diagnostics import quoted
from policyql.engines.nuclei.batch import BatchResult, PrintedFinding
from policyql.evaluator.trace import Found, texts_of
from policyql.functions.numbers import to_int
from policyql.functions.patterns import valid_text


def as_shown(value: ir.Value) -> str:
    """A value as a scanner's JSON holds it, which cannot tell one invalid UTF-8 byte from another."""
    return valid_text(value) if isinstance(value, bytes) else str(value).lower()


def shown_by(result: BatchResult) -> dict[str, str]:
    """The text of each name, for a result with one finding and no list or bare value."""
    return {name: text for name, _, text in (entry.partition("=") for entry in result.extracted)}


def described(result: BatchResult, most: int | None = None) -> str:
    """The values and the meta of all findings, for a message. Empty if there are none."""
    meta = [f"{key}={text}" for finding in result.printed for key, text in finding.meta]
    values, entries = (", ".join(map(quoted, texts[:most])) for texts in (result.extracted, meta))
    return f"{values or 'no value'}, with the meta {entries}" if meta else values


def found_by(result: BatchResult, rule: ir.Rule, predicted: Sequence[Found]) -> list[Found]:
    """nuclei's findings, with typed values, as the evaluator would give them."""
    unclaimed = list(predicted)
    findings = []
    for printed in result.printed:
        namesakes = [each for each in unclaimed if each.name == printed.name]
        twin = next((each for each in namesakes if shows_as(each, printed)), None)
        if twin:
            unclaimed.remove(twin)
        found = twin or _read_finding(printed, rule, namesakes[0].reported if namesakes else {})
        findings.append(found._replace(title=printed.title, severity=printed.severity))
    return findings


def shows_as(found: Found, printed: PrintedFinding) -> bool:
    """Keys of meta that the rule does not report are passed over: no `expect` can read them."""
    has_evidence = set(map(valid_text, found.evidence)) == set(printed.evidence)
    meta, wanted = dict(printed.meta), found.meta
    return has_evidence and all(
        meta.get(key, "") == valid_text(wanted.get(key, b"")) for _, key in found.meta_keys
    )


def _read_finding(printed: PrintedFinding, rule: ir.Rule, predicted: Mapping[str, ir.Value]) -> Found:
    blocks = [block for block in rule.findings if block.name == printed.name]
    variables = [*rule.reported, *(variable for block in blocks for variable in block.reported)]
    types = {variable.name: variable.type for variable in variables}
    bare = (*rule.bare, *(name for block in blocks for name in block.bare))
    expected = {name: set(map(valid_text, texts_of(value))) for name, value in predicted.items()}
    texts: defaultdict[str, list[str]] = defaultdict(list)
    strays = []
    for entry in printed.evidence:
        name, has_name, text = entry.partition("=")
        if owners := [each for each in bare if entry in expected.get(each, ())]:
            for owner in owners:
                texts[owner].append(entry)
        elif has_name and name in types and name not in bare:
            texts[name].append(text)
        else:
            strays.append(entry)
    for entry in strays:
        if owner := next((each for each in bare if types[each] is ir.Type.LIST or each not in texts), ""):
            texts[owner].append(entry)
    meta = dict(printed.meta)
    texts.update({name: [meta[key]] for name, key in rule.meta if key in meta})
    reported = {
        name: predicted[name] if set(shown) == expected.get(name) else _typed(shown, types[name])
        for name, shown in texts.items()
    }
    return Found(printed.name, printed.title, printed.severity, reported, bare, rule.meta)


def _typed(texts: list[str], kind: ir.Type) -> ir.Value:
    if kind is ir.Type.LIST:
        return tuple(text.encode() for text in texts)
    text = texts[-1]
    if kind is ir.Type.BOOL:
        return text == "true"
    return to_int(text.encode()) if kind in (ir.Type.INT, ir.Type.DURATION) else text.encode()
