"""Captures for a clean-up, from a block that prints evidence. nuclei exports none of such a block's extracts.

It does keep the answer. So the flow copies that, and the clean-up's request computes the capture again:

    capture id = extract(body, `…`)    set("ANSWER1", [template["create_body"]]);
                                       {{replace_regex(concat(ANSWER1), …)}}

Only an extractor can run jq, so the flow reads a field of JSON by itself.
"""

import json
import re

from policyql import ir
from policyql.analysis.usage import Leaf
from policyql.backends.nuclei.expressions import dsl
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslPlace,
    DslScope,
    TemplateVariables,
    TooLongError,
    unboxed,
    variable_name,
)
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.functions import shapes
from policyql.functions.json_field import parse_path
from policyql.ir.build import TooLargeError
from policyql.ir.rewrite import rewrite
from policyql.ir.walk import subexpressions, text_of, variables_in

_TEXTS = ("body", "all_headers", "matched")
_NUMBERS = ("status_code", "duration")
# A string literal of the DSL, which is left alone, or a variable of the answer.
_LITERAL_OR_VARIABLE = rf'"(?:[^"\\]++|\\.)*+"|\b({"|".join(_TEXTS + _NUMBERS)})\b'


def shows_evidence(leaf: Leaf, rule: ir.Rule) -> bool:
    """Whether some template of the rule may print evidence in this step's block."""
    steps = (leaf.run.step, *(earlier.step for earlier in leaf.standing.earlier))
    has_own = any(finding.reported for step in steps for finding in step.findings)
    return leaf.standing.decides and (has_own or bool(rule.reported))


def needed_for(wanted: list[ir.Capture], step: ir.Step) -> list[ir.Capture]:
    """These captures and those of the step that they read, in the step's order."""
    names = {capture.name for capture in wanted}
    for capture in reversed(step.captures):
        if capture.name in names:
            names |= {variable.name for variable in variables_in(capture.value)}
    return [capture for capture in step.captures if capture.name in names]


def can_recompute(captures: list[ir.Capture], leaf: Leaf, rule: ir.Rule) -> bool:
    """`captures` is a result of `needed_for`."""
    request = leaf.run.step.request
    # A block that matches and prints nothing goes on to the redirects, which replace the kept answer.
    may_lose_answer = follows_redirects(request) and bool(rule.findings)
    needs_jq = any(
        isinstance(part, ir.Quantified) or (isinstance(part, ir.Call) and part.function == "json_all")
        for part in subexpressions(*(capture.value for capture in captures))
    )
    is_in_negated_group = any(group.negated for group in leaf.standing.groups)
    return isinstance(request, ir.HttpRequest) and not (may_lose_answer or needs_jq or is_in_negated_group)


class _NoVariables(TemplateVariables):
    """All code stays in one expression, where the answer's variables can be renamed."""

    def can_store(self, code: str) -> bool:
        return False


def recompute(
    wanted: list[ir.Capture], step: ir.Step, block_id: str, row: dict[str, DslBinding], draft: TemplateDraft
) -> list[str]:
    """Binds the captures for the clean-ups, and gives the statements to run once the step has matched."""
    outer = draft.scope(DslPlace.REQUEST, row)
    no_variables = _NoVariables(draft.counts, {}, DslPlace.REQUEST)
    scope = DslScope(DslPlace.REQUEST, outer.bindings.new_child(), no_variables)
    # The variable that the flow fills, for each piece of JavaScript.
    copies: dict[str, str] = {}

    def copy(value: str) -> str:
        if value not in copies:
            copies[value] = no_variables.fresh("ANSWER")
        return copies[value]

    def with_field_copied(node: ir.Expression) -> ir.Expression:
        if not (isinstance(node, ir.Call) and node.function == "json"):
            return node
        keys = json.dumps(parse_path(text_of(node.arguments[0])))
        name = copy(f"[{draft.flow.helper('jsonField', script.stored(block_id + '_body'), keys)}]")
        scope.bindings[name] = DslBinding(unboxed(name), shapes.TEXT)
        return ir.Variable(name, "let", node.type, node.span)

    def renamed(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        value = script.stored(f"{block_id}_{found[1]}")
        return unboxed(copy(f"[{value}]")) if found[1] in _TEXTS else copy(value)

    for capture in needed_for(wanted, step):
        try:
            code = scope.share(dsl.operand(rewrite(capture.value, with_field_copied), scope))
        except TooLongError:
            raise TooLargeError(capture.span) from None
        code = re.sub(_LITERAL_OR_VARIABLE, renamed, code, flags=re.DOTALL)
        scope.bindings[capture.name] = DslBinding(code, scope.shape(capture.value))
    draft.cleanup_bindings |= {capture.name: scope.bindings[capture.name] for capture in wanted}
    copying = [script.assign(name, value) for value, name in copies.items()]
    return copying + [draft.keep(variable_name(capture.name), '""') for capture in wanted]
