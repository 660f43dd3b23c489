"""Decides whether a rule can do without a flow, and then gives the blocks of each of its templates."""

from collections import ChainMap, Counter
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions.scope import DslBinding, DslScope, TemplateVariables, TooLongError
from policyql.backends.nuclei.files import TemplateFile, plan_files
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.flowless import sharing
from policyql.backends.nuclei.flowless.extractors import StatelessExtractors
from policyql.backends.nuclei.flowless.lines import Line, WrittenStep, lines_by_file, write_out
from policyql.backends.nuclei.flowless.meta import meta_payloads
from policyql.backends.nuclei.flowless.operators import Operators
from policyql.backends.nuclei.options import NucleiOptions
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei.requests.payload_rows import PayloadRows, stopping, with_exact_shapes
from policyql.backends.nuclei.requests.payloads import with_payloads
from policyql.backends.nuclei.requests.rows import paths_for_loop
from policyql.backends.nuclei.resets import unless_reset
from policyql.backends.nuclei.warnings.habits import (
    note_lines_for_redirects,
    note_rows_in_turn,
    warn_of_habits,
)
from policyql.backends.target import Document
from policyql.diagnostics import Report
from policyql.ir.build import TooLargeError
from policyql.ir.rewrite import attempts
from policyql.ir.walk import calls_to, rule_expressions

_CALLBACK_BUILTINS = ("callback_host", "called_back", "callback_request")


class _Exchange(NamedTuple):
    """What all the templates of a rule have in common."""

    rule: ir.Rule
    run: ir.Run
    # The half of the block that sends.
    request: Document
    # How the block reads the variable of a `for`.
    row: dict[str, DslBinding]
    step: WrittenStep
    judges_every_hop: bool
    payloads: PayloadRows


def lower_flowless(
    prepared: PreparedRule, options: NucleiOptions, report: Report
) -> list[tuple[TemplateFile, Document]] | None:
    """Each template, without its id and info. None if the rule needs a flow."""
    condition = prepared.rule.condition
    if isinstance(condition, ir.Branch) and condition.each:
        return _as_blocks_in_turn(prepared, condition, options, report)
    exchange = _exchange_of(prepared, options)
    if exchange is None or (templates := _templates(prepared, exchange, options)) is None:
        return None
    _warn(prepared.rule.runs[0], exchange, report)
    if exchange.judges_every_hop:
        note_lines_for_redirects(exchange.run.step, report)
    return templates


def _as_blocks_in_turn(
    prepared: PreparedRule, each: ir.Branch, options: NucleiOptions, report: Report
) -> list[tuple[TemplateFile, Document]] | None:
    """For `each` of single steps. With no flow, nuclei runs every block and prints for each."""
    rule, runs = prepared.rule, prepared.rule.runs
    file, *other_files = plan_files(rule)
    is_all_http = all(isinstance(run.step.request, ir.HttpRequest) for run in runs)
    if other_files or not is_all_http or list(each.operands) != runs:
        return None
    # A template of several blocks shares no request, so no guard is given up for that.
    options = options._replace(sharers="none", guards_error_header=True)
    blocks, exchanges = [], []
    for run in runs:
        captured = {capture.name for capture in run.step.captures}
        shown = tuple(name for name in rule.reported if name.kind != "capture" or name.name in captured)
        alone = prepared._replace(rule=rule.replace(condition=run, reported=shown))
        exchange = _exchange_of(alone, options)
        templates = _templates(alone, exchange, options) if exchange else None
        if exchange is None or templates is None or len(templates) > 1:
            return None
        exchanges.append(exchange)
        [(_, body)] = templates
        # A name only keeps a request from being shared.
        blocks += [{key: value for key, value in block.items() if key != "name"} for block in body["http"]]
    for run, exchange in zip(runs, exchanges, strict=True):
        _warn(run, exchange, report)
    return [(file, {"http": blocks})]


def _warn(run: ir.Run, exchange: _Exchange, report: Report) -> None:
    scope = DslScope(block_kind(run.step).request_place, ChainMap(), StatelessExtractors())
    warn_of_habits(run, (), scope, report)
    if not exchange.payloads.row:
        note_rows_in_turn(run.step, report)


def _templates(
    prepared: PreparedRule, exchange: _Exchange, options: NucleiOptions
) -> list[tuple[TemplateFile, Document]] | None:
    run, kind = exchange.run, block_kind(exchange.run.step)
    planned = lines_by_file(plan_files(prepared.rule.replace(condition=run)), exchange.step)
    if len(planned) > 1 and "stop-at-first-match" in exchange.request:
        # Each template must stop at a path that matches, even if only another prints that match.
        return None
    templates = []
    for file, lines in planned:
        if (block := _block(exchange, lines, options)) is None:
            return None
        templates.append((file, {kind.key: [sharing.for_sharing(block, run.step.name, options.sharers)]}))
    return templates


def _exchange_of(prepared: PreparedRule, options: NucleiOptions) -> _Exchange | None:
    rule, run = prepared.rule, _only_run(prepared, options)
    if run is None or run.step.request.wait or not block_kind(run.step).may_be_shared:
        return None
    if (payloads := meta_payloads(prepared, run.step)) is None:
        return None
    loop = run.step.loop
    if loop and len(loop.rows) == 1 and not (loop.walked or payloads.row):
        run = run.replace(step=attempts(run.step)[0])
    paths, row = paths_for_loop(run, rule, prepared.meta, keeps_state=False)
    sends_all_rows = paths or payloads.row or not run.step.loop
    request = _request_fields(run, paths, payloads.row) if sends_all_rows else None
    step = write_out(rule, run, prepared.shown_lets) if request else None
    if request is None or step is None:
        return None
    if options.sharers != "all" and isinstance(run.step.request, ir.TlsRequest):
        # Nothing but a flow keeps a handshake to itself.
        return None
    return _Exchange(rule, run, request, row, step, len(rule.steps) > 1, payloads)


def _only_run(prepared: PreparedRule, options: NucleiOptions) -> ir.Run | None:
    """The step that does all of the rule's work, if nothing has to be done before or after it."""
    rule = prepared.rule
    if rule.cleanups or rule.inputs or rule.lets or prepared.draws or prepared.shares_callback:
        return None
    if calls_to(_CALLBACK_BUILTINS, *rule_expressions(rule), *(let.value for let in prepared.shown_lets)):
        return None
    if isinstance(rule.condition, ir.Run):
        return rule.condition
    if not follows_redirects(rule.steps[0].request) or options.sharers != "all":
        return None
    from policyql.backends.nuclei.hops import run_for_every_hop

    return run_for_every_hop(rule.condition, prepared)


def _request_fields(run: ir.Run, paths: list[ir.Expression], row: dict[str, DslBinding]) -> Document | None:
    """None if a part of the request has to be computed beforehand."""
    step, kind = run.step, block_kind(run.step)
    variables: dict[str, str] = {}
    computed = TemplateVariables(Counter(), variables, kind.request_place)
    scope = DslScope(kind.request_place, ChainMap({}, row), computed)
    try:
        sent = with_exact_shapes(run, scope) if row else run
        fields = kind.lower_request(sent.step.request, sent, paths, scope)
    except TooLongError:
        raise TooLargeError(step.request.span) from None
    return None if variables else stopping(step.loop, fields)


def _block(exchange: _Exchange, lines: list[Line], options: NucleiOptions) -> Document | None:
    """None if it would need a guard that only a flow can give."""
    rule, run, request, row, step, judges_every_hop, payloads = exchange
    kind, internal = block_kind(run.step), StatelessExtractors()
    scope = DslScope(kind.operator_place(run.step.request), ChainMap({}, row), internal)
    step = step._replace(own=unless_reset(step.own, run, scope))
    operators = Operators(step, lines, scope, follows_redirects(run.step.request) and not judges_every_hop)
    if operators.guarded_from_redirects and (options.sharers != "all" or sharing.tests_revisit_a_url(rule)):
        return None
    # nuclei stops only for a matcher.
    matchers, shown = operators.lower(needs_matchers="stop-at-first-match" in request)
    # Among rows of payloads, nuclei also stops at the first for which an internal extractor has a value.
    stops_at_any_value = bool(payloads.row) and "stop-at-first-match" in request
    # So it does in any loop under `-spm`. Only rows that are sent at once are worth that habit.
    in_turn = payloads.row and run.step.loop and run.step.loop.at_once == 1 and len(run.step.loop.rows) > 1
    if internal.documents and (stops_at_any_value or in_turn):
        return None
    extractors = internal.documents + shown
    if kind.error_header_hides_finding:
        # Beside a visible extractor, nuclei stores the emptied value as a list, which is not empty.
        if not (shown or stops_at_any_value):
            extractors.append(sharing.emptied_error())
        elif options.guards_error_header or sharing.mentions_error_header(rule):
            return None
    return with_payloads(
        request | matchers | ({"extractors": extractors} if extractors else {}), payloads.fields
    )
