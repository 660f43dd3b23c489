"""A template's `info`."""

from policyql.importers.rules.info import InfoBuilder, entries_of, is_text_list
from policyql.importers.yaml.document import Scalar, Value, YamlMapping
from policyql.ir.rule import SEVERITIES
from policyql.syntax import nodes

# A string of references is split at commas and line breaks, but not at a comma inside a URL.
_BETWEEN_REFERENCES = r"(?:^|\n)\s*(?:- )?|,\s*(?=https?://)"


def read_info(document: YamlMapping) -> list[nodes.Item]:
    written = document.mapping("info")
    identity = document.required("id")
    info = InfoBuilder(identity.text, identity.span, document.span_of("info"))
    for key, value in written.values.items():
        if key == "classification" and isinstance(value, YamlMapping):
            _read_classification(value, info)
        elif key == "metadata" and isinstance(value, YamlMapping):
            for name, item in value.values.items():
                info.keep(name, item)
        elif not _read_field(written, key, value, info):
            info.keep(key, value)
    return info.items()


def _read_field(written: YamlMapping, key: str, value: Value, info: InfoBuilder) -> bool:
    """Sets the rule's field for a key. False if there is none, or if the value does not fit it."""
    if not is_text_list(value):
        return False
    if key == "author":
        authors = [name.strip() for name, _ in entries_of(written, key)]
        info.set_line(key, ", ".join(filter(None, authors)), value.span)
    elif key == "reference":
        info.set_list("references", entries_of(written, key, _BETWEEN_REFERENCES))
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
        else:
            info.keep(key, value)
