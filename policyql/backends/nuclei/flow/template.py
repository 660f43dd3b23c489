"""Assembles each template of a rule that needs a flow: a block for each step, and the script."""

from policyql import ir
from policyql.analysis.usage import Usage, usage_of
from policyql.backends.nuclei.expressions.scope import variable_name
from policyql.backends.nuclei.files import Naming, TemplateFile, plan_files
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.conditions import lower_steps
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.flow.meta import handed_on
from policyql.backends.nuclei.flow.opening import open_template
from policyql.backends.nuclei.options import NucleiOptions
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei.warnings.habits import note_one_request_for_redirects, note_rows_in_turn
from policyql.backends.target import Document
from policyql.diagnostics import Report


def lower_with_flow(
    prepared: PreparedRule, options: NucleiOptions, report: Report
) -> list[tuple[TemplateFile, Document]]:
    """Each template, without its id and info."""
    rule, merged = _with_hops_merged(prepared, options)
    for step in merged:
        note_one_request_for_redirects(step, report)
    prepared = prepared._replace(rule=rule, judge_every_hop=frozenset(step.name for step in merged))
    files, usage = plan_files(rule), usage_of(rule)
    # All templates send the same requests, so the first gives the warnings.
    return [
        (file, _lower_body(prepared, file, usage, report if file is files[0] else None)) for file in files
    ]


def _with_hops_merged(prepared: PreparedRule, options: NucleiOptions) -> tuple[ir.Rule, list[ir.Step]]:
    steps = prepared.rule.steps
    if options.sharers != "all" or not any(follows_redirects(step.request) for step in steps[:-1]):
        return prepared.rule, []
    from policyql.backends.nuclei.hops import with_hops_merged

    return with_hops_merged(prepared)


def _lower_body(prepared: PreparedRule, file: TemplateFile, usage: Usage, report: Report | None) -> Document:
    rule = prepared.rule
    reported = [*rule.reported, *file.own_reported]
    usage = usage._replace(reported={variable.name for variable in reported})
    joins_evidence = file.naming is Naming.EXTRACTORS and any(each.type is ir.Type.LIST for each in reported)
    # One expression reads all that such a line shows, and a payload that fails would stop its request.
    meta = handed_on(prepared.meta, usage)
    always_defined = (usage.reported if joins_evidence else set()) | meta
    usage = usage._replace(
        read=usage.read | always_defined, sent=usage.sent | meta, reported=usage.reported | meta
    )
    draft = TemplateDraft(prepared, file, usage)
    open_template(prepared, draft)
    captures = sorted(always_defined & usage.captured.keys())
    draft.flow.setup += [script.assign(variable_name(name), '""') for name in captures]
    condition = lower_steps(draft, report)

    steps, flow = rule.all_steps, draft.flow
    for step in steps:
        if report and step.name not in draft.payload_loops:
            note_rows_in_turn(step, report)
    document: Document = {"variables": draft.variables} if draft.variables else {}
    if (
        len(steps) > 1
        or flow.functions
        or flow.setup
        or draft.variables
        or block_kind(steps[0]).may_be_shared
    ):
        document["flow"] = flow.text(condition)
    else:
        del draft.blocks[block_kind(steps[0]).key][0]["id"]
    return document | draft.sections()
