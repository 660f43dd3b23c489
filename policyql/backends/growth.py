"""A limit that every target shares."""

from policyql import ir, limits
from policyql.ir.build import TooLargeError
from policyql.ir.walk import constant_text


def refuse_growth(rule: ir.Rule) -> None:
    """A value that doubles again and again makes small output that would exhaust a scanner's memory."""
    sizes: dict[str, int] = {}

    def size(value: ir.Expression) -> int:
        match value:
            case ir.Concat():
                return sum(map(size, value.parts))
            case ir.Variable():
                return sizes.get(value.name, 1)
            case ir.Call("hex" | "base64" | "url_encode" | "lower" | "upper" | "crlf" as function, (text,)):
                return size(text) * (2 if function == "hex" else 1)
        return len(constant_text(value) or b"x")

    captures = [capture for step in rule.steps for capture in step.captures]
    definitions: list[ir.Let | ir.Capture] = [*rule.lets, *captures]
    for named in definitions:
        sizes[named.name] = size(named.value)
        if sizes[named.name] > limits.CONSTANT_BYTES:
            raise TooLargeError(named.value.span)
