"""A template's `info`."""

import re

from policyql.diagnostics import quoted
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.rules.info import InfoBuilder, entries_of, is_text_list
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping, as_scalar
from policyql.ir.rule import SEVERITIES
from policyql.syntax import nodes

# A string of references is split at commas and line breaks, but not at a comma inside a URL.
_BETWEEN_REFERENCES = r"(?:^|\n)\s*(?:- )?|,\s*(?=(?:http|ftp)s?://)"
# For each score, the rule's field and the highest value.
_SCORES = {
    "cvss-score": ("cvss_score", 10),
    "epss-score": ("epss_score", 1),
    "epss-percentile": ("epss_percentile", 1),
}
_OTHER_NUMBER = r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+)|[-+][0-9]+"
_IN_INFO = "in its `info`"


def read_info(document: YamlMapping, draft: RuleDraft) -> list[nodes.Item]:
    written = document.mapping("info")
    identity = document.required("id")
    info = InfoBuilder(identity.text, identity.span, document.span_of("info"))
    for key, value in written.values.items():
        if key == "classification" and isinstance(value, YamlMapping):
            _read_classification(value, info)
        elif key == "metadata" and isinstance(value, YamlMapping):
            for name, item in value.values.items():
                _read_metadata(name, item, info, draft)
        elif key == "reference" and is_text_list(value):
            info.set_list("references", entries_of(written, key, _BETWEEN_REFERENCES))
        elif not _read_field(written, key, value, info):
            _keep_misfit(key, value, info)
    for key, span in info.misfits:
        draft.note_finding(span, f"this {quoted(key)} fits no field, and is kept under `metadata`", _IN_INFO)
    return info.items()


def _read_metadata(key: str, value: Value, info: InfoBuilder, draft: RuleDraft) -> None:
    if isinstance(value, Sequence) and is_text_list(value):
        info.keep_list(key, map(as_scalar, value.items), value.span)
        return
    info.keep(key, value)
    if not isinstance(value, Scalar):
        draft.note_finding(value.span, f"{quoted(key)} is nested, and becomes a key for each value", _IN_INFO)
    elif value.plain and re.fullmatch(_OTHER_NUMBER, value.text):
        draft.note_finding(value.span, f"the number {quoted(value.text)} becomes text", _IN_INFO)
    elif key == "cpe":
        draft.note_finding(value.span, "nuclei's output shows `cpe` under `classification`", _IN_INFO)


def _keep_misfit(key: str, value: Value, info: InfoBuilder) -> None:
    info.misfits.append((key, value.span))
    info.keep(key, value)


def _read_field(written: YamlMapping, key: str, value: Value, info: InfoBuilder) -> bool:
    """Sets the rule's field for a key. False if there is none, or if the value does not fit it."""
    if not is_text_list(value):
        return False
    if key == "author":
        authors = [name.strip() for name, _ in entries_of(written, key)]
        info.set_line(key, ", ".join(filter(None, authors)), value.span)
    elif key == "tags":
        tags = [(tag.strip().lower(), span) for tag, span in entries_of(written, key)]
        info.set_list(key, tags)
        if any(tag == "intrusive" for tag, _ in tags):
            info.set_intrusive(value.span)
    elif key == "severity" and isinstance(value, Scalar):
        if value.text.strip():
            info.set_severity(written.choice(key, SEVERITIES), value.span)
    else:
        return isinstance(value, Scalar) and info.set_prose(key, value)
    return True


def _read_classification(written: YamlMapping, info: InfoBuilder) -> None:
    for key, value in written.values.items():
        if key in ("cve-id", "cwe-id") and is_text_list(value):
            info.set_list(
                key.removesuffix("-id"), [(entry.upper(), span) for entry, span in entries_of(written, key)]
            )
        elif key == "cvss-metrics" and isinstance(value, Scalar):
            info.set_text("cvss", value.text, value.span)
        elif key == "cpe" and isinstance(value, Scalar):
            info.keep(key, value)
        elif not _read_score(key, value, info):
            _keep_misfit(key, value, info)


def _read_score(key: str, value: Value, info: InfoBuilder) -> bool:
    if key not in _SCORES or not isinstance(value, Scalar):
        return False
    field, highest = _SCORES[key]
    return info.set_score(field, value, highest)
