r"""The extractors of a block with no flow: the customary visible ones, and internal ones that keep no state.

A `regex` extractor shows every match, even an empty one, which a rule leaves out. So it can stand for
`extract_all` only if the pattern's group is never empty. For `v=(.*)`, an internal extractor first puts the
values between line breaks, and the visible one takes `[^\n]+` from that.
"""

import re
from collections import Counter
from collections.abc import Callable

from policyql import ir
from policyql.backends.nuclei.expressions import dsl, lists
from policyql.backends.nuclei.expressions.calls import header_line
from policyql.backends.nuclei.expressions.quoting import call, string
from policyql.backends.nuclei.expressions.scope import DslScope, Extractors
from policyql.backends.nuclei.flowless.lines import Value
from policyql.backends.target import Document
from policyql.functions.patterns import group_count
from policyql.ir.walk import text_of
from policyql.regex.tokens import enclosed

# Holds the body if that is JSON, and otherwise `null`.
JSON_BODY = "DOCUMENT"
_PARTS: dict[str, Document] = {"body": {}, "headers": {"part": "header"}}
# None of these is in a label such as `name=`.
_SEPARATORS = b', <"\n'


class StatelessExtractors(Extractors):
    """Each always gives a value, and so replaces that of an earlier path or of a cluster's leader."""

    is_cleared = False

    def __init__(self) -> None:
        super().__init__(Counter())

    def json_field(self, query: str, part: str) -> str:
        return super().json_field(f'({query})? // ""', part)

    def finished(self, may_match_without_json: Callable[[], bool]) -> list[Document]:
        """A json extractor gives nothing for other text. That is harmless only if nothing then matches."""
        readers = [each for each in self.documents if each["type"] == "json" and "part" not in each]
        may_be_copied = any(each["type"] == "dsl" for each in self.documents)
        if not (readers and (may_be_copied or may_match_without_json())):
            return self.documents
        for reader in readers:
            reader["part"] = JSON_BODY
        return [
            {"type": "dsl", "name": JSON_BODY, "internal": True, "dsl": ['"null"']},
            {"type": "json", "name": JSON_BODY, "internal": True, "json": ["tojson"]},
            *self.documents,
        ]


def customary_extractor(value: Value) -> Document | None:
    """The `regex` or `json` extractor that shows just this value, if there is one."""
    match value.expression:
        case ir.Call("json" | "json_all", (path,)):
            labelling = f" | {lists.jq_string(value.label.decode())} + ." if value.label else ""
            return {
                "type": "json",
                "json": [f'{lists.jq_for_all(text_of(path))} | select(. != ""){labelling}'],
            }
        case _ if value.label:
            return None
        case ir.Call("header_all", (name,)):
            return _regex("headers", rf"(?i){header_line(text_of(name))} ([^\r]+)", has_group=True)
        case ir.Call("extract" | "extract_all" as function, (ir.Call(part), ir.Constant(bytes(pattern)))) if (
            part in _PARTS and search_for_presence(value.expression)
        ):
            has_group = group_count(pattern) > 0
            if function == "extract_all" or _matches_once(pattern):
                return _regex(part, pattern.decode(), has_group)
            # The first match takes the rest of the text with it, so there is no second.
            return _regex(part, _grouped(pattern) + "(?s:.*)", has_group=True)
    return None


def _matches_once(pattern: bytes) -> bool:
    return b"|" not in pattern and re.match(rb"(?:\(\?[is]+\))?(?:\^|\\A)[^*?{]", pattern) is not None


def _grouped(pattern: bytes) -> str:
    """As `enclosed`, but with no parentheses that are not needed."""
    stands_alone = group_count(pattern) > 0 and not re.search(rb"\||\(\?|\\Q", pattern)
    return pattern.decode() if stands_alone else enclosed(pattern)


def _regex(part: str, pattern: str, has_group: bool) -> Document:
    return {"type": "regex", **_PARTS[part], **({"group": 1} if has_group else {}), "regex": [pattern]}


def joined_matches(items: ir.Expression, before_each: bytes, scope: DslScope) -> str | None:
    """Code for the values of an `extract_all` in one text, if a single replacement can give that."""
    from policyql.regex.extraction import guarantees
    from policyql.regex.parser import parse

    match items:
        case ir.Call("extract_all", (subject, ir.Constant(bytes(pattern)))):
            if guarantees(parse(pattern)).takes_text:
                skipping = string(f"(?s:.*?){_grouped(pattern)}|(?s:.+)".encode())
                return call(
                    "replace_regex", dsl.operand(subject, scope), skipping, string(before_each + b"${1}")
                )
    return None


def separated_extractor(value: Value, scope: DslScope) -> Document | None:
    """Shows an `extract_all` by way of a character that none of its values can hold."""
    from policyql.regex.extraction import extracted_ascii

    if not (isinstance(value.expression, ir.Call) and value.expression.function == "extract_all"):
        return None
    held = extracted_ascii(text_of(value.expression.arguments[1]))
    separator = next((bytes([byte]) for byte in _SEPARATORS if byte not in held), b"")
    joined = separator and joined_matches(value.expression, separator + value.label, scope)
    if not joined:
        return None
    variable = scope.extractors.fresh("ITEMS")
    scope.extractors.compute(variable, f"{joined} + {string(separator)}")
    spelt = separator.decode().replace("\n", r"\n")
    return {"type": "regex", "part": variable, "regex": [f"{value.label.decode()}[^{spelt}]+"]}
