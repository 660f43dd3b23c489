"""Lints: faults in the meaning of a rule that compiles. docs/lints.md explains how they reason."""

from collections.abc import Callable, Mapping

from policyql import ir
from policyql.diagnostics import Report
from policyql.lints.checks import (
    causes,
    claims,
    dead_logic,
    evidence,
    headers,
    requests,
    sending,
    techniques,
    wording,
)
from policyql.lints.study import Study, Survey

__all__ = ["lint_rule"]

# Each lint, with the codes that it reports. Of two at one place, the earlier is shown first.
LINTS: Mapping[Callable[[Study, Report], None], tuple[str, ...]] = {
    evidence.status_only: ("status-only",),
    evidence.reflected_evidence: ("reflected-evidence",),
    evidence.common_words: ("common-words",),
    evidence.wide_regex: ("wide-regex",),
    evidence.version_without_product: ("version-without-product",),
    evidence.absence_only: ("absence-only",),
    evidence.empty_list_passes: ("empty-list-passes",),
    techniques.timing_without_baseline: ("timing-without-baseline",),
    techniques.xss_without_context: ("xss-without-context",),
    techniques.xss_without_product: ("xss-without-product",),
    techniques.unanchored_redirect: ("unanchored-redirect",),
    techniques.redirect_host_prefix: ("redirect-host-prefix",),
    dead_logic.dead_logic: ("dead-logic", "version-range"),
    wording.stand_in_text: ("stand-in-text",),
    wording.nuclei_placeholder: ("nuclei-placeholder",),
    wording.regex_in_literal: ("regex-in-literal",),
    wording.accidental_class: ("accidental-class",),
    wording.wrong_part: ("wrong-part",),
    wording.exact_json_spacing: ("exact-json-spacing",),
    requests.undeclared_state_change: ("undeclared-state-change",),
    requests.url_not_from_target: ("url-not-from-target",),
    claims.severity_from_fingerprint: ("severity-from-fingerprint",),
    claims.version_from_banner: ("version-from-banner",),
    claims.needless_content_type: ("needless-content-type",),
    causes.callback_only: ("callback-only",),
    causes.callback_by_redirect: ("callback-by-redirect",),
    causes.file_or_page: ("file-or-page",),
    causes.product_as_proof: ("product-as-proof",),
    causes.generic_probe: ("generic-probe",),
    causes.source_as_output: ("source-as-output",),
    causes.no_control_request: ("no-control-request",),
    causes.preparation_reports: ("preparation-reports",),
    headers.header_name_case: ("header-name-case",),
    headers.cookie_attribute_case: ("cookie-attribute-case",),
    headers.header_anchor: ("header-anchor",),
    headers.followed_redirect: ("followed-redirect",),
    headers.excludes_nothing: ("excludes-nothing",),
    sending.bare_percent: ("bare-percent",),
    sending.multipart_line_ends: ("multipart-line-ends",),
    sending.form_without_type: ("form-without-type",),
    sending.markup_sent_raw: ("markup-sent-raw",),
}
# These ask whether the evidence singles out a product, which a policy does not set out to do.
ON_WEAK_EVIDENCE = frozenset(
    [
        evidence.status_only,
        evidence.reflected_evidence,
        evidence.common_words,
        evidence.wide_regex,
        evidence.version_without_product,
        evidence.absence_only,
        evidence.empty_list_passes,
        techniques.xss_without_product,
        claims.severity_from_fingerprint,
        causes.file_or_page,
        causes.product_as_proof,
        causes.generic_probe,
    ]
)
# These read no routes, so they would say the same of every study of a rule.
_ON_WHOLE_RULE = frozenset(
    [
        dead_logic.dead_logic,
        wording.stand_in_text,
        wording.nuclei_placeholder,
        wording.accidental_class,
        requests.undeclared_state_change,
        requests.url_not_from_target,
        headers.header_name_case,
        headers.cookie_attribute_case,
        headers.header_anchor,
        headers.excludes_nothing,
        sending.bare_percent,
        sending.multipart_line_ends,
        sending.form_without_type,
    ]
)


def lint_rule(rule: ir.Rule, report: Report) -> None:
    """Adds warnings and notes. `allow:` is applied afterwards, by the pipeline."""
    lints = [lint for lint in LINTS if not (rule.info.policy and lint in ON_WEAK_EVIDENCE)]
    for study in Survey(rule).studies():
        for lint in lints:
            lint(study, report)
        lints = [lint for lint in lints if lint not in _ON_WHOLE_RULE]
