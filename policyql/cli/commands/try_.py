"""`policyql try`."""

import os
import sys
from contextlib import closing
from typing import NoReturn

import click

from policyql import ir
from policyql.cli.analysis import Options, analyse_file
from policyql.cli.console import exit_status, print_document, print_json, say, say_lines, show_diagnostics
from policyql.cli.files import InputFile, find_inputs, unreadable
from policyql.cli.try_findings import finding_lines, shown_finding
from policyql.cli.try_target import ignored_parts, inputs_of, target_of
from policyql.diagnostics import Diagnostic, either, has_errors, quoted
from policyql.diagnostics.render import escape_controls
from policyql.evaluator import EvaluationError, Outcome, Scan, TcpMessage, evaluate
from policyql.ir.walk import calls_to, rule_expressions
from policyql.pipeline import Analysis
from policyql.testing.narration import narrate
from policyql.testing.places import line_of

_NO_CALLBACKS = "callbacks cannot be observed here, so `called_back()` is false whatever the server does"
_NO_REPLAY = "the recorded test does not replay this run, so it needs editing"
_STATUS_LINE = (
    "here `headers` starts with HTTP/1.1 and the usual reason phrase; nuclei sees the server's own status "
    "line, which differs"
)
_READ_IT = "whole answers may hold secrets of a form that is not masked: read the test before you commit it"


@click.command()
@click.argument("path", metavar="RULE", type=click.Path(dir_okay=False, readable=False, allow_dash=True))
@click.argument("url")
@click.option("--input", "assignments", multiple=True, metavar="NAME=VALUE", help="Set an input. May repeat.")
@click.option("--rule", "rule_id", metavar="ID", help="The rule to run, if the file has several.")
@click.option(
    "--record", is_flag=True, help="Print a `test` block with what the clauses need of the answers."
)
@click.option(
    "--record-whole",
    is_flag=True,
    help="Record the whole answers. Only secrets of well-known forms are masked.",
)
@click.option("--allow-intrusive", is_flag=True, help="Run a rule that may change the server.")
@click.option(
    "--max-time", type=click.FloatRange(0, 86_400, min_open=True), default=120, show_default=True,
    metavar="SECONDS", help="The limit for the whole run.",
)  # fmt: skip
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def command(
    path: str,
    url: str,
    assignments: tuple[str, ...],
    rule_id: str | None,
    record: bool,
    record_whole: bool,
    allow_intrusive: bool,
    max_time: float,
    form: str,
) -> None:
    """Run a rule against one server that you may test, and show why it fired or not.

    Only that host is contacted. The exit status is 0 whether or not the rule fires.
    """
    [file], _ = find_inputs([path])
    analysis = _load(file, form)
    rule = _chosen(analysis.rules, rule_id)
    if rule.info.intrusive and not allow_intrusive:
        raise click.UsageError("the rule is intrusive: it may change the server. `--allow-intrusive` runs it")
    target, record = target_of(url, rule), record or record_whole
    # With the seed of tests, a recording replays even where a random value cannot be traced to its name.
    seed = Scan().seed if record else int.from_bytes(os.urandom(8))
    scan = Scan(target.origin + target.target.decode(), inputs_of(assignments, rule), seed)

    from policyql.engines.live.server import LiveServer
    from policyql.testing.records.input_hiding import InputHider

    try:
        with closing(LiveServer(target, max_time)) as server:
            outcome = evaluate(rule, server, scan)
    except EvaluationError as error:
        raise click.ClickException(f"{line_of(error.span, analysis.sources)}: {error}") from None
    hider = InputHider(rule, outcome, scan)
    notices = [hider.line(notice) for notice in server.notices]
    warnings = [_NO_CALLBACKS] if calls_to(("called_back",), *rule_expressions(rule)) else []
    warnings += [*ignored_parts(url), *notices]
    if server.unusual_status_line and calls_to(("headers",), *rule_expressions(rule)):
        warnings.append(_STATUS_LINE)
    shown: Outcome | None
    if record:
        _require_answers(outcome, notices)
        shown, block = _recorded(file, analysis, rule, outcome, scan, record_whole)
        warnings += [_READ_IT] if record_whole else []
        warnings += [] if shown else [_NO_REPLAY]
    else:
        shown, block = hider.outcome(outcome), ""
    trace = narrate(shown, analysis.sources) if shown else []
    findings = [shown_finding(found, rule) for found in shown.findings] if shown else []
    if form == "json":
        more = {
            "reported": findings[0].reported if findings else {},
            "findings": [finding._asdict() for finding in findings],
            "trace": trace,
            "warnings": warnings,
        } | ({"test": block} if block else {})
        print_json(analysis.diagnostics, fired=outcome.fired, **more)
    else:
        show_diagnostics(analysis.diagnostics)
        for warning in warnings:
            say(f"warning: {warning}")
        verdict = f"{rule.id}: {'fired' if outcome.fired else 'silent'}"
        lines = [*trace, verdict, *finding_lines(findings)]
        if record:
            say_lines("\n".join(map(escape_controls, lines)))
        print_document(block if record else "".join(escape_controls(line) + "\n" for line in lines))
    sys.exit(0 if shown else 1)


def _load(file: InputFile, form: str) -> Analysis:
    try:
        analysis = analyse_file(file, file.read(), Options())
    except OSError as error:
        _refuse([unreadable(file.name, error)], form)
    if has_errors(analysis.diagnostics):
        _refuse(analysis.diagnostics, form)
    return analysis


def _refuse(diagnostics: list[Diagnostic], form: str) -> NoReturn:
    if form == "json":
        print_json(diagnostics, fired=False)
    else:
        show_diagnostics(diagnostics)
    sys.exit(exit_status(diagnostics))


def _chosen(rules: list[ir.Rule], rule_id: str | None) -> ir.Rule:
    fitting = [rule for rule in rules if rule_id in (None, rule.id)]
    if len(fitting) == 1:
        return fitting[0]
    if not rules:
        raise click.UsageError("the file holds no rule")
    fault = f"the file has no rule {quoted(rule_id)}" if rule_id else "the file has several rules"
    raise click.UsageError(f"{fault}: give `--rule` with {either(rule.id for rule in rules)}")


def _require_answers(outcome: Outcome, notices: list[str]) -> None:
    """Silence for want of an answer says nothing about the server, and would make a hollow test."""
    if outcome.fired:
        return
    exchanges = outcome.exchanges
    if any(exchange.answer is None for exchange in exchanges):
        reason = "; ".join(notices) or "a request got no answer in time"
    elif not exchanges:
        reason = "no request could be sent"
    elif all(
        isinstance(each.request, TcpMessage) and each.answer and not each.answer.body for each in exchanges
    ):
        reason = "the server accepted the connection and sent nothing"
    else:
        return
    raise click.ClickException(f"nothing was recorded: {escape_controls(reason)}")


def _recorded(
    file: InputFile, analysis: Analysis, rule: ir.Rule, outcome: Outcome, scan: Scan, whole: bool
) -> tuple[Outcome | None, str]:
    """The replay is shown in place of the live run, whose trace would hold the secrets."""
    from policyql.testing.records.recording import RuleFile, record
    from policyql.testing.records.reduction import NeedsRealText

    written = next(each for each in analysis.tree.rules if each.id.text == rule.id)
    context = RuleFile(analysis.tree.definitions, file.name, file.load)
    try:
        recording = record(rule, written, outcome, scan, whole, context)
    except NeedsRealText as error:
        line = f"{line_of(error.clause.span, analysis.sources)}: " if error.clause else ""
        verdict = "fired" if outcome.fired else "was silent"
        raise click.ClickException(
            f"the rule {verdict}, but nothing was recorded: {line}{error}. "
            "If the answers hold no secret, use `--record-whole`"
        ) from None
    return recording.replayed, recording.block
