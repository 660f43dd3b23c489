"""Cuts bare evidence down to what a PoC can show, so that evidence alone does not cost a rule its PoC.

    capture releases? = extract_all(body, `v([0-9.]+)`)        capture releases? = extract(body, `v([0-9.]+)`)
    capture owner? = json(".owner")                      →
    report bare(releases), bare(owner)                         report bare(releases)

The rule fires on the same servers as before. A value that it needs for more than that stays as it is, and
is refused later.
"""

from collections import Counter
from collections.abc import Collection
from functools import partial

from policyql import ir
from policyql.diagnostics import Report, quoted
from policyql.functions.table import CALLBACK_DETAILS
from policyql.ir import build
from policyql.ir.rewrite import map_condition, map_steps, rewrite
from policyql.ir.walk import calls_to, rule_expressions, subexpressions, text_of, variables_in
from policyql.regex.extraction import guarantees
from policyql.regex.parser import parse

_NO_JSON = "xray has no JSON function; use `matches` or `extract`"
# The built-ins that xray has nothing like, each with the help for a rule that needs it.
UNREADABLE = {
    "json": _NO_JSON,
    "json_all": _NO_JSON,
    **dict.fromkeys(
        CALLBACK_DETAILS, "xray tells only whether the callback host was contacted; use `called_back()`"
    ),
}
_CODE = "xray-partial-evidence"
_HELP = "the verdict stays the same; compile for nuclei to see all of it"


def with_showable_evidence(rule: ir.Rule, report: Report) -> ir.Rule:
    bare = {*rule.bare, *(name for finding in rule.findings for name in finding.bare)}
    if not bare:
        return rule
    captures: dict[str, list[tuple[ir.Capture, ir.Step]]] = {}
    for step in rule.steps:
        for clause in step.all_clauses:
            if isinstance(clause, ir.Capture) and clause.name in bare:
                captures.setdefault(clause.name, []).append((clause, step))
    roots = rule_expressions(rule)
    uses = Counter(variable.name for variable in variables_in(*roots))
    tested = Counter(
        each.name for each in map(_tested_list, subexpressions(*roots)) if isinstance(each, ir.Variable)
    )
    dropped, shortened = set(), set()
    for name, places in captures.items():
        span = places[0][0].span
        if not uses[name] and all(_is_unreadable_extra(capture) for capture, _ in places):
            dropped.add(name)
            report.note(_CODE, span, f"xray cannot compute {quoted(name)}, and does not show it", _HELP)
        elif uses[name] == tested[name] and all(_first_will_do(*place, uses[name]) for place in places):
            shortened.add(name)
            report.note(_CODE, span, f"xray shows only the first item of {quoted(name)}", _HELP)
    return _changed(rule, dropped, shortened, captures) if dropped or shortened else rule


def refuse_unreadable(rule: ir.Rule, report: Report) -> bool:
    """Reports each use of an `UNREADABLE` built-in, and says whether there was one."""
    calls = calls_to(tuple(UNREADABLE), *rule_expressions(rule))
    for call in calls:
        message = f"{quoted(call.function)} cannot be compiled for xray"
        report.error("xray-unsupported", call.span, message, UNREADABLE[call.function])
    return bool(calls)


def _is_unreadable_extra(capture: ir.Capture) -> bool:
    return capture.optional and bool(calls_to(tuple(UNREADABLE), capture.value))


def _tested_list(test: ir.Expression) -> ir.Expression | None:
    """The list in `count(list) > 0`."""
    match test:
        case ir.Compare(">", ir.Call("count", (items,)), ir.Constant(0)):
            return items
    return None


def _first_will_do(capture: ir.Capture, step: ir.Step, uses: int) -> bool:
    """Whether the step matches just as often if the list is taken for empty when its first match is."""
    items = capture.value
    if not (isinstance(items, ir.Call) and items.function == "extract_all"):
        return False
    if (capture.optional and not uses) or guarantees(parse(text_of(items.arguments[1]))).fills_group:
        return True
    # Beside a `finding ""` that asks for nothing, the list decides only which name is given.
    always_has_finding = any(map(_only_shows, step.findings))
    return always_has_finding and capture not in step.clauses


def _only_shows(finding: ir.Finding) -> bool:
    """Whether it is a `finding ""` with no test but its last, which says that no other holds."""
    asks_nothing = all(isinstance(each, ir.Capture) and each.optional for each in finding.clauses[:-1])
    return not finding.name and asks_nothing


def _changed(
    rule: ir.Rule,
    dropped: Collection[str],
    shortened: Collection[str],
    captures: dict[str, list[tuple[ir.Capture, ir.Step]]],
) -> ir.Rule:
    # A `finding ""` has the other findings' lists written out in its test.
    sources = {capture.value for name in shortened for capture, _ in captures[name]}

    def first_of(items: ir.Expression) -> ir.Expression:
        if isinstance(items, ir.Call):
            return build.call("extract", items.arguments, items.span)
        return items.replace(type=ir.Type.STRING)

    def with_first_tested(part: ir.Expression) -> ir.Expression:
        items = _tested_list(part)
        is_shortened = items.name in shortened if isinstance(items, ir.Variable) else items in sources
        return build.is_filled(first_of(items), part.span) if items and is_shortened else part

    def clauses_of(clauses: tuple[ir.Clause, ...]) -> tuple[ir.Clause, ...]:
        kept = [each for each in clauses if isinstance(each, ir.Match) or each.name not in dropped]
        return tuple(
            each.replace(value=first_of(each.value))
            if isinstance(each, ir.Capture) and each.name in shortened
            else each
            for each in kept
        )

    def shown(reported: tuple[ir.Variable, ...]) -> tuple[ir.Variable, ...]:
        kept = [each for each in reported if each.name not in dropped]
        return tuple(each.replace(type=ir.Type.STRING) if each.name in shortened else each for each in kept)

    def step_of(step: ir.Step) -> ir.Step:
        findings = [
            each.replace(clauses=clauses_of(each.clauses), reported=shown(each.reported))
            for each in step.findings
        ]
        return step.replace(clauses=clauses_of(step.clauses), findings=tuple(findings))

    condition = map_condition(rule.condition, partial(rewrite, change=with_first_tested))
    return rule.replace(condition=map_steps(condition, step_of), reported=shown(rule.reported))
