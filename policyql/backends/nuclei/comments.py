"""The comment above each guard, which says why it is there. None holds any text of the rule's."""

from policyql.backends.nuclei.flowless.extractors import JSON_BODY
from policyql.backends.nuclei.flowless.sharing import IS_LAST_ANSWER, OUR_MARK, emptied_error
from policyql.backends.nuclei.requests.payloads import is_mention
from policyql.backends.target import Document
from policyql.backends.yaml_text import Comments
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS

_ERROR_GUARD = emptied_error()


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
    codes = operator.get("dsl") if operator["type"] == "dsl" else None
    if not isinstance(codes, list):
        return ""
    if operator.get("name") == JSON_BODY and operator.get("internal"):
        return "A body that is not JSON reads as null."
    if any(IS_LAST_ANSWER in str(code) for code in codes):
        return "nuclei judges each redirect too; only the last answer counts."
    return ""


# The comment on a first key stands above the whole mapping.
COMMENTS: Comments = {
    "type": _on_operator,
    "name": _on_name,
    "max-redirects": _on_max_redirects,
    "threads": _on_threads,
}
