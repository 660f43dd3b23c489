"""A template's `info`."""

from policyql.diagnostics import quoted
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.rules.info import InfoBuilder, entries_of, fits, is_text_list, metadata_value
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping, as_scalar
from policyql.importers.yaml.untyped import as_json
from policyql.ir.rule import SEVERITIES
from policyql.source import Span
from policyql.syntax import nodes

# A string of references is split at commas and line breaks, but not at a comma inside a URL.
_BETWEEN_REFERENCES = r"(?:^|\n)\s*(?:- )?|,\s*(?=(?:http|ftp)s?://)"
# For each score, the rule's field and the highest value.
_SCORES = {
    "cvss-score": ("cvss_score", 10),
    "epss-score": ("epss_score", 1),
    "epss-percentile": ("epss_percentile", 1),
}
_LARGEST_NUMBER = 10**15 - 1
_IN_INFO = "in its `info`"


def read_info(document: YamlMapping, draft: RuleDraft) -> list[nodes.Item]:
    written = document.mapping("info")
    identity = document.required("id")
    info = InfoBuilder(identity.text, identity.span, document.span_of("info"))
    for key, value in written.values.items():
        if key == "classification" and isinstance(value, YamlMapping):
            _read_classification(value, info)
        elif key == "metadata" and isinstance(value, YamlMapping):
            for name, written_key in value.keys.items():
                if name in value.values:
                    _read_metadata(name, value.values[name], info, draft)
                else:
                    draft.note_finding(written_key.span, f"the null in {quoted(name)} is left out", _IN_INFO)
        elif key == "reference" and is_text_list(value):
            info.set_list("references", entries_of(written, key, _BETWEEN_REFERENCES))
        elif not _read_field(written, key, value, info):
            _keep_misfit(key, value, info)
    for key, span in info.misfits:
        draft.note_finding(span, f"this {quoted(key)} fits no field, and is kept under `metadata`", _IN_INFO)
    return info.items()


def _read_metadata(key: str, value: Value, info: InfoBuilder, draft: RuleDraft) -> None:
    if isinstance(value, Sequence) and is_text_list(value):
        items = tuple(_as_nuclei_shows(as_scalar(item), key, draft) for item in value.items)
        info.set_metadata(key, nodes.ListOf(items, value.span))
    elif isinstance(value, Scalar):
        info.set_metadata(key, _as_nuclei_shows(value, key, draft))
        if key == "cpe":
            draft.note_finding(value.span, "nuclei's output shows `cpe` under `classification`", _IN_INFO)
    else:
        info.keep(key, value)
        draft.note_finding(value.span, f"{quoted(key)} is nested, and becomes a key for each value", _IN_INFO)


def _as_nuclei_shows(written: Scalar, key: str, draft: RuleDraft) -> nodes.Expression:
    """Metadata has no null and no fraction, so those become text."""
    value = as_json(written)
    if value is None:
        draft.note_finding(written.span, f"the null in {quoted(key)} becomes the empty text", _IN_INFO)
        value = ""
    elif isinstance(value, float) or (isinstance(value, int) and abs(value) > _LARGEST_NUMBER):
        draft.note_finding(written.span, f"the number {quoted(written.text)} becomes text", _IN_INFO)
        value = written.text
    return metadata_value(value, written.span)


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
            _read_ids(written, key, info)
        elif key == "cvss-metrics" and isinstance(value, Scalar):
            if fits("cvss", value.text):
                info.set_text("cvss", value.text, value.span)
            elif value.text and not value.is_null:
                _keep_for_nuclei(key, value.text, value.span, info)
        elif key == "cpe" and isinstance(value, Scalar):
            info.keep(key, value)
        elif not _read_score(key, value, info):
            _keep_misfit(key, value, info)


def _read_ids(written: YamlMapping, key: str, info: InfoBuilder) -> None:
    field = key.removesuffix("-id")
    entries = [(entry.strip().upper(), span) for entry, span in entries_of(written, key) if entry.strip()]
    if all(fits(field, entry) for entry, _ in entries):
        info.set_list(field, entries)
    else:
        _keep_for_nuclei(key, ",".join(entry for entry, _ in entries), entries[0][1], info)


def _keep_for_nuclei(key: str, text: str, span: Span, info: InfoBuilder) -> None:
    """nuclei checks no form. Compiled for it, such a key goes back under `classification`."""
    info.set_metadata(f"nuclei.{key}", metadata_value(text, span))


def _read_score(key: str, value: Value, info: InfoBuilder) -> bool:
    if key not in _SCORES or not isinstance(value, Scalar):
        return False
    field, highest = _SCORES[key]
    return info.set_score(field, value, highest)
