"""Assembles a template: a block for each step, and a flow if one block alone cannot do it."""

from policyql import ir
from policyql.analysis.usage import leaves_of, usage_of
from policyql.backends.nuclei.expressions.scope import DslPlace
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.lets import prepare
from policyql.backends.nuclei.flow.opening import open_template
from policyql.backends.nuclei.flow.steps import lower_step
from policyql.backends.nuclei.info import lower_info, warn_of_tags
from policyql.backends.nuclei.refusals import refuse_unsupported
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei.warnings.habits import warn_of_habits, warn_of_inputs
from policyql.backends.target import Document
from policyql.diagnostics import Report


def lower_rule(written: ir.Rule, report: Report) -> Document:
    prepared = prepare(written)
    refuse_unsupported(written, prepared, report)
    warn_of_inputs(written.inputs, report)
    warn_of_tags(written, report)
    rule = prepared.rule
    draft = TemplateDraft(block_kind(rule.steps[0]))
    open_template(prepared, draft)
    usage, calls = usage_of(rule), {}
    for leaf in leaves_of(rule.condition):
        warn_of_habits(leaf.run, rule.inputs, draft.scope(DslPlace.REQUEST), report)
        calls[leaf.run.step.name] = lower_step(leaf, usage, draft)
    document: Document = {"id": rule.id, "info": lower_info(rule)}
    # Beside evidence, only a flow can keep a header named `error` from hiding the finding.
    guards_evidence = rule.reported and any(
        block_kind(step).error_header_hides_finding for step in rule.steps
    )
    if draft.variables:
        document["variables"] = draft.variables
    if len(calls) > 1 or draft.flow.functions or draft.flow.setup or draft.variables or guards_evidence:
        document["flow"] = draft.flow.text(_condition(rule.condition, calls))
    else:
        _stand_alone(draft, rule.steps[0])
    return document | draft.sections()


def _condition(condition: ir.Condition, calls: dict[str, str], nested: bool = False) -> str:
    if isinstance(condition, ir.Run):
        return calls[condition.step.name]
    joiner = " && " if condition.operator == "and" else " || "
    text = joiner.join(_condition(operand, calls, True) for operand in condition.operands)
    return f"({text})" if nested else text


def _stand_alone(draft: TemplateDraft, step: ir.Step) -> None:
    """Adapts the only block to a template with no flow."""
    [blocks] = filter(None, draft.blocks.values())
    block = blocks[0]
    del block["id"]
    if "path" in block and {"stop-at-first-match", "skip-variables-check", "extractors"} & block.keys():
        # nuclei merges the equal requests of unnamed blocks, and then ignores their other settings.
        block = blocks[0] = {"name": step.name} | block
    if block_kind(step).error_header_hides_finding:
        # nuclei drops a finding whose response has a header or cookie named `error`. This empties it.
        emptied = {"type": "regex", "name": "error", "part": "error", "internal": True, "regex": ["^"]}
        block.setdefault("extractors", []).append(emptied)
