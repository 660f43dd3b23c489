"""The comment above each guard, which says why it is there. None holds any text of the rule's."""

from string import digits

from policyql.backends.nuclei.expressions.calls import PROTOCOL
from policyql.backends.nuclei.expressions.dsl import LONG_NUMBER, VERSION
from policyql.backends.nuclei.expressions.quoting import quote
from policyql.backends.nuclei.expressions.scope import HELD, HOP, PRINTS
from policyql.backends.nuclei.flowless.extractors import JSON_BODY
from policyql.backends.nuclei.flowless.sharing import IS_LAST_ANSWER, OUR_MARK, emptied_error
from policyql.backends.nuclei.requests.payloads import is_mention
from policyql.backends.target import Document
from policyql.backends.yaml_text import Comments
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS

_ERROR_GUARD = emptied_error()
# Why each internal extractor of the compiler's own is there, by its name without a number.
_HELPERS = {
    JSON_BODY: "A body that is not JSON reads as null.",
    VERSION: 'The "v" keeps an empty version from being no value; compare_versions skips it.',
    HOP: 'nuclei judges each redirect too; this is "x" only on the last answer.',
    HELD: "Tells the flow that the step matched, even if another template prints the finding.",
    PRINTS: "A request that failed would make nuclei drop the finding of a later callback.",
}


def _on_name(block: Document) -> str:
    if "method" in block and isinstance(block.get("path"), list):
        return "The name keeps other templates from sharing these requests."
    return ""


def _on_max_redirects(block: Document) -> str:
    if "method" in block and "matchers" in block:
        if block["max-redirects"] == OUR_MARK and not {"redirects", "host-redirects"} & block.keys():
            return "Follows nothing; keeps hand-written templates from sharing this request."
        if block["max-redirects"] == DEFAULT_MAX_REDIRECTS:
            return "Or nuclei would share this request with templates that follow no redirect."
    return ""


def _on_threads(block: Document) -> str:
    return "One request at a time, in order." if "payloads" in block and block["threads"] == 1 else ""


def _on_operator(operator: Document) -> str:
    if operator == _ERROR_GUARD:
        return 'A header or cookie named "error" would hide the finding.'
    if is_mention(operator):
        return "nuclei drops a payload that the block does not name."
    if operator.get("internal") and "name" not in operator and operator.get("part") == PROTOCOL:
        return "A callback reports even an internal matcher, and a visible one sometimes twice."
    codes = operator.get("dsl") if operator["type"] == "dsl" else None
    if not isinstance(codes, list):
        return ""
    if operator.get("internal") and (reason := _HELPERS.get(str(operator.get("name")).rstrip(digits))):
        return reason
    if any(IS_LAST_ANSWER in str(code) for code in codes):
        return "nuclei judges each redirect too; only the last answer counts."
    if any(f"!~ {quote(LONG_NUMBER)}" in str(code) for code in codes):
        return "A number that is too long for compare_versions makes it no version."
    return ""


# The comment on a first key stands above the whole mapping.
COMMENTS: Comments = {
    "type": _on_operator,
    "name": _on_name,
    "max-redirects": _on_max_redirects,
    "threads": _on_threads,
}
