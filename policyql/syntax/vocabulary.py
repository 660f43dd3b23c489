"""The words of the language that are not built-ins, for the checker's help, the editor and the manual."""

from collections.abc import Mapping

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
HTTP_FIELDS: Mapping[str, str] = {
    "body": "The request body, sent byte for byte.",
    "redirects": "`true` or `same_host` follows redirects and judges only the last response.",
    "max_redirects": "How many redirects to follow; 10 by default.",
    "root": "`true` ignores the target's base path.",
    "verbatim": "`true` sends the path with no encoding; the step then uses no cookies.",
    "timeout": "The time allowed for the answer.",
    "wait": "A pause before sending.",
}
TCP_FIELDS: Mapping[str, str] = {
    "port": "The port, used when the target names none.",
    "tls": "`true` connects with TLS.",
    "send": "Bytes to send. Repeatable.",
    "timeout": "The time allowed for the answer.",
    "wait": "A pause before connecting.",
}
TEST_FIELDS: Mapping[str, str] = {"base": "The target's base path in this test."}
REPLY_FIELDS: Mapping[str, str] = {
    "status": "The status code; 200 by default.",
    "body": "The response body.",
    "delay": "The time until the answer.",
    "drop": "`true` closes the connection with no answer.",
    "callback": "`true` contacts the callback host by DNS and HTTP; `dns` only resolves it.",
}
FIELDS = frozenset((*RULE_FIELDS, *HTTP_FIELDS, *TCP_FIELDS, *TEST_FIELDS, *REPLY_FIELDS))

ITEM_KEYWORDS = (
    "let", "input", "report", "http", "tcp", "header", "match", "capture", "test", "on", "otherwise",
    "expect",
)  # fmt: skip
SEARCH_OPERATORS = ("contains", "icontains", "startswith", "endswith", "matches")
