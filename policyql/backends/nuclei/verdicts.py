"""A step's verdict as one expression, and what can be said of it before any scan."""

from collections.abc import Mapping

from policyql import ir
from policyql.ir import build
from policyql.ir.rewrite import map_step, rewrite, substitute
from policyql.ir.walk import calls_to

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)


def verdict(run: ir.Run) -> ir.Expression:
    """What must hold of an answer for this leaf of the condition to be true."""
    known: dict[str, ir.Expression] = {}
    terms = []
    for clause in run.step.clauses:
        if isinstance(clause, ir.Match):
            terms.append(substitute(clause.condition, known))
            continue
        value = substitute(clause.value, known)
        if isinstance(value, ir.Constant):
            known[clause.name] = value
        if value.type is ir.Type.STRING and not clause.optional:
            name = known.get(clause.name) or ir.Variable(clause.name, "capture", value.type, clause.span)
            terms.append(build.compare("!=", name, build.text(b"", clause.span), clause.span))
    matched = build.logic("and", terms, run.span)
    return build.negation(matched, run.span) if run.negated else matched


def assuming(expression: ir.Expression, facts: Mapping[str, ir.Value]) -> ir.Expression:
    """With the named built-ins replaced by values."""

    def change(node: ir.Expression) -> ir.Expression:
        if isinstance(node, ir.Call) and node.function in facts:
            return ir.Constant(facts[node.function], node.type, node.span)
        return node

    return rewrite(expression, change)


def is_false(expression: ir.Expression) -> bool:
    return isinstance(expression, ir.Constant) and not expression.value


def given_facts(run: ir.Run, facts: Mapping[str, ir.Value]) -> ir.Expression:
    """The verdict on an answer with these facts."""
    return verdict(run.replace(step=map_step(run.step, lambda expression: assuming(expression, facts))))


def may_hold(run: ir.Run, facts: Mapping[str, ir.Value]) -> bool:
    return not is_false(given_facts(run, facts))


def may_hold_on_redirect(run: ir.Run) -> bool:
    """nuclei also judges each redirect that it followed, with an empty body."""
    empty = dict.fromkeys(("body", "title", "json"), b"")
    return any(may_hold(run, {**empty, "status": status}) for status in _REDIRECT_STATUSES)


def awaits_callback(*expressions: ir.Expression) -> bool:
    return bool(calls_to(("called_back",), *expressions))
