"""The `info:` section."""

from policyql import ir
from policyql.analysis.sizes import most_requests
from policyql.backends.target import Document
from policyql.diagnostics import Report, quoted
from policyql.ir.walk import field_span

# The tags in the `.nuclei-ignore` file that comes with the public templates.
_IGNORED_TAGS = ("dos", "local", "fuzz", "bruteforce", "txt-service")


def warn_of_tags(rule: ir.Rule, report: Report) -> None:
    tags = dict.fromkeys(tag.strip().lower() for tag in rule.info.tags)
    for tag in filter(_IGNORED_TAGS.__contains__, tags):
        message = f"nuclei's stock ignore file leaves out every template with the tag {quoted(tag)}"
        help = f"use another tag, or scan with `-itags {tag}`"
        report.warning("nuclei-ignored-tag", field_span(rule.info, "tags", rule.span), message, help)


def lower_info(rule: ir.Rule, info: ir.Info, is_one_of_several: bool) -> Document:
    """`info` is the rule's, or that of the findings which this template prints."""
    metadata: Document = {
        key: list(value) if isinstance(value, tuple) else value for key, value in info.metadata
    }
    metadata.setdefault("max-request", most_requests(rule))
    if is_one_of_several:
        metadata.setdefault("policyql-rule", rule.id)
    scores = {
        "cvss-score": info.cvss_score,
        "epss-score": info.epss_score,
        "epss-percentile": info.epss_percentile,
    }
    classification = {
        "cvss-metrics": info.cvss,
        "cve-id": _joined(info.cve),
        "cwe-id": _joined(info.cwe),
        "cpe": metadata.pop("cpe") if metadata.get("cpe") and isinstance(metadata["cpe"], str) else "",
    }
    for key, value in classification.items():
        # An import keeps there what nuclei accepts and the rule's own field does not.
        if not value and key != "cpe" and isinstance(metadata.get(f"nuclei.{key}"), str):
            classification[key] = metadata.pop(f"nuclei.{key}")
    tags = (*info.tags, "intrusive") if info.intrusive and "intrusive" not in info.tags else info.tags
    return _without_empty(
        {
            "name": info.name,
            "author": info.author,
            "severity": info.severity,
            "description": info.description,
            "impact": info.impact,
            "remediation": info.remediation,
            "reference": list(info.references),
            "classification": _without_empty(classification)
            | {key: score for key, score in scores.items() if score is not None},
            "metadata": metadata,
            "tags": _joined(tags),
        }
    )


def _joined(values: tuple[str, ...]) -> str | list[str]:
    """nuclei splits a string at commas, which is how templates customarily list these."""
    return list(values) if any("," in value for value in values) else ",".join(values)


def _without_empty(mapping: Document) -> Document:
    return {key: value for key, value in mapping.items() if value}
