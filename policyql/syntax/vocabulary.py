"""The words of the language that are not built-ins, for the checker's help, the editor and the manual."""

from collections.abc import Mapping

from policyql.functions.steps import STEP_KINDS

RULE_FIELDS: Mapping[str, str] = {
    "name": "A one-line title. Required.",
    "severity": "`info`, `low`, `medium`, `high`, `critical` or `unknown`. Required.",
    "author": 'Who wrote the rule; commas separate several. The default is "policyql".',
    "description": "What the finding means.",
    "impact": "What an attacker gains.",
    "remediation": "How to fix it.",
    "cvss": 'A CVSS vector, such as "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N".',
    "cvss_score": "The CVSS score, from 0 to 10, such as `9.8`.",
    "epss_score": "The EPSS probability, from 0 to 1.",
    "epss_percentile": "The EPSS percentile, from 0 to 1.",
    "tags": "A list of words.",
    "references": "A list of http, https or ftp URLs.",
    "cve": 'A list of ids such as "CVE-2024-23897".',
    "cwe": 'A list of ids such as "CWE-538".',
    "metadata": "A flat map from strings to strings, ints, booleans or lists of them.",
    "intrusive": "`true` if the rule may change the target.",
    "policy": "`true` if the rule says what any server should do. It then meets no decoys and no lints"
    " on weak evidence.",
    "allow": "A list of lints and decoys to silence for this rule.",
    "condition": "`and`, `or`, `not` and `each(…)` over the steps, each named once."
    " By default, all joined by `and`.",
}
STEPS_FIELDS: Mapping[str, str] = {"condition": RULE_FIELDS["condition"]}
FINDING_FIELDS: Mapping[str, str] = {
    name: f"Replaces the rule's `{name}:` for this finding."
    for name in ("name", "severity", "description", "remediation")
}
TESTS_FIELDS: Mapping[str, str] = {"allow": "A list of lints and decoys to silence for this template."}
TEST_FIELDS: Mapping[str, str] = {
    "base": "The target's base path in this test.",
    "scheme": "The target's scheme in this test: `http`, the default, or `https`.",
    "findings": "Exactly which findings the rule must give: a list of their names, or their number.",
}
REPLY_FIELDS: Mapping[str, str] = {
    "status": "The status code; 200 by default.",
    "body": "The response body.",
    "delay": "The time until the answer.",
    "drop": "`true` closes the connection with no answer.",
    "callback": "`true` contacts the callback host by DNS and HTTP; `dns` only resolves it.",
    "callback_body": "What the server sends to the callback host, as the body of its request.",
    "tls_version": 'The one version that this reply agrees to; "1.3" by default.',
    "cipher": "The cipher suite.",
    "cert_subject": 'The certificate\'s subject, such as "CN=app.example".',
    "cert_issuer": "The certificate's issuer.",
    "cert_names": "The DNS names of the certificate.",
    "cert_days_left": "The whole days until it expires; negative once it has.",
    "cert_sha256": "Its fingerprint.",
}
FIELDS = frozenset(RULE_FIELDS).union(
    TEST_FIELDS, REPLY_FIELDS, *(kind.fields for kind in STEP_KINDS.values())
)

ITEM_KEYWORDS = (
    "let", "input", "report", *STEP_KINDS, "header", "match", "capture", "test", "on", "otherwise",
    "expect", "steps", "finding", "read", "run",
)  # fmt: skip
DEFINITION_KEYWORDS = ("use", "let", "define")
SEARCH_OPERATORS = ("contains", "icontains", "startswith", "endswith", "matches")
