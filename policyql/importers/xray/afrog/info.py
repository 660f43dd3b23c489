"""A PoC's `info`."""

import re

from policyql.importers.rules.draft import RuleDraft
from policyql.importers.rules.info import InfoBuilder, entries_of, is_text_list
from policyql.importers.yaml.document import Scalar, Value, YamlMapping
from policyql.ir.rule import SEVERITIES
from policyql.syntax import nodes

# For each key that holds a list: the rule's field, and what separates the items if they are one string.
_LISTS = {
    "reference": ("references", r"\n"),
    "tags": ("tags", ","),
    "cve-id": ("cve", ","),
    "cwe-id": ("cwe", ","),
}
_TEXTS = {"solutions": "remediation", "cvss-metrics": "cvss"}


def read_info(document: YamlMapping, draft: RuleDraft) -> list[nodes.Item]:
    written, identity = document.mapping("info"), document.required("id")
    info = InfoBuilder(identity.text, identity.span, document.span_of("info"))
    info.set_list(
        "cve", [(cve.upper(), identity.span) for cve in re.findall(r"(?i)cve-\d{4}-\d{4,}", identity.text)]
    )
    _read_fields(written, info)
    if "requires" in written:
        message = "the rule runs on every target, where afrog may first ask for these fingerprints"
        draft.note_risk(written.span_of("requires"), message, "on a target that lacks them")
    return info.items()


def _read_fields(written: YamlMapping, info: InfoBuilder) -> None:
    for key, value in written.values.items():
        if key == "classification" and isinstance(value, YamlMapping):
            _read_fields(value, info)
        elif not _read_field(written, key, value, info):
            info.keep(key, value)


def _read_field(written: YamlMapping, key: str, value: Value, info: InfoBuilder) -> bool:
    """Sets the rule's field for a key. False if there is none, or if the value does not fit it."""
    if key in _LISTS and is_text_list(value):
        field, separator = _LISTS[key]
        entries = entries_of(written, key, separator)
        info.set_list(
            field, [(text.upper() if key.endswith("-id") else text, span) for text, span in entries]
        )
    elif not isinstance(value, Scalar):
        return False
    elif key in _TEXTS:
        info.set_text(_TEXTS[key], value.text, value.span)
    elif key == "author":
        info.set_line(key, value.text, value.span)
    elif key == "severity" and value.text.strip().lower() in SEVERITIES:
        info.set_severity(value.text.strip().lower(), value.span)
    elif key == "cvss-score":
        return info.set_score("cvss_score", value, 10)
    else:
        return info.set_prose(key, value)
    return True
