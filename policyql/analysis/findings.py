"""Turns a rule with `finding` blocks into rules without them, for stages that know only one verdict.

For a step with `match A  finding x { match X }  finding y { match Y }`:

    without_findings(rule)      match A  match X or Y       fires whenever the rule does
    rule_of_finding(rule, x)    match A  match X            fires whenever the rule gives `x`
"""

from policyql import ir, limits
from policyql.ir import build
from policyql.ir.build import TooLargeError
from policyql.ir.rewrite import map_steps, substitute
from policyql.ir.walk import subexpressions, variables_in


def finding_test(finding: ir.Finding) -> ir.Expression:
    """What the finding's own clauses ask, as one test, with its captures written out where they are used."""
    return _written_out(finding)[0]


def finding_values(finding: ir.Finding) -> dict[str, ir.Expression]:
    """The value of each of the finding's own captures, written out in the same way."""
    return _written_out(finding)[1]


def _written_out(finding: ir.Finding) -> tuple[ir.Expression, dict[str, ir.Expression]]:
    values: dict[str, ir.Expression] = {}
    sizes: dict[str, int] = {}
    tests = []
    for clause in finding.clauses:
        written = clause.condition if isinstance(clause, ir.Match) else clause.value
        size = len(subexpressions(written)) + sum(sizes.get(each.name, 0) for each in variables_in(written))
        if size > limits.EXPANDED_NODES:
            raise TooLargeError(clause.span)
        expanded = substitute(written, values)
        if isinstance(clause, ir.Match):
            tests.append(expanded)
            continue
        values[clause.name], sizes[clause.name] = expanded, size
        if clause.must_be_filled:
            tests.append(build.is_filled(expanded, clause.span))
    return build.logic("and", tests, finding.span), values


def step_without_findings(step: ir.Step) -> ir.Step:
    """A step that matches when this one does."""
    if not step.findings:
        return step
    span = step.findings[0].span
    some_holds = build.logic("or", map(finding_test, step.findings), span)
    return step.replace(clauses=(*step.clauses, ir.Match(some_holds, span)), findings=())


def without_findings(rule: ir.Rule) -> ir.Rule:
    """A rule that sends the same requests, and fires when this one does."""
    return rule.replace(condition=map_steps(rule.condition, step_without_findings)) if rule.findings else rule


def rule_of_finding(rule: ir.Rule, finding: ir.Finding) -> ir.Rule:
    """A plain rule that asks for this one finding, with its description and its evidence.

    It fires whenever the finding is given. It may also fire when the finding is not: it leaves out the
    other sides of each `or` above the finding's step, and its loops go on past a row that gives only other
    findings.
    """

    def narrowed(condition: ir.Condition) -> ir.Condition | None:
        """None for a part that does not hold the finding."""
        if isinstance(condition, ir.Run):
            step = condition.step
            if not any(each is finding for each in step.findings):
                return None
            return condition.replace(step=step.replace(clauses=step.clauses + finding.clauses, findings=()))
        if isinstance(condition, ir.Repeat):
            body = narrowed(condition.body)
            return body and condition.replace(body=body)
        inner = list(map(narrowed, condition.operands))
        if condition.operator == "or" or not any(inner):
            return next(filter(None, inner), None)
        operands = [new or old for new, old in zip(inner, condition.operands, strict=True)]
        return build.branch("and", operands, condition.span)

    if (condition := narrowed(rule.condition)) is None:
        raise ValueError(f"rule {rule.id} has no finding {finding.name}")
    return rule.replace(
        info=finding.info(rule.info),
        condition=map_steps(condition, step_without_findings),
        reported=tuple(dict.fromkeys(rule.reported + finding.reported)),
        bare=rule.bare + finding.bare,
    )


def may_give_no_name(condition: ir.Condition) -> bool:
    """Whether the condition can hold by way of steps that have no findings."""
    if isinstance(condition, ir.Run):
        return not condition.step.findings
    if isinstance(condition, ir.Repeat):
        return may_give_no_name(condition.body)
    decide = all if condition.operator == "and" else any
    return decide(map(may_give_no_name, condition.operands))


def may_give_several(rule: ir.Rule) -> bool:
    """Whether the rule has named findings, a `for each` or an `each(…)`. Any other gives at most one."""
    return bool(rule.findings or rule.each_branches) or any(loop.each for loop in rule.loops)
