"""Evidence as the `regex` or `json` extractor that a person would write, where that shows the same.

A `regex` extractor shows every match, even an empty one, which a rule leaves out. So it can stand for
`extract_all` only if the pattern's group is never empty.
"""

import re

from policyql import ir
from policyql.analysis.shapes import search_for_presence
from policyql.backends.nuclei.expressions import lists
from policyql.backends.nuclei.expressions.calls import header_line
from policyql.backends.target import Document
from policyql.functions.patterns import group_count
from policyql.ir.walk import text_of
from policyql.regex.tokens import enclosed

_PARTS: dict[str, Document] = {"body": {}, "headers": {"part": "header"}}


def customary_extractor(value: ir.Expression, label: bytes) -> Document | None:
    """The `regex` or `json` extractor that shows just this value after the label, if there is one."""
    match value:
        case ir.Call("json" | "json_all", (path,)):
            labelling = f" | {lists.jq_string(label.decode())} + ." if label else ""
            return {
                "type": "json",
                "json": [f'{lists.jq_for_all(text_of(path))} | select(. != ""){labelling}'],
            }
        case _ if label:
            return None
        case ir.Call("header_all", (name,)):
            return _regex("headers", rf"(?i){header_line(text_of(name))} ([^\r]+)", has_group=True)
        case ir.Call("extract" | "extract_all" as function, (ir.Call(part), ir.Constant(bytes(pattern)))) if (
            part in _PARTS and search_for_presence(value)
        ):
            has_group = group_count(pattern) > 0
            if function == "extract_all" or _matches_once(pattern):
                return _regex(part, pattern.decode(), has_group)
            # The first match takes the rest of the text with it, so there is no second.
            return _regex(part, grouped(pattern) + "(?s:.*)", has_group=True)
    return None


def _matches_once(pattern: bytes) -> bool:
    return b"|" not in pattern and re.match(rb"(?:\(\?[is]+\))?(?:\^|\\A)[^*?{]", pattern) is not None


def grouped(pattern: bytes) -> str:
    """As `enclosed`, but with no parentheses that are not needed."""
    stands_alone = group_count(pattern) > 0 and not re.search(rb"\||\(\?|\\Q", pattern)
    return pattern.decode() if stands_alone else enclosed(pattern)


def _regex(part: str, pattern: str, has_group: bool) -> Document:
    return {"type": "regex", **_PARTS[part], **({"group": 1} if has_group else {}), "regex": [pattern]}
