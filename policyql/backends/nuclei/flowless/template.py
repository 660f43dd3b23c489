"""Decides whether a rule can do without a flow, and then gives the one block of each of its templates."""

from collections import ChainMap, Counter

from policyql import ir
from policyql.analysis import verdicts
from policyql.backends.nuclei.expressions.scope import DslBinding, DslScope, TemplateVariables, TooLongError
from policyql.backends.nuclei.files import TemplateFile
from policyql.backends.nuclei.flow.judging import unless_reset
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.flow.steps import paths_for_loop
from policyql.backends.nuclei.flowless import sharing
from policyql.backends.nuclei.flowless.extractors import StatelessExtractors
from policyql.backends.nuclei.flowless.lines import lines_by_file, write_out
from policyql.backends.nuclei.flowless.operators import NO_JSON, Operators, may_hold_on_redirect
from policyql.backends.nuclei.options import NucleiOptions
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei.warnings.habits import warn_of_habits
from policyql.backends.target import Document
from policyql.diagnostics import Report
from policyql.ir.build import TooLargeError
from policyql.ir.rewrite import attempts
from policyql.ir.walk import calls_to, rule_expressions

_CALLBACK_BUILTINS = ("callback_host", "called_back", "callback_request")


def lower_flowless(
    prepared: PreparedRule, files: list[TemplateFile], options: NucleiOptions, report: Report
) -> list[tuple[TemplateFile, Document]] | None:
    """Each template, without its id and info. None if the rule needs a flow."""
    rule, run = prepared.rule, _only_run(prepared)
    if run is None:
        return None
    paths, row = paths_for_loop(run, rule, keeps_state=False)
    request = _request_fields(run, paths) if paths or not run.step.loop else None
    step = write_out(rule, run, prepared.shown_lets) if request else None
    if request is None or step is None:
        return None
    kind, redirects = block_kind(run.step), follows_redirects(run.step.request)
    place = kind.operator_place(run.step.request)

    def new_scope() -> DslScope:
        return DslScope(place, ChainMap({}, row), StatelessExtractors())

    step = step._replace(own=unless_reset(step.own, run, new_scope()))
    planned = lines_by_file(files, step)
    if len(planned) > 1 and "stop-at-first-match" in request:
        # Each template must stop at a path that matches, even if only another prints that match.
        return None
    templates = []
    for file, lines in planned:
        scope, internal = new_scope(), StatelessExtractors()
        operators = Operators(step, lines, scope._replace(extractors=internal), redirects)
        tests = operators.tests.values()
        counts_hops = redirects and (options.sharers != "all" or sharing.tests_revisit_a_url(rule))
        if counts_hops and any(may_hold_on_redirect(test, scope.is_filled) for test in tests):
            return None
        # nuclei stops only for a matcher.
        matchers, shown = operators.lower(needs_matchers="stop-at-first-match" in request)
        fails_without_json = all(verdicts.is_false(verdicts.assuming(test, NO_JSON)) for test in tests)
        extractors = internal.finished(needs_json=len(paths) > 1 or not fails_without_json) + shown
        if kind.error_header_hides_finding:
            # Beside a visible extractor, nuclei stores the emptied value as a list, which is not empty.
            if not shown:
                extractors.append(sharing.emptied_error())
            elif options.guards_error_header or sharing.mentions_error_header(rule):
                return None
        block = request | matchers | ({"extractors": extractors} if extractors else {})
        if options.sharers != "all" and "path" not in block and "raw" not in block:
            # Nothing but a flow keeps a handshake to itself.
            return None
        templates.append((file, {kind.key: [sharing.for_sharing(block, run.step.name, options.sharers)]}))
    [written] = rule.runs
    warn_of_habits(written, (), DslScope(kind.request_place, ChainMap(), StatelessExtractors()), report)
    return templates


def _only_run(prepared: PreparedRule) -> ir.Run | None:
    """The rule's one step, if nothing has to be done before or after it. A single row is written in."""
    rule, run = prepared.rule, prepared.rule.condition
    if not isinstance(run, ir.Run) or rule.cleanups or rule.inputs or rule.lets or prepared.draws:
        return None
    step = run.step
    if step.request.wait or not block_kind(step).may_be_shared or prepared.shares_callback:
        return None
    if calls_to(_CALLBACK_BUILTINS, *rule_expressions(rule), *(let.value for let in prepared.shown_lets)):
        return None
    if step.loop and len(step.loop.rows) == 1 and not step.loop.walked:
        return run.replace(step=attempts(step)[0])
    return run


def _request_fields(run: ir.Run, paths: list[ir.Expression]) -> Document | None:
    """None if a part of the request has to be computed beforehand."""
    step, kind = run.step, block_kind(run.step)
    variables: dict[str, str] = {}
    bindings = ChainMap[str, DslBinding]()
    scope = DslScope(
        kind.request_place, bindings, TemplateVariables(Counter(), variables, kind.request_place)
    )
    try:
        fields = kind.lower_request(step.request, run, paths, scope)
    except TooLongError:
        raise TooLargeError(step.request.span) from None
    if len(paths) < 2 or (step.loop and step.loop.each):
        fields.pop("stop-at-first-match", None)
    return None if variables else fields
