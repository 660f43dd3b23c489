"""A PoC's name, and the `detail` that xray shows with a finding."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from policyql import ir
from policyql.backends.target import Document
from policyql.backends.xray_metadata import REPORTED, Path, Scalar, path_of

Entry: TypeAlias = Scalar | tuple[Scalar, ...]

_PLACEHOLDER = r"\{\{(\w+)\}\}"
# Keys that mean something to xray or to readers of our output, and those that xray reserves.
_RESERVED = (
    "name", "author", "links", "description", "impact", "remediation", "tags", "intrusive", "warning",
    "vulnerability", "fingerprint", "username", "password",
)  # fmt: skip


def file_stem(rule: ir.Rule) -> str:
    return rule.id.lower().replace("_", "-")


def names_in_detail(rule: ir.Rule) -> list[str]:
    """The inputs, lets and reported captures that `xray.` metadata shows with `{{name}}`."""
    if not rule.info.metadata:
        return []
    captured = {capture.name for run in rule.runs if not run.negated for capture in run.step.captures}
    known = captured.intersection(shown.name for shown in rule.reported)
    known.update((given.name for given in rule.inputs), (let.name for let in rule.lets))
    placed, _ = _sort_metadata(rule.info)
    named = (name for value in placed.values() for name in re.findall(_PLACEHOLDER, str(value)))
    return [name for name in dict.fromkeys(named) if name in known]


def literal_metadata(rule: ir.Rule) -> list[str]:
    """The metadata's keys and values, without the placeholders that are meant to be filled in."""
    if not rule.info.metadata:
        return []
    placed, flat = _sort_metadata(rule.info)
    blanks = dict.fromkeys(names_in_detail(rule), "")
    return [
        *(f"{key} {value}" for key, value in flat.items()),
        *(f"{path} {_replace_placeholders(value, blanks)}" for path, value in placed.items()),
    ]


def lower_detail(
    info: ir.Info, finding: ir.Finding | None, reported: Mapping[str, str], named: Mapping[str, str | None]
) -> Document:
    """`reported` gives the variable for each name that is shown, and `named` for `names_in_detail`.

    A name that the PoC never sets has None.
    """
    info = finding.info(info) if finding else info
    vulnerability = {
        "level": "" if info.severity == "unknown" else info.severity,
        "cve": ", ".join(info.cve),
        "cwe": ", ".join(info.cwe),
        "cvss": info.cvss,
        **_scores(info),
    } | {REPORTED + name: _placeholder(variable) for name, variable in reported.items()}
    described = {
        "name": info.name,
        "finding": finding.name if finding else "",
        "author": info.author,
        "links": list(info.references),
        "description": info.description,
        "impact": info.impact,
        "remediation": info.remediation,
        "tags": ", ".join(info.tags),
        "intrusive": info.intrusive,
        "warning": "This check is intrusive: it may change the target." if info.intrusive else "",
        "vulnerability": {key: value for key, value in vulnerability.items() if value},
    }
    detail: Document = {key: value for key, value in described.items() if value}
    placed, flat = _sort_metadata(info, _places_of(finding))
    placeholders = {name: _placeholder(variable) if variable else "" for name, variable in named.items()}
    for (*parents, last), value in placed.items():
        branch: dict[Any, Any] = detail
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = _replace_placeholders(value, placeholders)
    for key, value in flat.items():
        while key in detail or key in _RESERVED or key.startswith(REPORTED):
            key = f"metadata_{key}"
        detail[key] = list(map(_as_text, value)) if isinstance(value, tuple) else _as_text(value)
    return {key: _with_lists(value) for key, value in detail.items()}


def _scores(info: ir.Info) -> dict[str, str]:
    scores = {
        "cvss_score": info.cvss_score,
        "epss_score": info.epss_score,
        "epss_percentile": info.epss_percentile,
    }
    return {name: str(score) for name, score in scores.items() if score is not None}


def _places_of(finding: ir.Finding | None) -> list[Path]:
    """The places in `detail` that the finding fills itself."""
    if finding is None:
        return []
    texts = {"name": finding.title, "description": finding.description, "remediation": finding.remediation}
    return [("finding",), *((key,) for key, text in texts.items() if text)]


def _as_text(value: Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _sort_metadata(info: ir.Info, taken: Iterable[Path] = ()) -> tuple[dict[Path, Entry], dict[str, Entry]]:
    """The entries whose key spells a place in `detail`, and the others. Of two that clash, the first wins."""
    placed: dict[Path, Entry] = {}
    flat: dict[str, Entry] = {}
    # Whether each place holds a map (`str`), a list (`int`) or a value (None).
    containers: dict[Path, type | None] = dict.fromkeys(taken)
    containers.update({("vulnerability", name): None for name in _scores(info)})
    for key, value in info.metadata:
        path = path_of(key, value) or ()
        wanted = {path[:depth]: type(path[depth]) for depth in range(1, len(path))}
        fits = all(containers.get(parent, kind) is kind for parent, kind in wanted.items())
        if path and fits and path not in containers:
            containers.update({**wanted, path: None})
            placed[path] = value
        else:
            flat[key] = value
    return placed, flat


def _with_lists(value: object) -> object:
    """A map whose keys are positions becomes a list."""
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, int) for key in value):
        return [_with_lists(value[position]) for position in sorted(value)]
    return {key: _with_lists(inner) for key, inner in value.items()}


def _placeholder(variable: str) -> str:
    return "{{" + variable + "}}"


def _replace_placeholders(value: Entry, replacements: Mapping[str, str]) -> object:
    if isinstance(value, tuple):
        return [_replace_placeholders(item, replacements) for item in value]
    if not isinstance(value, str):
        return value
    return re.sub(_PLACEHOLDER, lambda found: replacements.get(found[1], found[0]), value)
