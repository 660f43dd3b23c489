"""Takes `report meta(…)` out of a rule. Only payloads reach a finding's `meta`, and not extractors."""

from typing import NamedTuple

from policyql import ir
from policyql.analysis.usage import leaves_of
from policyql.ir.rewrite import map_steps
from policyql.ir.walk import rule_expressions, variables_in


class MetaEntry(NamedTuple):
    key: str
    # A let, an input, or the capture that keeps a loop's variable.
    variable: ir.Variable
    # The loop's variable itself, for each deciding step that would capture it.
    by_step: dict[str, ir.Expression]


def split_meta(rule: ir.Rule) -> tuple[ir.Rule, tuple[MetaEntry, ...]]:
    """The rule without its meta evidence and the captures that only served that, and the entries."""
    if not rule.meta:
        return rule, ()
    keys = dict(rule.meta)
    read = {each.name for each in variables_in(*rule_expressions(rule)) if each.kind == "capture"}
    by_step: dict[str, dict[str, ir.Expression]] = {name: {} for name in keys}
    dropped: set[tuple[str, str]] = set()
    for run, standing in leaves_of(rule.condition):
        # In a negated group, a step of a later row may be the one that prints.
        ends_rule = not any(group.negated for group in standing.groups)
        for capture in run.step.captures if standing.decides and not run.negated else ():
            if capture.name in keys:
                by_step[capture.name][run.step.name] = capture.value
                if ends_rule and capture.name not in read:
                    dropped.add((run.step.name, capture.name))

    def without_captures(step: ir.Step) -> ir.Step:
        kept = (
            clause
            for clause in step.clauses
            if not (isinstance(clause, ir.Capture) and (step.name, clause.name) in dropped)
        )
        return step.replace(clauses=tuple(kept))

    plain = rule.replace(
        condition=map_steps(rule.condition, without_captures),
        reported=tuple(each for each in rule.reported if each.name not in keys),
        meta=(),
    )
    shown = [each for each in rule.reported if each.name in keys]
    return plain, tuple(MetaEntry(keys[each.name], each, by_step[each.name]) for each in shown)
