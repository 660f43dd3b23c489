"""A tcp block has no json extractor, so it cuts a reported list apart at a byte that no item can hold."""

from policyql import ir
from policyql.analysis.shapes import shape_of
from policyql.functions import shapes
from policyql.ir.walk import definitions, text_of
from policyql.source import Span

# None of these is in a label such as `name=`.
_CANDIDATES = b"\n\r ,;\"'<>/" + bytes(range(32))


class InseparableListError(Exception):
    """The step at `span` has to print a list, and the rule has no separator."""

    def __init__(self, span: Span) -> None:
        super().__init__(span)
        self.span = span


def list_separator(rule: ir.Rule) -> int | None:
    """None if the rule's evidence can hold any of the candidates."""
    from policyql.regex.extraction import extracted_ascii

    known: dict[str, shapes.Shape] = {}
    for name, value in definitions(rule):
        shape = shape_of(value, lambda read: known.get(read, shapes.ANYTHING))
        if isinstance(value, ir.Call) and value.function in ("extract", "extract_all"):
            # A shape says nothing of a class that reaches beyond ASCII, such as `[^\n]`.
            extracted = extracted_ascii(text_of(value.arguments[1])) | shapes.NON_ASCII
            shape = shapes.made_of(shape.alphabet & extracted)
        known[name] = shapes.one_of([known[name], shape]) if name in known else shape
    # A finding's other values may share the extractor of its list.
    joined = [each for each in rule.all_reported if each.type is ir.Type.LIST or rule.findings]
    held = frozenset[int]().union(*(known.get(each.name, shapes.ANYTHING).alphabet for each in joined))
    return next((byte for byte in _CANDIDATES if byte not in held), None)
