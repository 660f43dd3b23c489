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
    "tags": "A list of words.",
    "references": "A list of http or https URLs.",
    "cve": 'A list of ids such as "CVE-2024-23897".',
    "cwe": 'A list of ids such as "CWE-538".',
    "metadata": "A flat map from strings to strings, ints or booleans.",
    "intrusive": "`true` if the rule may change the target.",
    "allow": "A list of lints and decoys to silence for this rule.",
    "condition": "`and`, `or` and `not` over the steps, each named once. By default, all joined by `and`.",
}
TEST_FIELDS: Mapping[str, str] = {"base": "The target's base path in this test."}
REPLY_FIELDS: Mapping[str, str] = {
    "status": "The status code; 200 by default.",
    "body": "The response body.",
    "delay": "The time until the answer.",
    "drop": "`true` closes the connection with no answer.",
    "callback": "`true` contacts the callback host by DNS and HTTP; `dns` only resolves it.",
}
FIELDS = frozenset(RULE_FIELDS).union(
    TEST_FIELDS, REPLY_FIELDS, *(kind.fields for kind in STEP_KINDS.values())
)

ITEM_KEYWORDS = (
    "let", "input", "report", *STEP_KINDS, "header", "match", "capture", "test", "on", "otherwise",
    "expect",
)  # fmt: skip
SEARCH_OPERATORS = ("contains", "icontains", "startswith", "endswith", "matches")
