"""Assembles a rule's templates: a block for each step, and a flow if one block alone cannot do it."""

from policyql import ir
from policyql.backends.nuclei.expressions.scope import NoExtractorError, TooLongError
from policyql.backends.nuclei.flow.lets import prepare
from policyql.backends.nuclei.flow.separators import InseparableListError
from policyql.backends.nuclei.flowless.template import lower_flowless
from policyql.backends.nuclei.info import lower_info, warn_of_tags
from policyql.backends.nuclei.options import DEFAULT_OPTIONS, NucleiOptions
from policyql.backends.nuclei.refusals import (
    refuse_inseparable_list,
    refuse_unsupported,
    refuse_without_extractor,
)
from policyql.backends.nuclei.warnings.habits import note_further_templates, warn_of_inputs, warn_of_repeats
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
        bodies = lower_flowless(prepared, options, report)
        if not bodies:
            from policyql.backends.nuclei.flow.template import lower_with_flow

            bodies = lower_with_flow(prepared, options, report)
    except NoExtractorError as error:
        refuse_without_extractor(error.span, report)
        return {}
    except InseparableListError as error:
        refuse_inseparable_list(error.span, report)
        return {}
    except TooLongError:
        raise TooLargeError(rule.span) from None
    warn_of_repeats(rule, len(bodies), report)
    note_further_templates(rule, [file for file, _ in bodies], report)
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
