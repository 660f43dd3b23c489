"""Which constructs a generated rule has, so that a run can say how often it tried each."""

import re

from policyql.analysis.constructs import FEATURES, uses_of
from tests.differential.racing import racing_steps

_OF_THE_TYPED_RULE = dict.fromkeys(
    [
        *FEATURES,
        *("tcp", "tls step", "extract_all", "json_all", "header_all", "count", "any", "all", "cert_names"),
        *("called_back", "callback_request", "pack_int", "unpack_int", "html_decode", "json_escape"),
        *("sha512", "hmac_sha256", "if_else"),
    ]
)
# The checker expands these, or no target has to know them, so they are looked for in the text.
_OF_THE_TEXT = {
    name: re.compile(pattern, re.MULTILINE)
    for name, pattern in {
        "policy": r"^  policy: true",
        "parallel": r"^ *parallel: ",
        "key of meta": r'meta\(\w+, "',
        "constant": r"^let ",
        "define function": r"^define [^{\n]*\) = ",
        "run": r"^ *run ",
        "use": r"^use ",
        "lines": r'\blines\("words',
        "several ranges": r"^ *\w+ \w+ for .* in .*, \w+ in .*\{$",
        "steps": r"^ *steps \w+ \{$",
        "let in a group": r"^    +let ",
        "form body": r"^ *form: ",
        "json body": r"^ *json: ",
        "multipart body": r"^ *multipart: ",
    }.items()
}
CONSTRUCTS = [*_OF_THE_TYPED_RULE, *_OF_THE_TEXT, "several files", "racing rows"]


def constructs_of(specimen, analysis):
    [rule] = analysis.rules
    text = "\n".join([specimen.source, *(content.decode() for _, content in specimen.files)])
    found = {name for name, _ in uses_of(_OF_THE_TYPED_RULE, rule)}
    found.update(name for name, pattern in _OF_THE_TEXT.items() if pattern.search(text))
    found.update("racing rows" for output in analysis.outputs if racing_steps(rule, output.text))
    return frozenset(found | {"several files"} if len(analysis.outputs) > 1 else found)
