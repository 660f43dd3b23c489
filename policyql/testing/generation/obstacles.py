"""Says why no test could be written in which a rule fires."""

from policyql import ir
from policyql.diagnostics import quoted
from policyql.evaluator import HttpMessage, Scan
from policyql.ir.walk import calls_to
from policyql.testing.solver.aims import Aim, solutions
from policyql.testing.solver.goals import Goal, Negation, RuleFormula, StepTerm
from policyql.testing.solver.placing import reads_response
from policyql.testing.solver.search import Solver
from policyql.testing.solver.stage import Staging
from policyql.testing.spelling import spell

_DIGESTS = ("md5", "sha1", "sha256", "sha512", "hmac_sha256")


def why_it_cannot_fire(formula: RuleFormula, scan: Scan) -> str:
    if solved := next(solutions(formula, Aim(), scan, in_sequence=True), None):
        if any(each.origin != scan.url for each in solved.outcome.requests if isinstance(each, HttpMessage)):
            return "it fires only after a redirect to another host"
        return (
            "a test cannot describe the server that it needs, such as one that answers a request in two ways"
        )
    stage = Staging(formula, scan)
    Solver(stage, 0).meet([(formula.root, True)])
    unmet = _unmet(stage, formula.root, True)
    if unmet is None:
        return "no answer that its clauses get to see makes it fire; a redirect or a timeout may come first"
    test, truth = unmet
    wanted = f"{quoted(spell(test.expression))} {'holds' if truth else 'is false'}"
    if calls_to(("target_hostname",), test.expression) and not reads_response(test.expression):
        return "it fires only on a target that has a host name, and a test's server is http://127.0.0.1"
    if not reads_response(test.expression) and not calls_to(("called_back",), test.expression):
        return f"it needs a target or an input for which {wanted}"
    if any(map(reads_response, calls_to(_DIGESTS, stage.resolved(test).expression))):
        return f"it needs an answer with a given digest, so that {wanted}"
    return f"no answer was found for which {wanted} along with the rest"


def _unmet(stage: Staging, goal: Goal, truth: bool) -> tuple[StepTerm, bool] | None:
    """The first test that stands in the way, and the value that it should have."""
    if stage.holds(goal) == truth:
        return None
    if isinstance(goal, StepTerm):
        return None if isinstance(goal.expression, ir.Constant) else (goal, truth)
    if isinstance(goal, Negation):
        return _unmet(stage, goal.operand, not truth)
    return next(filter(None, (_unmet(stage, operand, truth) for operand in goal.operands)), None)
