"""A step's verdict as one expression, and what can be said of it before any scan."""

from collections.abc import Callable, Mapping

from policyql import ir
from policyql.analysis.findings import finding_test
from policyql.functions.types import EMPTY_VALUES
from policyql.ir import build
from policyql.ir.rewrite import map_step, rewrite, substitute
from policyql.ir.walk import calls_to

# Says whether a string expression is certainly not empty.
IsFilled = Callable[[ir.Expression], bool]


def verdict(run: ir.Run) -> ir.Expression:
    """What must hold of an answer for this leaf of the condition to be true.

    `match status == 200` and `capture id = json(".id")` give `status == 200 and id != ""`.
    """
    own = own_verdict(run)
    return build.logic("and", [own, some_finding(run.step)], run.span) if run.step.findings else own


def some_finding(step: ir.Step) -> ir.Expression:
    """What the step's findings ask beside its own clauses: that one holds, if there are any."""
    if not step.findings:
        return build.boolean(True, step.span)
    return build.logic("or", map(finding_test, step.findings), step.span)


def own_verdict(run: ir.Run) -> ir.Expression:
    """As `verdict`, but for the step's own clauses alone."""
    constants: dict[str, ir.Expression] = {}
    terms = []
    for clause in run.step.clauses:
        if isinstance(clause, ir.Match):
            terms.append(substitute(clause.condition, constants) if constants else clause.condition)
            continue
        value = substitute(clause.value, constants) if constants else clause.value
        if isinstance(value, ir.Constant):
            constants[clause.name] = value
        if clause.must_be_filled:
            name = constants.get(clause.name) or ir.Variable(clause.name, "capture", value.type, clause.span)
            terms.append(build.is_filled(name, clause.span))
    matched = build.logic("and", terms, run.span)
    return build.negation(matched, run.span) if run.negated else matched


def assuming(
    expression: ir.Expression, facts: Mapping[str, ir.Value], is_filled: IsFilled = lambda text: False
) -> ir.Expression:
    """Partially evaluates `expression`, given the values of the built-ins that `facts` names.

    With `{"status": 404}`, `status == 200 and body contains "a"` gives `false`. Tests of an empty string
    against one that `is_filled` accepts are decided too.
    """

    def fold(node: ir.Expression) -> ir.Expression:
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

    return rewrite(expression, fold)


def is_false(expression: ir.Expression) -> bool:
    """Whether the expression has been folded to the constant `false`."""
    return isinstance(expression, ir.Constant) and not expression.value


def fails_if_empty(step: ir.Step, capture: ir.Capture) -> bool:
    """Whether a `match` already fails if the capture is empty, as `name == "a"` does."""
    empty = {capture.name: ir.Constant(EMPTY_VALUES[capture.value.type], capture.value.type, capture.span)}
    return any(is_false(substitute(match.condition, empty)) for match in step.matches)


def may_hold(run: ir.Run, facts: Mapping[str, ir.Value], is_filled: IsFilled = lambda text: False) -> bool:
    """Whether `run` can be true of an answer with these facts. Where that is unknown, it can."""
    step = map_step(run.step, lambda expression: assuming(expression, facts, is_filled))
    return not is_false(verdict(run.replace(step=step)))


def awaits_callback(*expressions: ir.Expression) -> bool:
    """Whether any of the expressions tests `called_back`."""
    return bool(calls_to(("called_back",), *expressions))
