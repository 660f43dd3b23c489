"""One line of help for each keyword and field, by the block in which it stands."""

from collections.abc import Mapping

from policyql.functions.steps import HTTP, STEP_KINDS
from policyql.ir.rule import SEVERITIES
from policyql.syntax import vocabulary

METHODS = ("GET", "POST", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS")
BOOLEANS = ("true", "false")

_CLAUSES = {
    "match": "`match expr` must be true for the step to match.",
    "capture": "`capture x = expr` keeps a value. An empty string fails the step, unless written `x?`.",
}
_HEADER = {"header": '`header "Name": expr` adds a header line. It may repeat.'}

KEYWORDS: Mapping[str, Mapping[str, str]] = {
    "file": {"rule": "`rule id { … }` is one check. It yields at most one finding per target."},
    "rule": {
        "let": "`let x = expr` is computed once per target and sees no response.",
        "input": '`input x` or `input x = "default"` is a string that the operator supplies.',
        **{kind.name: f"`{kind.name} name {{ … }}`: {kind.help}" for kind in STEP_KINDS.values()},
        "report": "`report a, b` shows those captures with the finding.",
        "test": '`test "name" fires { … }` or `silent` describes a server and the verdict on it.',
    },
    **dict.fromkeys(STEP_KINDS, _CLAUSES),
    HTTP.name: _HEADER | _CLAUSES,
    "test": {
        "on": '`on GET "/path" { … }` or `on tcp { … }` is a reply. The first that fits answers.',
        "otherwise": "`otherwise { … }` is a reply that fits any request.",
        "expect": "`expect expr` must hold over the reported captures.",
        "input": '`input x = "…"` gives an input its value for this test.',
    },
    "on": _HEADER,
    "otherwise": _HEADER,
}

FIELDS: Mapping[str, Mapping[str, str]] = {
    "file": {},
    "rule": vocabulary.RULE_FIELDS,
    **{kind.name: kind.fields for kind in STEP_KINDS.values()},
    "test": vocabulary.TEST_FIELDS,
    "on": vocabulary.REPLY_FIELDS,
    "otherwise": vocabulary.REPLY_FIELDS,
}

# The fields that take one of a few words.
CHOICES: Mapping[str, tuple[str, ...]] = {
    "severity": SEVERITIES,
    "redirects": (*BOOLEANS, "same_host"),
    "callback": (*BOOLEANS, "dns"),
    **dict.fromkeys(("intrusive", "root", "verbatim", "tls", "drop"), BOOLEANS),
}

SEARCHES = {
    "contains": "The string holds the text, byte for byte.",
    "icontains": "The string holds the text, in any letter case.",
    "startswith": "The string begins with the text.",
    "endswith": "The string ends with the text.",
    "matches": "An RE2 pattern is found somewhere in the string.",
}

# Words that continue an item and need something after them.
OPERATORS: Mapping[str, str] = {
    "and": "Both sides are true. The right side runs only if the left is true.",
    "or": "Either side is true. The right side runs only if the left is false.",
    "not": "Negates a whole comparison. `not step` means that the step was answered and did not match.",
    "in": "The value is one of a list; after `for`, the values to try.",
    **SEARCHES,
    "any": "The search succeeds for at least one item of the list.",
    "all": "The search succeeds for every item of the list.",
    "for": "`for x in [a, b]` tries the step with each value and stops at the first that matches.",
    "when": "The reply fits only if this is true of the request.",
}

VERDICTS = {
    "fires": "The rule must report a finding on this server.",
    "silent": "The rule must report nothing on this server.",
}
