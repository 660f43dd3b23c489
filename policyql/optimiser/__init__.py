"""Rewrites a typed rule into a plainer one that sends the same requests and gives the same findings.

    capture release = extract(body, `v([0-9.]+)`)          capture release = extract(body, `v([0-9.]+)`)
    capture found = version(trim(release))            ->   match version(release) < version("2.5")
    match release != ""
    match found < version("2") or found < version("2.5")

`expressions` simplifies each expression, `conditions` each `and` and `or`, and `ranges` the comparisons among
them. `captures` decides which values get a name. This module applies them to each step.

Whatever is kept or rebuilt has the span of what the author wrote. A rule to which nothing applies is returned
as it is, and loads neither `ranges` nor `captures`.
"""

from collections.abc import Iterable, Sequence
from operator import is_

from policyql import ir
from policyql.functions.table import CALLBACK_READERS, RANDOM_BUILTINS
from policyql.ir import build
from policyql.ir.rewrite import map_steps
from policyql.ir.walk import calls_to, clause_expressions, operands_under, subexpressions, variables_in
from policyql.optimiser.expressions import Facts, simplified

__all__ = ["optimise"]


def optimise(rule: ir.Rule) -> ir.Rule:
    """Clean-ups are left alone, since the captures that one reads decide whether it runs."""
    facts = Facts(rule)
    lets = tuple([_optimised_let(let, facts) for let in rule.lets])
    condition = map_steps(rule.condition, lambda step: _optimised_step(step, facts))
    optimised = rule.replace(lets=lets, condition=condition)
    is_same = _are_same(lets, rule.lets) and _are_same(optimised.steps, rule.steps)
    return rule if is_same else optimised


def _are_same(new: Sequence[object], old: Sequence[object]) -> bool:
    return len(new) == len(old) and all(map(is_, new, old))


def _optimised_let(let: ir.Let, facts: Facts) -> ir.Let:
    # Two random calls that are spelled alike are not the same value.
    value = let.value if calls_to(RANDOM_BUILTINS, let.value) else simplified(let.value, facts)
    return let if value is let.value or isinstance(value, ir.Constant) else let.replace(value=value)


def _optimised_step(step: ir.Step, facts: Facts) -> ir.Step:
    step = _with_simple_request(step, facts)
    calls = [each for each in subexpressions(*clause_expressions(step)) if type(each) is ir.Call]
    if any(call.function in CALLBACK_READERS for call in calls):
        # Where a callback stands in a step's clauses decides whether a scanner can await it.
        return step
    step = _with_simple_clauses(step, facts)
    if len(step.findings) > 1:
        step = _with_shared_tests_hoisted(step, facts)
    has_private_capture = any(each.name not in facts.reported for each in step.captures)
    if has_private_capture or _may_repeat_value(calls):
        from policyql.optimiser.captures import with_best_captures

        if (changed := with_best_captures(step, facts)) is not step:
            return _with_simple_clauses(changed, facts)
    return step


def _with_simple_request(step: ir.Step, facts: Facts) -> ir.Step:
    """What reads a loop's variable is left to the backends, which know the value in each row."""
    simple = {}
    for value in step.request.expressions():
        if isinstance(value, ir.Constant) or any(each.kind == "loop" for each in variables_in(value)):
            continue
        if (new := simplified(value, facts)) is not value:
            simple[id(value)] = new
    return step.replace(request=step.request.map(lambda each: simple.get(id(each), each))) if simple else step


def _may_repeat_value(calls: list[ir.Call]) -> bool:
    functions = [call.function for call in calls if call.arguments]
    return len(set(functions)) < len(functions)


def _with_simple_clauses(step: ir.Step, facts: Facts) -> ir.Step:
    clauses = _simple_clauses(step.clauses, facts)
    findings = step.findings
    if findings:
        known = set(_tests_of(clauses))
        findings = tuple(_without(_with_clauses(each, facts), known) for each in findings)
    if clauses is step.clauses and _are_same(findings, step.findings):
        return step
    return step.replace(clauses=clauses, findings=findings)


def _with_clauses(finding: ir.Finding, facts: Facts) -> ir.Finding:
    clauses = _simple_clauses(finding.clauses, facts)
    return finding if clauses is finding.clauses else finding.replace(clauses=clauses)


def _simple_clauses(clauses: tuple[ir.Clause, ...], facts: Facts) -> tuple[ir.Clause, ...]:
    """All the `match` lines are simplified as one `and`, so that one line can make another needless."""
    captures = [each for each in clauses if isinstance(each, ir.Capture)]
    values = [simplified(each.value, facts) for each in captures]
    tests = simple_tests = _tests_of(clauses)
    if tests:
        whole = build.logic("and", tests, tests[0].span)
        if (simple := simplified(whole, facts)) is not whole:
            simple_tests = list(operands_under("and", simple))
    if simple_tests is tests and _are_same(values, [each.value for each in captures]):
        return clauses
    captures = [each.replace(value=value) for each, value in zip(captures, values, strict=True)]
    return _in_order(captures, simple_tests)


def _tests_of(clauses: Iterable[ir.Clause]) -> list[ir.Expression]:
    """The tests that must all hold."""
    conditions = [each.condition for each in clauses if isinstance(each, ir.Match)]
    return [test for condition in conditions for test in operands_under("and", condition)]


def _in_order(captures: list[ir.Capture], tests: list[ir.Expression]) -> tuple[ir.Clause, ...]:
    """A `match` for each test. The captures keep their order, and each stands before its first use."""
    positions = {capture.name: position for position, capture in enumerate(captures, 1)}
    clauses: list[ir.Clause] = []
    placed = 0
    for test in tests:
        needed = max([placed, *[positions.get(each.name, 0) for each in variables_in(test)]])
        clauses += captures[placed:needed]
        placed = needed
        if not (isinstance(test, ir.Constant) and test.value):
            clauses.append(ir.Match(test, test.span))
    return (*clauses, *captures[placed:])


def _without(finding: ir.Finding, known: set[ir.Expression]) -> ir.Finding:
    """Without the tests that its step already asks."""
    tests = _tests_of(finding.clauses)
    others = [test for test in tests if test not in known]
    if len(others) == len(tests):
        return finding
    captures = [each for each in finding.clauses if isinstance(each, ir.Capture)]
    return finding.replace(clauses=_in_order(captures, others))


def _with_shared_tests_hoisted(step: ir.Step, facts: Facts) -> ir.Step:
    """A step matches only if one of its findings holds, so it may ask for itself what they all ask."""
    first, *others = [_tests_of(finding.clauses) for finding in step.findings]
    common = set(first).intersection(*others)
    # Two findings may give one name different values.
    own = {each.name for finding in step.findings for each in finding.clauses if isinstance(each, ir.Capture)}
    shared = [
        test for test in first if test in common and own.isdisjoint(each.name for each in variables_in(test))
    ]
    if not shared:
        return step
    clauses = (*step.clauses, *[ir.Match(test, test.span) for test in shared])
    findings = tuple(_without(finding, set(shared)) for finding in step.findings)
    return _with_simple_clauses(step.replace(clauses=clauses, findings=findings), facts)
