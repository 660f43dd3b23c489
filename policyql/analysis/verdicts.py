"""A step's verdict as one expression, and what can be said of it before any scan."""

from collections.abc import Callable, Mapping

from policyql import ir
from policyql.functions.http import REDIRECT_STATUSES
from policyql.ir import build
from policyql.ir.rewrite import map_step, rewrite, substitute
from policyql.ir.walk import calls_to

IsFilled = Callable[[ir.Expression], bool]


def verdict(run: ir.Run) -> ir.Expression:
    """What must hold of an answer for this leaf of the condition to be true."""
    known: dict[str, ir.Expression] = {}
    terms = []
    for clause in run.step.clauses:
        if isinstance(clause, ir.Match):
            terms.append(substitute(clause.condition, known) if known else clause.condition)
            continue
        value = substitute(clause.value, known) if known else clause.value
        if isinstance(value, ir.Constant):
            known[clause.name] = value
        if value.type is ir.Type.STRING and not clause.optional:
            name = known.get(clause.name) or ir.Variable(clause.name, "capture", value.type, clause.span)
            terms.append(build.compare("!=", name, build.text(b"", clause.span), clause.span))
    matched = build.logic("and", terms, run.span)
    return build.negation(matched, run.span) if run.negated else matched


def assuming(
    expression: ir.Expression, facts: Mapping[str, ir.Value], is_filled: IsFilled = lambda text: False
) -> ir.Expression:
    """With the named built-ins replaced by values. `is_filled` knows strings that cannot be empty."""

    def change(node: ir.Expression) -> ir.Expression:
        match node:
            case ir.Call() if node.function in facts:
                return ir.Constant(facts[node.function], node.type, node.span)
            case ir.Search(_, ir.Constant(b""), needle) if is_filled(needle):
                return build.boolean(False, node.span)
            case ir.Compare(operator, ir.Constant(b""), other) if other.type is ir.Type.STRING and is_filled(
                other
            ):
                return build.boolean(operator == "!=", node.span)
        return node

    return rewrite(expression, change)


def is_false(expression: ir.Expression) -> bool:
    return isinstance(expression, ir.Constant) and not expression.value


def may_hold(run: ir.Run, facts: Mapping[str, ir.Value], is_filled: IsFilled = lambda text: False) -> bool:
    """False if the leaf is certainly false of an answer with these facts."""
    step = map_step(run.step, lambda expression: assuming(expression, facts, is_filled))
    return not is_false(verdict(run.replace(step=step)))


def unless_reset(condition: ir.Expression, run: ir.Run, is_filled: IsFilled) -> ir.Expression:
    """When a verbatim request's connection is reset, nuclei makes up an empty 400 of HTTP version 0.0."""
    request, span = run.step.request, run.span
    if not (isinstance(request, ir.HttpRequest) and request.verbatim):
        return condition
    if is_false(assuming(condition, {"body": b"", "title": b"", "status": 400}, is_filled)):
        return condition
    made_up = build.search("startswith", build.call("headers", (), span), build.text(b"HTTP/0.0", span), span)
    return build.logic("and", [condition, build.negation(made_up, span)], span)


def may_hold_on_redirect(condition: ir.Expression, is_filled: IsFilled) -> bool:
    """nuclei also judges each redirect that it followed: with no body, but with the last one's extracts."""
    # A constant holds on the last response, where nuclei stops, or on none.
    return not isinstance(condition, ir.Constant) and not all(
        is_false(assuming(condition, {"body": b"", "title": b"", "status": status}, is_filled))
        for status in REDIRECT_STATUSES
    )


def awaits_callback(*expressions: ir.Expression) -> bool:
    return bool(calls_to(("called_back",), *expressions))
