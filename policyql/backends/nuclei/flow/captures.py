"""A step's captures: the extractors that make them, and the copies that the flow keeps for later steps.

nuclei exports what a block extracts even if the block does not match. Where that would show, the extractor
fills `TokenFromLogin`, and the flow copies it to `Token` once the step has matched.
"""

from typing import NamedTuple

from policyql import ir
from policyql.analysis.shapes import shape_once_matched
from policyql.analysis.usage import Leaf, Usage
from policyql.backends.nuclei.expressions import dsl
from policyql.backends.nuclei.expressions.quoting import is_inert
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslScope,
    body_part,
    from_text,
    to_text,
    unboxed,
    variable_name,
)
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.functions import shapes
from policyql.functions.table import CALLBACK_DETAILS
from policyql.ir.walk import calls_to, text_of, variables_in
from policyql.regex.tokens import first_match


class Captured(NamedTuple):
    # The variable that the extractor fills, or the code for a value that only a callback brings.
    variable: str
    type: ir.Type
    shape: shapes.Shape


def extract_captures(
    leaf: Leaf, usage: Usage, scope: DslScope, condition: ir.Expression
) -> dict[str, Captured]:
    """Adds an extractor for each capture that something reads, and binds its name in `scope`."""
    step, extractors = leaf.run.step, scope.extractors
    tested = {variable.name for variable in variables_in(condition)}
    captures = {}
    awaited: set[str] = set()
    for capture in step.captures:
        if not (capture.name in usage.read or capture.name in tested or capture.name in usage.reported):
            continue
        kind, shape = capture.value.type, scope.shape(capture.value)
        variable = variable_name(capture.name)
        if _is_copied(capture.name, shape, leaf, usage):
            variable += "From" + variable_name(step.name)
        required = capture.must_be_filled
        match capture.value:
            case value if _awaits_request(value, awaited):
                # No internal extractor may run on a callback, so each use computes this anew.
                awaited.add(capture.name)
                variable = to_text(scope.share(dsl.operand(value, scope), kind), kind)
            case ir.Variable(kind="loop") as row if _ends_with_step(capture.name, leaf, usage):
                variable = to_text(dsl.operand(row, scope), kind)
            case ir.Call("extract", (ir.Call("body" | "headers" as part), pattern)) if not extractors.guard:
                source = "header" if part == "headers" else body_part(scope.place)
                options = {"part": source} if source else {}
                extractors.add("regex", variable, first_match(text_of(pattern)), **options, group=1)
            case value:
                extractors.compute(variable, to_text(dsl.lower(value, scope), kind))
                # If empty it stays undefined and fails a matcher that reads it, as a required one should.
                harmless = (required and not leaf.run.negated) or (
                    not required and capture.name not in usage.read
                )
                may_be_empty = shape.may_be_empty or kind is ir.Type.LIST
                if may_be_empty and (leaf.loops or not harmless):
                    extractors.cleared.append(variable)
        scope.bindings[capture.name] = DslBinding(from_text(variable, kind), shape)
        captures[capture.name] = Captured(variable, kind, shape_once_matched(capture, shape))
    return captures


def _awaits_request(value: ir.Expression, awaited: set[str]) -> bool:
    """Whether a value reads the callback's request, directly or through one of the `awaited` captures."""
    reads_awaited = any(variable.name in awaited for variable in variables_in(value))
    return reads_awaited or bool(calls_to(CALLBACK_DETAILS, value))


def _ends_with_step(name: str, leaf: Leaf, usage: Usage) -> bool:
    """Whether no later block reads the capture."""
    is_in_negated_loop = leaf.run.negated or any(group.negated for group in leaf.standing.groups)
    return leaf.standing.decides and not is_in_negated_loop and name not in usage.cleaned


def _is_copied(name: str, shape: shapes.Shape, leaf: Leaf, usage: Usage) -> bool:
    """Whether later steps need a copy that the flow makes once the step has matched."""
    return (
        usage.captured[name] > 1
        or (name in usage.reported and (leaf.standing.may_be_bypassed or leaf.run.negated))
        or (name in usage.sent and not is_inert(shape))
        or name in usage.cleaned
        or name in usage.walked
    )


def pass_on(captures: dict[str, Captured], draft: TemplateDraft) -> list[str]:
    """Binds the captures for later steps, and gives the statements to run once the step has matched."""
    usage, lines = draft.usage, []
    for name, (source, kind, shape) in captures.items():
        code = variable = variable_name(name)
        shared = usage.captured[name] > 1
        if source != variable:
            value = script.stored(source) + ' ?? ""'
            if kind is ir.Type.STRING and name in usage.sent and (shared or not is_inert(shape)):
                value, code = f"[{value}]", unboxed(variable)
            lines.append(draft.keep(variable, value))
        if shared and name in draft.bindings:
            shape = shapes.one_of([shape, draft.bindings[name].shape])
        draft.bindings[name] = DslBinding(from_text(code, kind), shape)
        draft.evidence[name] = code
    return lines
