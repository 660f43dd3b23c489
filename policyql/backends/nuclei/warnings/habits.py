"""Warns where a rule meets something that nuclei does and no template can undo."""

import re
from collections import ChainMap
from collections.abc import Sequence

from policyql import ir
from policyql.analysis.effects import may_change_target
from policyql.analysis.shapes import shape_of
from policyql.analysis.verdicts import IsFilled
from policyql.backends.nuclei.expressions.scope import DslBinding, DslScope
from policyql.backends.nuclei.files import TemplateFile
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei.warnings.patterns import report_patterns
from policyql.backends.nuclei_names import FINDING_FIELDS
from policyql.diagnostics import Report, quoted
from policyql.functions.shapes import ANYTHING, Shape, one_of
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.walk import (
    field_span,
    step_expressions,
)

_REDIRECTS_HELP = "it judges none if the last leads to no answer; a test that redirects keeps the steps apart"


def warn_of_inputs(inputs: tuple[ir.Input, ...], report: Report) -> None:
    """Reports each input whose name is also a field of nuclei's findings."""
    for given in inputs:
        if given.name in FINDING_FIELDS:
            message = f"on nuclei, an input named {quoted(given.name)} replaces that field of the finding"
            report.warning(
                "nuclei-finding-field", given.span, message, f"rename it, such as to `{given.name}_value`"
            )


def warn_of_habits(run: ir.Run, inputs: tuple[ir.Input, ...], scope: DslScope, report: Report) -> None:
    """Reports the habits that one step meets: those of its patterns, then those of its kind."""
    step = run.step
    is_filled = _filled_test(step, inputs, scope)
    report_patterns(step_expressions(step), report)
    block_kind(step).warn(step.request, run, scope, is_filled, report)


def _filled_test(step: ir.Step, inputs: tuple[ir.Input, ...], scope: DslScope) -> IsFilled:
    """Gives the test of whether a string in this step can be taken to be non-empty."""
    # Whoever runs the scan is taken to give a value, so only an empty default counts as empty.
    known = {given.name: ANYTHING if given.default == b"" else ANYTHING.filled() for given in inputs}
    if step.loop:
        for variable, values in zip(step.loop.variables, zip(*step.loop.rows, strict=True), strict=True):
            known[variable.name] = one_of([scope.shape(value) for value in values])
    assumed = {name: DslBinding("", shape) for name, shape in known.items()}
    return scope._replace(bindings=ChainMap(assumed, scope.bindings)).is_filled


def warn_of_repeats(rule: ir.Rule, file_count: int, report: Report) -> None:
    """Reports each request that may change the target, if several templates send it."""
    for step in rule.all_steps if file_count > 1 else ():
        if may_change_target(step.request):
            message = f"nuclei needs {file_count} templates for this rule, and each sends this request"
            help = "if it must be sent only once, give the findings one severity and no evidence of their own"
            report.warning("nuclei-repeated-request", step.span, message, help)


def note_lines_for_redirects(step: ir.Step, report: Report) -> None:
    message = "nuclei sends this request once, and gives a line for each redirect that matches too"
    report.note("nuclei-redirect-lines", step.span, message, _REDIRECTS_HELP)


def note_one_request_for_redirects(step: ir.Step, report: Report) -> None:
    message = "nuclei sends this request once, and judges each redirect on the way"
    report.note("nuclei-redirect-lines", step.span, message, _REDIRECTS_HELP)


def note_rows_in_turn(step: ir.Step, report: Report) -> None:
    """For a step whose loop is not given to nuclei as payloads."""
    if step.loop and step.loop.at_once != 1 and (step.loop.walked or len(step.loop.rows) > 1):
        message = "nuclei sends these rows in turn, in spite of `parallel:`"
        help = "that takes longer, and each row has the cookies of those before it, such as a login's"
        report.note("nuclei-rows-in-turn", field_span(step.request, "parallel", step.span), message, help)


def note_further_templates(rule: ir.Rule, files: Sequence[TemplateFile], report: Report) -> None:
    """Notes each template that is there only for the sake of its findings' evidence."""
    for position, file in enumerate(files):
        findings = [finding for each in file.findings.values() for finding in each]
        if findings and any(earlier.info == file.info for earlier in files[:position]):
            message = f"on nuclei, this finding comes from a template of its own, {quoted(file.id)}"
            help = f"a workflow or filter that names {quoted(rule.id)} must name that one too"
            report.note("nuclei-further-template", findings[0].span, message, help)


def note_needless_cleanup(request: ir.Request, scope: DslScope, report: Report) -> None:
    """For a request that may be the first of a rule with clean-ups: notes a header that may stop it."""

    def shape_of_name(name: str) -> Shape:
        return scope.bindings[name].shape if name in scope.bindings else ANYTHING

    for header in request.headers if isinstance(request, ir.HttpRequest) else ():
        if re.search(HEADER_CONTROLS, bytes(shape_of(header.value, shape_of_name).alphabet)):
            message = "if a control character in this header stops the request, nuclei still cleans up"
            help = "this matters only if the clean-up does harm when nothing was created"
            report.note("nuclei-needless-cleanup", header.span, message, help)
