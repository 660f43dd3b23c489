"""Diagnostics as SARIF 2.1.0 and as GitHub workflow commands."""

import json
from collections.abc import Callable, Sequence
from pathlib import PurePath
from urllib.parse import quote

from policyql.diagnostics.catalog import entries
from policyql.diagnostics.model import Diagnostic, Label
from policyql.diagnostics.render import escape_controls

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_SPECIAL = "%\r\n"


def sarif(
    diagnostics: Sequence[Diagnostic], version: str, explain: Callable[[str], str | None] = lambda code: None
) -> str:
    """`explain` gives the text for a code that is not in the catalogue, such as a plug-in's."""
    codes = sorted({found.code for found in diagnostics})
    rules = [_sarif_rule(code, explain) for code in codes]
    run = {
        "tool": {"driver": {"name": "PolicyQL", "version": version, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(found, codes.index(found.code)) for found in diagnostics],
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _sarif_rule(code: str, explain: Callable[[str], str | None]) -> dict[str, object]:
    if entry := entries().get(code):
        summary, text = entry.summary, entry.explanation.strip()
    elif text := (explain(code) or "").strip():
        summary = text.partition("\n")[0]
    else:
        return {"id": code}
    explanation = _sarif_message(text)
    return {
        "id": code,
        "shortDescription": _sarif_message(summary),
        "fullDescription": explanation,
        "help": explanation,
    }


def _sarif_result(found: Diagnostic, rule_index: int) -> dict[str, object]:
    result = {
        "ruleId": found.code,
        "ruleIndex": rule_index,
        "level": found.severity,
        "message": _sarif_message(_message(found)),
        "locations": [_sarif_location(found.label)],
    }
    if found.related:
        result["relatedLocations"] = [
            {"id": number, "message": _sarif_message(label.message)} | _sarif_location(label)
            for number, label in enumerate(found.related)
        ]
    return result


def _sarif_location(found: Label) -> dict[str, object]:
    path = PurePath(found.file)
    uri = quote(path.as_posix(), errors="surrogateescape")
    region = {
        "startLine": found.line,
        "startColumn": found.column,
        "endLine": found.end_line,
        "endColumn": found.end_column,
    }
    artifact = {"uri": f"file:///{uri.lstrip('/')}" if path.is_absolute() else uri}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _sarif_message(text: str) -> dict[str, str]:
    """A single brace would start a placeholder (section 3.11.5 of the specification)."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def github_annotations(diagnostics: Sequence[Diagnostic]) -> str:
    return "".join(map(_annotation, diagnostics))


def _annotation(found: Diagnostic) -> str:
    properties = {"file": found.file, "line": found.line, "endLine": found.end_line}
    if found.line == found.end_line:
        properties |= {"col": found.column, "endColumn": found.end_column}
    properties["title"] = found.code
    # An annotation has only one place.
    elsewhere = [label for label in found.related if label.file != found.file]
    message = "\n".join(
        [_message(found), *(f"{each.message}: {each.file}:{each.line}" for each in elsewhere)]
    )
    listed = ",".join(f"{key}={_escape(str(value), _SPECIAL + ':,')}" for key, value in properties.items())
    return f"::{_GITHUB_LEVELS[found.severity]} {listed}::{_escape(message, _SPECIAL)}\n"


def _escape(text: str, special: str) -> str:
    text = escape_controls(text, keep=special)
    return "".join(f"%{ord(character):02X}" if character in special else character for character in text)


def _message(found: Diagnostic) -> str:
    return f"{found.message}\nhelp: {found.help}" if found.help else found.message
