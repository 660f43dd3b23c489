"""A PoC's name and `detail`."""

import re

from policyql.importers.document import Mapping, Scalar, Value
from policyql.importers.info import Info, entries_of, is_text_list
from policyql.ir.rule import SEVERITIES
from policyql.syntax import nodes


def read_detail(document: Mapping, stem: str) -> list[nodes.Item]:
    info, span = Info(), document.required("name").span
    info.set_line("name", stem.strip() or "imported", span)
    info.set_word("severity", "unknown", span)
    info.set_list("cve", [(found.upper(), span) for found in re.findall(r"(?i)cve-\d{4}-\d{4,}", stem)])
    detail = document.mapping("detail")
    for key, value in detail.values.items():
        if key == "vulnerability" and isinstance(value, Mapping):
            for inner, item in value.values.items():
                if inner not in ("level", "cve", "cwe", "cvss") or not _read_field(value, inner, item, info):
                    info.keep(f"{key}.{inner}", item)
        elif not _read_field(detail, key, value, info):
            info.keep(key, value)
    if "binding" in document:
        info.keep("binding", document.values["binding"])
    # Only a PoC that was generated has anything to say here.
    if "manual" in document and not document.flag("manual"):
        info.keep("manual", document.values["manual"])
    return info.items()


def _read_field(parent: Mapping, key: str, value: Value, info: Info) -> bool:
    if key in ("links", "tags", "cve", "cwe", "author") and is_text_list(value):
        entries = entries_of(parent, key, r"\n" if key in ("links", "author") else ",")
        if key == "author":
            info.set_line(key, ", ".join(name for name, _ in entries), value.span)
        else:
            info.set_list("references" if key == "links" else key, entries)
    elif not isinstance(value, Scalar):
        return False
    elif key in ("description", "impact", "remediation", "cvss"):
        info.set_text(key, value.text, value.span)
    elif key == "name":
        info.set_line(key, value.text, value.span)
    elif key in ("level", "severity") and value.text.lower() in SEVERITIES:
        info.set_word("severity", value.text.lower(), value.span)
    else:
        if key == "warning" and value.text.strip():
            # xray's place for the side effects of a PoC.
            info.set_intrusive(value.span)
        return False
    return True
