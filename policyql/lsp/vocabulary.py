"""One line of help for each keyword and field, by the block in which it stands."""

from collections.abc import Mapping

from policyql.functions import tls
from policyql.functions.steps import HTTP, STEP_KINDS, TCP
from policyql.ir.rule import SEVERITIES
from policyql.syntax import vocabulary

METHODS = ("GET", "POST", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS")
BOOLEANS = ("true", "false")

_RUN = {"run": "`run name(arguments)` puts the items of a definition here."}
_CLAUSES = {
    "match": "`match expr` must be true for the step to match.",
    "capture": "`capture x = expr` keeps a value. An empty one fails the step, unless written `x?`.",
}
_IN_STEP = {
    **_CLAUSES,
    "finding": "`finding name { … }` is given when its own clauses and those of its step hold.",
    **_RUN,
}
_HEADER = {"header": '`header "Name": expr` adds a header line. It may repeat.'}
_READ = {"read": "`read name` waits for the peer's next message, and names it."}
_REPORT = {"report": "`report a, b` shows those values with the finding; `bare(a)` leaves out the name."}
_STEPS = {
    **{kind.name: f"`{kind.name} name {{ … }}`: {kind.help}" for kind in STEP_KINDS.values()},
    "steps": "`steps name { … }` is one step made of several. With `for`, the whole group is repeated.",
    **_RUN,
}
_IN_RULE = {
    "let": "`let x = expr` is computed once per target and sees no response.",
    "input": '`input x` or `input x = "default"` is a string that the operator supplies.',
    **_STEPS,
    **_REPORT,
    "test": '`test "name" fires { … }` or `silent` describes a server and the verdict on it.',
}
_IN_TEST = {
    "on": '`on GET "/path" { … }`, `on tcp { … }` or `on tls { … }` is a reply. The first that fits answers.',
    "otherwise": "`otherwise { … }` is a reply that fits any request.",
    "expect": "`expect expr` must hold over the values that some finding reports.",
    "input": '`input x = "…"` gives an input its value for this test.',
    **_RUN,
}

KEYWORDS: Mapping[str, Mapping[str, str]] = {
    "file": {
        "rule": "`rule id { … }` is one check.",
        "tests": '`tests "acme.yaml" { … }` holds the tests of a template that stays YAML.',
        "use": '`use "path.pql" as name` gives a library a name. The path starts at this file\'s folder.',
        "let": "`let x = expr` outside a rule is a constant.",
        "define": "`define name(a: string) = expr` is a function; with `{ … }` it holds items for `run`.",
    },
    "rule": _IN_RULE,
    "tests": {"test": _IN_RULE["test"], **_RUN},
    # A definition holds whatever the place of its `run` does.
    "define": _IN_TEST | _IN_RULE | _IN_STEP | _HEADER | _READ,
    "steps": _STEPS,
    **dict.fromkeys(STEP_KINDS, _IN_STEP),
    HTTP.name: _HEADER | _IN_STEP,
    TCP.name: _READ | _IN_STEP,
    "finding": _CLAUSES | _REPORT | _RUN,
    "test": _IN_TEST,
    "on": _HEADER | _RUN,
    "otherwise": _HEADER | _RUN,
}

FIELDS: Mapping[str, Mapping[str, str]] = {
    "file": {},
    "rule": vocabulary.RULE_FIELDS,
    "tests": vocabulary.TESTS_FIELDS,
    "define": vocabulary.STEPS_FIELDS,
    "steps": vocabulary.STEPS_FIELDS,
    **{kind.name: kind.fields for kind in STEP_KINDS.values()},
    "finding": vocabulary.FINDING_FIELDS,
    "test": vocabulary.TEST_FIELDS,
    "on": vocabulary.REPLY_FIELDS,
    "otherwise": vocabulary.REPLY_FIELDS,
}

_SWITCHES = ("intrusive", "policy", "root", "verbatim", "tls", "drop", "cookies", "cleanup", "parallel")
# The fields that take one of a few values.
CHOICES: Mapping[str, tuple[str, ...]] = {
    "severity": SEVERITIES,
    "redirects": (*BOOLEANS, "same_host"),
    "callback": (*BOOLEANS, "dns"),
    **dict.fromkeys(_SWITCHES, BOOLEANS),
    **dict.fromkeys(("min_version", "max_version", "tls_version"), tuple(f'"{v}"' for v in tls.VERSIONS)),
}

# Words that mean something in one place only, and are ordinary names elsewhere.
MODIFIERS = {
    "as": "Gives the library its name in this file.",
    "each": "`for each` tries every row, and `each(a, b)` runs every part. Each match gives a finding.",
    "bare": "`report bare(x)` shows the value without `x=`.",
    "meta": '`report meta(x)` or `meta(x, "key")` shows what was sent under `meta`, apart from the evidence.',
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
