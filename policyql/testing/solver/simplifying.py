"""A view of a rule that the search can work on: no findings, no groups, and lists of one item at most.

    any(header_all("Via")) contains "x"    becomes    header("Via") != "" and header("Via") contains "x"

A server that is built for the view may not do for the rule, as when the rule counts two items. So it has to
be tried on the rule itself.
"""

from policyql import ir
from policyql.analysis.findings import without_findings
from policyql.analysis.sizes import attempt_counts
from policyql.ir import build
from policyql.ir.rewrite import map_condition, rewrite, unrolled
from policyql.ir.walk import rule_expressions, subexpressions, text_of

# The steps that groups may be written out to. The search takes quadratic time in their number.
_MOST_STEPS = 200
_FIRST_ITEM = {"extract_all": "extract", "header_all": "header"}


def obstacle(rule: ir.Rule) -> str:
    """Why no server can be built for the rule; empty if that can be tried."""
    for step in rule.steps:
        if isinstance(step.request, ir.TlsRequest):
            return f"step `{step.name}` is a TLS handshake"
        if isinstance(step.request, ir.TcpRequest) and step.request.reads:
            return f"step `{step.name}` is a dialogue"
    if rule.repeats and sum(attempts for _, attempts in attempt_counts(rule)) > _MOST_STEPS:
        return f"its groups repeat more than {_MOST_STEPS} requests"
    try:
        without_findings(rule)
    except build.TooLargeError:
        return "the captures of a finding are too large to write out"
    return ""


def simplified(rule: ir.Rule) -> ir.Rule:
    """For a rule with no `obstacle`. One that needs no simplifying is given back as it is."""
    rule = without_findings(rule)
    if any(part.type is ir.Type.LIST for part in subexpressions(*rule_expressions(rule))):
        rule = rule.replace(condition=map_condition(rule.condition, _with_first_items))
    return rule.replace(condition=unrolled(rule.condition)) if rule.repeats else rule


def _with_first_items(expression: ir.Expression) -> ir.Expression:
    """Each list becomes its first item, which is empty if the list is."""
    return rewrite(expression, _as_first_item)


def _as_first_item(expression: ir.Expression) -> ir.Expression:
    """For one node, whose operands have been changed already."""
    span = expression.span
    match expression:
        case ir.Item(item):
            return item
        case ir.Quantified("any", item, passes):
            return build.logic("and", [build.is_filled(item, span), passes], span)
        case ir.Quantified("all", item, passes):
            return build.logic("or", [passes, build.negation(build.is_filled(item, span), span)], span)
        case ir.Variable(kind="capture", type=ir.Type.LIST):
            return expression.replace(type=ir.Type.STRING)
        case ir.Variable(type=ir.Type.LIST) | ir.Constant(type=ir.Type.LIST):
            # No answer can change this list.
            return build.text(b"", span)
        case ir.Call("json_all", (path,)):
            return build.call("json", [build.text(text_of(path).replace(b"[]", b"[0]"), span)], span)
        case ir.Call("count", arguments):
            # Right only in being zero for an empty list.
            return build.call("length", arguments, span)
        case ir.Call(function, arguments) if function in _FIRST_ITEM:
            return build.call(_FIRST_ITEM[function], arguments, span)
    return expression
