r"""The internal extractors of a block with no flow, which keep no state.

One of them serves a list whose pattern can give empty text, such as `v=(.*)`: it puts the values between line
breaks, and a visible extractor takes `[^\n]+` from that.
"""

from collections import Counter

from policyql import ir
from policyql.backends.nuclei.expressions import dsl
from policyql.backends.nuclei.expressions.customary import grouped
from policyql.backends.nuclei.expressions.quoting import call, string
from policyql.backends.nuclei.expressions.scope import DslScope, Extractors
from policyql.backends.nuclei.flowless.lines import Value
from policyql.backends.target import Document
from policyql.ir.walk import text_of

# Holds the body if that is JSON, and otherwise `null`.
JSON_BODY = "DOCUMENT"
# None of these is in a label such as `name=`.
_SEPARATORS = b', <"\n'


class StatelessExtractors(Extractors):
    """Each always gives a value, and so replaces that of an earlier path or of a cluster's leader."""

    is_cleared = False

    def __init__(self) -> None:
        super().__init__(Counter())

    def json_field(self, query: str, part: str) -> str:
        """A json extractor gives nothing for other text, so it reads a copy of the body that is JSON."""
        if not any(each["name"] == JSON_BODY for each in self.documents):
            self.add("dsl", JSON_BODY, '"null"')
            self.add("json", JSON_BODY, "tojson")
        return super().json_field(f'({query})? // ""', JSON_BODY)


def joined_matches(items: ir.Expression, before_each: bytes, scope: DslScope) -> str | None:
    """Code for the values of an `extract_all` in one text, if a single replacement can give that."""
    from policyql.regex.extraction import guarantees
    from policyql.regex.parser import parse

    match items:
        case ir.Call("extract_all", (subject, ir.Constant(bytes(pattern)))):
            if guarantees(parse(pattern)).takes_text:
                skipping = string(f"(?s:.*?){grouped(pattern)}|(?s:.+)".encode())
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
