"""A PoC's name, and the `detail` that xray shows with a finding."""

from collections.abc import Mapping

from policyql import ir
from policyql.backends.target import Document

_REPORTED = "report_"
# Keys that mean something to xray or to readers of our output, and those that xray reserves.
_RESERVED = (
    "name", "author", "links", "description", "impact", "remediation", "tags", "intrusive", "warning",
    "vulnerability", "fingerprint", "username", "password",
)  # fmt: skip


def file_stem(rule: ir.Rule) -> str:
    return rule.id.lower().replace("_", "-")


def lower_detail(info: ir.Info, reported: Mapping[str, str]) -> Document:
    """`reported` gives the variable for each capture that is shown."""
    vulnerability = {
        "level": "" if info.severity == "unknown" else info.severity,
        "cve": ", ".join(info.cve),
        "cwe": ", ".join(info.cwe),
        "cvss": info.cvss,
    }
    described = {
        "name": info.name,
        "author": info.author,
        "links": list(info.references),
        "description": info.description,
        "impact": info.impact,
        "remediation": info.remediation,
        "tags": ", ".join(info.tags),
        "intrusive": info.intrusive,
        "warning": "This check is intrusive: it may change the target." * info.intrusive,
        "vulnerability": {key: value for key, value in vulnerability.items() if value},
    }
    detail: Document = {key: value for key, value in described.items() if value}
    for key, value in info.metadata:
        while key in detail or key in _RESERVED or key.startswith(_REPORTED):
            key = f"metadata_{key}"
        detail[key] = str(value).lower() if isinstance(value, bool) else str(value)
    return detail | {_REPORTED + name: "{{" + variable + "}}" for name, variable in reported.items()}
