"""The comment above each guard, which says why it is there. None holds any text of the rule's."""

from policyql.backends.nuclei.flowless.extractors import JSON_BODY
from policyql.backends.nuclei.flowless.sharing import IS_LAST_ANSWER, OUR_MARK, emptied_error
from policyql.backends.target import Document
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS

_ERROR_GUARD = emptied_error()


def comment_on(mapping: Document, key: str) -> str:
    """For the line of this key. The comment on a first key stands above the whole mapping."""
    if key == "type":
        return _on_operator(mapping)
    if key == "name" and "path" in mapping and "method" in mapping and isinstance(mapping["path"], list):
        return "The name keeps other templates from sharing these requests."
    if key == "max-redirects" and "method" in mapping and "matchers" in mapping:
        if mapping[key] == OUR_MARK and not {"redirects", "host-redirects"} & mapping.keys():
            return "Follows nothing; keeps hand-written templates from sharing this request."
        if mapping[key] == DEFAULT_MAX_REDIRECTS:
            return "Or nuclei would share this request with templates that follow no redirect."
    return ""


def _on_operator(operator: Document) -> str:
    if operator == _ERROR_GUARD:
        return 'A header or cookie named "error" would hide the finding.'
    codes = operator.get("dsl") if operator["type"] == "dsl" else None
    if not isinstance(codes, list):
        return ""
    if operator.get("name") == JSON_BODY and operator.get("internal"):
        return "A body that is not JSON reads as null."
    if any(IS_LAST_ANSWER in str(code) for code in codes):
        return "nuclei judges each redirect too; only the last answer counts."
    return ""
