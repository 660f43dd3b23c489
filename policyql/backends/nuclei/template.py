"""Assembles a rule's templates: a block for each step, and a flow if one block alone cannot do it."""

from policyql import ir
from policyql.analysis.usage import Usage, usage_of
from policyql.backends.nuclei.expressions.scope import NoExtractorError, TooLongError, variable_name
from policyql.backends.nuclei.files import Naming, TemplateFile, plan_files
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.conditions import lower_steps
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.lets import PreparedRule, prepare
from policyql.backends.nuclei.flow.opening import open_template
from policyql.backends.nuclei.flow.separators import InseparableListError
from policyql.backends.nuclei.flowless.template import lower_flowless
from policyql.backends.nuclei.info import lower_info, warn_of_tags
from policyql.backends.nuclei.options import DEFAULT_OPTIONS, NucleiOptions
from policyql.backends.nuclei.refusals import (
    refuse_inseparable_list,
    refuse_unsupported,
    refuse_without_extractor,
)
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei.warnings.habits import warn_of_inputs, warn_of_repeats
from policyql.backends.target import Document
from policyql.diagnostics import Report
from policyql.ir.build import TooLargeError


def lower_files(
    written: ir.Rule, report: Report, options: NucleiOptions = DEFAULT_OPTIONS
) -> dict[str, Document]:
    """Each of the rule's templates, by the name of its file."""
    prepared = prepare(written)
    refuse_unsupported(written, prepared, report)
    warn_of_inputs(written.inputs, report)
    warn_of_tags(written, report)
    rule = prepared.rule
    try:
        bodies = lower_flowless(prepared, options, report) or _lower_bodies(prepared, report)
    except NoExtractorError as error:
        refuse_without_extractor(error.span, report)
        return {}
    except InseparableListError as error:
        refuse_inseparable_list(error.span, report)
        return {}
    except TooLongError:
        raise TooLargeError(rule.span) from None
    warn_of_repeats(rule, len(bodies), report)
    return {
        f"{file.id}.yaml": {"id": file.id, "info": lower_info(rule, file.info, len(bodies) > 1)} | body
        for file, body in bodies
    }


def lower_rule(written: ir.Rule, report: Report, options: NucleiOptions = DEFAULT_OPTIONS) -> Document:
    """For a caller that takes one template for a rule."""
    first, *others = list(lower_files(written, report, options).values()) or [{}]
    if others:
        message = f"nuclei needs {len(others) + 1} templates for this rule"
        report.error("nuclei-unsupported", written.span, message, "call the target's `lower_files`")
    return first


def _lower_bodies(prepared: PreparedRule, report: Report) -> list[tuple[TemplateFile, Document]]:
    files, usage = plan_files(prepared.rule), usage_of(prepared.rule)
    # All templates send the same requests, so the first gives the warnings.
    return [
        (file, _lower_body(prepared, file, usage, report if file is files[0] else None)) for file in files
    ]


def _lower_body(prepared: PreparedRule, file: TemplateFile, usage: Usage, report: Report | None) -> Document:
    rule = prepared.rule
    reported = [*rule.reported, *file.own_reported]
    usage = usage._replace(reported={variable.name for variable in reported})
    joins_evidence = file.naming is Naming.EXTRACTORS and any(each.type is ir.Type.LIST for each in reported)
    if joins_evidence:
        # One expression reads all that a line shows, so none of it may be undefined.
        usage = usage._replace(read=usage.read | usage.reported)
    draft = TemplateDraft(rule, file, usage)
    open_template(prepared, draft)
    if joins_evidence:
        captures = sorted(usage.reported & usage.captured.keys())
        draft.flow.setup += [script.assign(variable_name(name), '""') for name in captures]
    condition = lower_steps(draft, report)

    steps, flow = rule.all_steps, draft.flow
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
