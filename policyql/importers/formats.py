"""Tells which scanner's format a YAML document is in, by its top-level keys."""

from typing import Literal

from policyql.importers.yaml.document import Sequence, Value, YamlMapping

Format = Literal["nuclei", "xray", "xray-v1", "afrog"]


def format_of(document: Value) -> Format | None:
    if not isinstance(document, YamlMapping):
        return None
    rules = document.values.get("rules")
    if "id" in document and isinstance(rules, YamlMapping):
        return "afrog"
    if "name" in document and ("groups" in document or isinstance(rules, Sequence)):
        return "xray-v1"
    if "id" in document or "info" in document:
        return "nuclei"
    return "xray" if "name" in document and rules else None
